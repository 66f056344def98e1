"""Windows' job objects, which hold a process with all that it starts."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

kernel = ctypes.WinDLL("kernel32", use_last_error=True)
kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = wintypes.HANDLE

KILL_ON_CLOSE, CHILDREN_LEAVE = 0x2000, 0x1000
"""A job's limits."""
_JOB_LIMITS, _PROCESS_JOIN_JOB = 9, 0x0101


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


@contextmanager
def closing(value: int | None) -> Iterator[wintypes.HANDLE]:
    """Raises `OSError` if the call that should have given a handle failed."""
    handle = wintypes.HANDLE(checked(value))
    try:
        yield handle
    finally:
        kernel.CloseHandle(handle)


def new_job(flags: int, name: str | None = None) -> int:
    job, limits = int(checked(kernel.CreateJobObjectW(None, name))), _JobLimits(flags=flags)
    checked(
        kernel.SetInformationJobObject(wintypes.HANDLE(job), _JOB_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    )
    return job


def add_to_job(job: int, pid: int) -> None:
    with closing(kernel.OpenProcess(_PROCESS_JOIN_JOB, False, pid)) as process:
        checked(kernel.AssignProcessToJobObject(wintypes.HANDLE(job), process))
