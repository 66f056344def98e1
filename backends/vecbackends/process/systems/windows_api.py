"""The calls of Windows that neither psutil nor the standard library has."""

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
for _name in ("CreateJobObjectW", "OpenJobObjectW", "OpenProcess", "CreateEventW", "OpenEventW", "GetCurrentProcess"):
    getattr(_kernel, _name).restype = wintypes.HANDLE

KILL_ON_CLOSE, CHILDREN_LEAVE = 0x2000, 0x1000
"""A job's limits."""
_JOB_PROCESS_IDS, _JOB_LIMITS, _JOB_QUERY = 3, 9, 4
_PROCESS_JOIN_JOB, _EVENT_SET, _FOR_EVER = 0x0101, 2, 0xFFFFFFFF
_MOST_PROCESSES, _MOST_MODULES, _MOST_PATH = 2**15, 2**12, 2**15
_EFFICIENCY_CLASS_AT = 18
"""In a SYSTEM_CPU_SET_INFORMATION, which begins with its size."""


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


class _JobProcesses(ctypes.Structure):
    _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("ids", ctypes.c_size_t * _MOST_PROCESSES))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


@contextmanager
def closing(value: int | None) -> Iterator[wintypes.HANDLE]:
    """Raises `OSError` if the call that should have given a handle failed."""
    handle = wintypes.HANDLE(_checked(value))
    try:
        yield handle
    finally:
        _kernel.CloseHandle(handle)


def new_job(flags: int, name: str | None = None) -> int:
    job, limits = int(_checked(_kernel.CreateJobObjectW(None, name))), _JobLimits(flags=flags)
    _checked(
        _kernel.SetInformationJobObject(wintypes.HANDLE(job), _JOB_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    )
    return job


def add_to_job(job: int, pid: int) -> None:
    with closing(_kernel.OpenProcess(_PROCESS_JOIN_JOB, False, pid)) as process:
        _checked(_kernel.AssignProcessToJobObject(wintypes.HANDLE(job), process))


def processes_in_job(name: str) -> list[int]:
    found = _JobProcesses()
    with closing(_kernel.OpenJobObjectW(_JOB_QUERY, False, name)) as job:
        _checked(
            _kernel.QueryInformationJobObject(job, _JOB_PROCESS_IDS, ctypes.byref(found), ctypes.sizeof(found), None)
        )
    return list(found.ids[: found.listed])


def new_event(name: str) -> int:
    return int(_checked(_kernel.CreateEventW(None, False, False, name)))


def wait_for(event: int) -> bool:
    return not _kernel.WaitForSingleObject(wintypes.HANDLE(event), wintypes.DWORD(_FOR_EVER))


def set_event(name: str) -> None:
    with closing(_kernel.OpenEventW(_EVENT_SET, False, name)) as event:
        _kernel.SetEvent(event)


def listen_to_ctrl_c() -> None:
    """A process may have been started deaf to it, and its children would be so too."""
    _kernel.SetConsoleCtrlHandler(None, False)


def module_paths() -> Iterator[str]:
    modules, size = (wintypes.HMODULE * _MOST_MODULES)(), wintypes.DWORD()
    process, path = wintypes.HANDLE(_kernel.GetCurrentProcess()), ctypes.create_unicode_buffer(_MOST_PATH)
    _checked(_kernel.K32EnumProcessModules(process, modules, ctypes.sizeof(modules), ctypes.byref(size)))
    for module in filter(None, modules):
        if _kernel.GetModuleFileNameW(wintypes.HMODULE(module), path, _MOST_PATH):
            yield path.value


def efficiency_classes() -> set[int]:
    """One for each kind of core."""
    size, found, start = wintypes.ULONG(), set(), 0
    _kernel.GetSystemCpuSetInformation(None, 0, ctypes.byref(size), None, 0)
    entries = ctypes.create_string_buffer(size.value)
    if size.value and _kernel.GetSystemCpuSetInformation(entries, size, ctypes.byref(size), None, 0):
        while start < size.value:
            found.add(entries.raw[start + _EFFICIENCY_CLASS_AT])
            start += struct.unpack_from("I", entries, start)[0]
    return found
