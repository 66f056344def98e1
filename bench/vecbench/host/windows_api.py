"""The calls of Windows that neither psutil nor the standard library has."""

import ctypes
import struct
import sys
from collections.abc import Iterator
from ctypes import wintypes

assert sys.platform == "win32"

from vecbackends.process.windows_jobs import checked, closing, kernel  # noqa: E402

for _name in ("OpenJobObjectW", "CreateEventW", "OpenEventW", "GetCurrentProcess"):
    getattr(kernel, _name).restype = wintypes.HANDLE

_JOB_PROCESS_IDS, _JOB_QUERY, _EVENT_SET, _FOR_EVER = 3, 4, 2, 0xFFFFFFFF
_MOST_PROCESSES, _MOST_MODULES, _MOST_PATH = 2**15, 2**12, 2**15
_EFFICIENCY_CLASS_AT = 18
"""In a SYSTEM_CPU_SET_INFORMATION, which begins with its size."""


class _JobProcesses(ctypes.Structure):
    _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("ids", ctypes.c_size_t * _MOST_PROCESSES))


def processes_in_job(name: str) -> list[int]:
    found = _JobProcesses()
    with closing(kernel.OpenJobObjectW(_JOB_QUERY, False, name)) as job:
        checked(
            kernel.QueryInformationJobObject(job, _JOB_PROCESS_IDS, ctypes.byref(found), ctypes.sizeof(found), None)
        )
    return list(found.ids[: found.listed])


def new_event(name: str) -> int:
    return int(checked(kernel.CreateEventW(None, False, False, name)))


def wait_for(event: int) -> bool:
    return not kernel.WaitForSingleObject(wintypes.HANDLE(event), wintypes.DWORD(_FOR_EVER))


def set_event(name: str) -> None:
    with closing(kernel.OpenEventW(_EVENT_SET, False, name)) as event:
        kernel.SetEvent(event)


def listen_to_ctrl_c() -> None:
    """A process may have been started deaf to it, and its children would be so too."""
    kernel.SetConsoleCtrlHandler(None, False)


def module_paths() -> Iterator[str]:
    modules, size = (wintypes.HMODULE * _MOST_MODULES)(), wintypes.DWORD()
    process, path = wintypes.HANDLE(kernel.GetCurrentProcess()), ctypes.create_unicode_buffer(_MOST_PATH)
    checked(kernel.K32EnumProcessModules(process, modules, ctypes.sizeof(modules), ctypes.byref(size)))
    for module in filter(None, modules):
        if kernel.GetModuleFileNameW(wintypes.HMODULE(module), path, _MOST_PATH):
            yield path.value


def efficiency_classes() -> set[int]:
    """One for each kind of core."""
    size, found, start = wintypes.ULONG(), set(), 0
    kernel.GetSystemCpuSetInformation(None, 0, ctypes.byref(size), None, 0)
    entries = ctypes.create_string_buffer(size.value)
    if size.value and kernel.GetSystemCpuSetInformation(entries, size, ctypes.byref(size), None, 0):
        while start < size.value:
            found.add(entries.raw[start + _EFFICIENCY_CLASS_AT])
            start += struct.unpack_from("I", entries, start)[0]
    return found
