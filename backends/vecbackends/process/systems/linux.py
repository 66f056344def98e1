"""Linux, which can fork a process that has done the importing, and tells more than POSIX does."""

import ctypes
import fcntl
import os
import re
import signal
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from vecbackends.process.systems.interface import Memory, MemoryKind
from vecbackends.process.systems.kernel_files import read_text
from vecbackends.process.systems.posix import Posix

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61
_MEMORY_FIELDS = {"resident": "Rss:", "private": "Anonymous:", "proportional": "Pss:"}
_MIXED_CAPACITY = 0.8
"""Cores of one kind differ a little too, by their highest clock speeds."""


def _read(pid: int | str, name: str) -> bytes:
    try:
        return Path("/proc", str(pid), name).read_bytes()
    except OSError:
        return b""  # It has just ended.


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


class Linux(Posix):
    start_methods = ("forkserver", "fork", "spawn")
    forks_safely = may_confine_writes = has_timed_semaphores = True
    cpu_tick_s = 0.0
    memory_name = "PSS"

    def _make_signal_fatal(self, lifeline: Connection) -> None:
        fcntl.fcntl(lifeline.fileno(), fcntl.F_SETSIG, signal.SIGKILL)

    def survives_signal(self, pid: int, number: int) -> bool:
        masks = re.findall(rb"^Sig(?:Ign|Cgt):\s*(\w+)", _read(pid, "status"), re.MULTILINE)
        return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)

    def become_supervisor(self) -> None:
        """Descendants whose parent dies become its children, even those with a session of their own."""
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def die_with_parent(self) -> None:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def descendants(self, supervisor: int) -> list[int]:
        children = defaultdict(list)
        for entry in os.scandir("/proc"):
            if entry.name.isdigit() and (stat := _read(entry.name, "stat")):
                children[int(stat.rpartition(b")")[2].split()[1])].append(int(entry.name))
        found = list(children[supervisor])
        for pid in found:
            found += children.pop(pid, [])
        return found

    def is_resource_tracker(self, pid: int) -> bool:
        return b"multiprocessing.resource_tracker" in _read(pid, "cmdline")

    def enlarge_pipe(self, end: Connection, size: int) -> None:
        with suppress(OSError, AttributeError):
            fcntl.fcntl(end.fileno(), fcntl.F_SETPIPE_SZ, size)

    def anonymous_file(self) -> Memory:
        """The size of /dev/shm doesn't limit it."""
        with suppress(AttributeError, OSError):
            return Connection(os.memfd_create("vecbackends"))
        return super().anonymous_file()

    def _claim(self, descriptor: int, size: int) -> None:
        os.posix_fallocate(descriptor, 0, size)

    def cpu_seconds(self, pids: Iterable[int]) -> float:
        """CPU time of all their threads, to the nanosecond where /proc counts in ticks of 10 ms."""
        total = 0.0
        for pid in pids:
            with suppress(OSError):
                total += time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.
        return total

    def memory_mb(self, pid: int, kind: MemoryKind) -> float:
        lines = (_read(pid, "smaps_rollup") or _read(pid, "smaps")).decode(errors="replace").splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(_MEMORY_FIELDS[kind])) / 1024

    def busy_and_stolen_s(self) -> tuple[float, float | None]:
        import psutil

        # psutil lists only the CPUs that are online, so where some are not, or are hidden, all of them are counted.
        cpus, allowed = psutil.cpu_times(percpu=True), self.allowed_cpus()
        ours = [cpus[number] for number in allowed] if max(allowed) < len(cpus) else cpus
        return sum(cpu.user + cpu.nice + cpu.system for cpu in ours), sum(cpu.steal for cpu in ours)

    def allowed_cpus(self, pid: int = 0) -> set[int]:
        return os.sched_getaffinity(pid)

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        cpuinfo = read_text(Path("/proc/cpuinfo"))
        model = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
        return model[1] if model else None, len(
            set(re.findall(r"^physical id\s*: (\d+)", cpuinfo, re.MULTILINE))
        ) or None

    def has_mixed_cores(self, root: Path) -> bool:
        """Intel's slow cores are a device of their own, and Arm's have a lower capacity."""
        capacities = [int(read_text(path) or 0) for path in root.glob("sys/devices/system/cpu/cpu*/cpu_capacity")]
        is_uneven = bool(capacities) and min(capacities) < _MIXED_CAPACITY * max(capacities)
        return is_uneven or bool(read_text(root / "sys/devices/cpu_atom/cpus"))

    def cpu_governor(self, root: Path) -> str:
        return read_text(root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")

    def loaded_libraries(self) -> set[Path]:
        fields = (line.split(maxsplit=5) for line in read_text(Path("/proc/self/maps")).splitlines())
        return {Path(own[5]) for own in fields if len(own) == 6 and "x" in own[1] and own[5].startswith("/")}

    def why_tracing_is_forbidden(self) -> str | None:
        scope = read_text(Path("/proc/sys/kernel/yama/ptrace_scope"))
        if scope == "3" or (scope == "2" and os.geteuid() != 0):
            return f"kernel.yama.ptrace_scope is {scope}, and profiling needs 0 or 1"
        return None

    def permit_tracing(self) -> None:
        permit = partial(_prctl, _PR_SET_PTRACER, int(os.environ.get(self.TRACER_VARIABLE, 0)))
        permit()
        os.register_at_fork(after_in_child=permit)

    def is_traced(self) -> bool:
        return bool(re.search(rb"^TracerPid:\s*[1-9]", _read("self", "status"), re.MULTILINE))

    def count_threads_and_files(self) -> int:
        return sum(1 for name in ("task", "fd") for _ in Path("/proc/self", name).iterdir())

    def thread_times(self, pids: Iterable[int]) -> dict[tuple[int, int], tuple[str, float]]:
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
