"""Linux, which can fork a process that has done the importing, and tells more than POSIX does."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vecbackends.process.limits import read_text
from vecbench.host import kernel
from vecbench.host.portable import MemoryKind
from vecbench.host.posix import Posix

_MEMORY_FIELDS = {"resident": "Rss:", "private": "Anonymous:", "proportional": "Pss:"}
_MIXED_CAPACITY = 0.8
"""Cores of one kind differ a little too, by their highest clock speeds."""


class Linux(Posix):
    forks_safely = True
    quickest_start_method = "fork"
    cpu_tick_s = 0.0
    memory_name = "PSS"

    def become_supervisor(self) -> None:
        """Descendants whose parent dies become its children, even those with a session of their own."""
        kernel.adopt_orphans()

    def descendants(self, supervisor: int) -> list[int]:
        children = defaultdict(list)
        for entry in os.scandir("/proc"):
            if entry.name.isdigit() and (stat := kernel.read(entry.name, "stat")):
                children[int(stat.rpartition(b")")[2].split()[1])].append(int(entry.name))
        found = list(children[supervisor])
        for pid in found:
            found += children.pop(pid, [])
        return found

    def is_resource_tracker(self, pid: int) -> bool:
        return b"multiprocessing.resource_tracker" in kernel.read(pid, "cmdline")

    def cpu_seconds(self, pids: Iterable[int]) -> float:
        """CPU time of all their threads, to the nanosecond where /proc counts in ticks of 10 ms."""
        total = 0.0
        for pid in pids:
            with suppress(OSError):
                total += time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.
        return total

    def memory_mb(self, pid: int, kind: MemoryKind) -> float:
        lines = (kernel.read(pid, "smaps_rollup") or kernel.read(pid, "smaps")).decode(errors="replace").splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(_MEMORY_FIELDS[kind])) / 1024

    def peak_memory_mb(self, pid: int) -> float:
        found = re.search(rb"^VmHWM:\s*(\d+)", kernel.read(pid, "status"), re.MULTILINE)
        return int(found[1]) / 1024 if found else 0

    def busy_and_stolen_s(self) -> tuple[float, float | None]:
        import psutil

        # psutil lists only the CPUs that are online, so where some are not, or are hidden, all of them are counted.
        cpus, allowed = psutil.cpu_times(percpu=True), os.sched_getaffinity(0)
        ours = [cpus[number] for number in allowed] if max(allowed) < len(cpus) else cpus
        return sum(cpu.user + cpu.nice + cpu.system for cpu in ours), sum(cpu.steal for cpu in ours)

    def cpu_model_and_sockets(self) -> tuple[str | None, int | None]:
        cpuinfo = read_text(Path("/proc/cpuinfo"))
        model = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
        sockets = set(re.findall(r"^physical id\s*: (\d+)", cpuinfo, re.MULTILINE))
        return model[1] if model else None, len(sockets) or None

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
