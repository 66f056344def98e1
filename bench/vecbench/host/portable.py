"""What psutil tells on every system. It is imported late, since a measured process on Linux does without it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

MemoryKind = Literal["resident", "private", "proportional"]
Result = TypeVar("Result")


def of_each(pids: Iterable[int], ask: Callable[[Any], Result]) -> Iterator[Result]:
    """`ask` gets the `psutil.Process` of each that is still there."""
    import psutil

    for pid in pids:
        with suppress(psutil.Error):
            yield ask(psutil.Process(pid))


class Portable:
    forks_safely = False
    """A process that has imported libraries can be forked."""
    quickest_start_method = "spawn"
    cpu_tick_s = 0.01
    """The steps in which `cpu_seconds` may grow."""
    memory_name = "RSS"
    """What stands for proportional memory. A resident set counts a shared page once for each process."""

    def cpu_seconds(self, pids: Iterable[int]) -> float:
        """CPU time of all their threads."""
        return float(sum(of_each(pids, lambda process: sum(process.cpu_times()[:2]))))

    def memory_mb(self, pid: int, kind: MemoryKind) -> float:
        """The resident set stands for every kind, since macOS tells others only to root."""
        return float(sum(of_each([pid], lambda process: process.memory_info().rss))) / 2**20

    def peak_memory_mb(self, pid: int) -> float:
        """The largest that its resident set has been. macOS tells only the present one."""
        sizes = of_each([pid], lambda process: process.memory_info())
        return float(sum(getattr(size, "peak_wset", size.rss) for size in sizes)) / 2**20

    def busy_and_stolen_s(self) -> tuple[float, float | None]:
        """The time of the CPUs so far. What a hypervisor has kept is None where the system doesn't tell."""
        import psutil

        times = psutil.cpu_times()
        return times.user + times.system + getattr(times, "nice", 0), None

    def cpu_governor(self, root: Path) -> str:
        return ""
