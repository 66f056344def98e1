"""Calls that only Linux needs: /proc, and its rules for orphans and for tracing. Any system can import this."""

import ctypes
import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from vecbackends.process import system
from vecbackends.process.limits import read_text

TRACER_VARIABLE = "VECBENCH_RUNNER_PID"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61


def read(pid: int | str, name: str) -> bytes:
    try:
        return Path("/proc", str(pid), name).read_bytes()
    except OSError:
        return b""  # It has just ended, or this is not Linux.


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def why_tracing_is_forbidden() -> str | None:
    if not system.is_linux:
        return "profiling needs Linux, where the time of each thread can be read"
    scope = read_text(Path("/proc/sys/kernel/yama/ptrace_scope"))
    if scope == "3" or (scope == "2" and os.geteuid() != 0):
        return f"kernel.yama.ptrace_scope is {scope}, and profiling needs 0 or 1"
    return None


def permit_tracing() -> None:
    """Let the process in `TRACER_VARIABLE`, and its py-spy, attach to this one and its forks."""
    if system.is_linux:
        permit = partial(_prctl, _PR_SET_PTRACER, int(os.environ.get(TRACER_VARIABLE, 0)))
        permit()
        system.after_fork(permit)


def is_traced() -> bool:
    return bool(re.search(rb"^TracerPid:\s*[1-9]", read("self", "status"), re.MULTILINE))


def count_threads_and_files() -> int:
    """This process's threads and descriptors: what a fork would lose or share."""
    return sum(1 for name in ("task", "fd") for _ in Path("/proc/self", name).iterdir())


def thread_times(pids: Iterable[int]) -> dict[tuple[int, int], tuple[str, float]]:
    """The name and CPU seconds of each thread, by process and thread id."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for task in Path("/proc", str(pid), "task").iterdir():
                head, _, tail = read(pid, f"task/{task.name}/stat").rpartition(b")")
                if tail:
                    ticks = sum(map(int, tail.split()[11:13]))
                    # Where the kernel keeps it, this counts nanoseconds rather than ticks.
                    exact = int((read(pid, f"task/{task.name}/schedstat").split() or [b"0"])[0])
                    name = head.partition(b"(")[2].decode(errors="replace")
                    found[pid, int(task.name)] = name, exact / 1e9 or ticks / os.sysconf("SC_CLK_TCK")
    return found


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that holds only zombies.
        os.killpg(leader, number)
