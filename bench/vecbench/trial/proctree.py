"""What Linux knows about a process and its descendants."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def _read(pid: int | str, name: str) -> bytes:
    try:
        return Path("/proc", str(pid), name).read_bytes()
    except OSError:
        return b""  # It has just ended.


def descendants(root: int) -> list[int]:
    children = defaultdict(list)
    for entry in os.scandir("/proc"):
        if entry.name.isdigit() and (stat := _read(entry.name, "stat")):
            children[int(stat.rpartition(b")")[2].split()[1])].append(int(entry.name))
    found = list(children[root])
    for pid in found:
        found += children.pop(pid, [])
    return found


def is_resource_tracker(pid: int) -> bool:
    """Whether it is the helper that unlinks shared memory and semaphores once their users are gone."""
    return b"multiprocessing.resource_tracker" in _read(pid, "cmdline")


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def cpu_seconds(pids: Iterable[int]) -> float:
    """CPU time of all their threads, to the nanosecond where /proc counts in ticks of 10 ms."""
    total = 0.0
    for pid in pids:
        with suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.
    return total


def memory_mb(pid: int, kind: str) -> float:
    """One kind of a process's memory, such as Pss, Rss or Anonymous."""
    lines = (_read(pid, "smaps_rollup") or _read(pid, "smaps")).decode(errors="replace").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) / 1024


def open_things() -> int:
    """This process's threads and descriptors: what a fork would lose or share."""
    return sum(1 for name in ("task", "fd") for _ in Path("/proc/self", name).iterdir())


def thread_times(pids: Iterable[int]) -> dict[tuple[int, int], tuple[str, float]]:
    """The name and CPU seconds of each thread, by process and thread id."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            for task in Path("/proc", str(pid), "task").iterdir():
                head, _, tail = _read(pid, f"task/{task.name}/stat").rpartition(b")")
                if tail:
                    ticks = sum(map(int, tail.split()[11:13]))
                    # Where the kernel keeps it, this counts nanoseconds rather than ticks.
                    exact = int((_read(pid, f"task/{task.name}/schedstat").split() or [b"0"])[0])
                    name = head.partition(b"(")[2].decode(errors="replace")
                    found[pid, int(task.name)] = name, exact / 1e9 or ticks / os.sysconf("SC_CLK_TCK")
    return found
