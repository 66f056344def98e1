"""Two calls to Linux's scheduler that Python lacks."""

import ctypes
import os
import platform
import struct
from collections.abc import Callable

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""By machine, the number of that system call. glibc has a function for it only from 2.41 on."""
_ATTRIBUTES = struct.Struct("IIQiIQQQ")
"""`struct sched_attr`: size, policy, flags, nice, priority, runtime, deadline and period."""


def current_cpu_getter() -> Callable[[], int]:
    """The function gives the CPU that its thread is on. It keeps the GIL, which makes it quicker."""
    return ctypes.PyDLL(None).sched_getcpu


def set_time_slice(seconds: float) -> None:
    """Of this thread. Its share of the CPU stays the same. It does nothing before Linux 6.12, or if it is refused."""
    number = _SCHED_SETATTR.get(platform.machine())
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        nice, runtime_ns = os.getpriority(os.PRIO_PROCESS, 0), round(seconds * 1e9)
        attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, os.SCHED_OTHER, 0, nice, 0, runtime_ns, 0, 0)
        ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0))
