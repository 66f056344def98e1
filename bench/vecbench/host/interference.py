"""Outside evidence that a measurement was disturbed."""

import time
from contextlib import suppress

from vecbackends.process import system
from vecbench.host.systems import host


class Interference:
    """Watches the CPUs that this process may run on, from its creation.

    The kernel counts in ticks of 10 ms, which say little about a short while, so one under `least_s` counts as that.
    """

    def __init__(self, least_s: float = 0.5) -> None:
        self._least_s = least_s
        self._start_s, self._runner_s, self._before = time.monotonic(), time.process_time(), host.busy_and_stolen_s()

    def since(self, own_cpu_s: float) -> tuple[float | None, float]:
        """The share of wanted CPU time that was stolen, if known, and the CPUs' worth that other programs used."""
        busy_s, stolen_s = host.busy_and_stolen_s()
        busy_s -= self._before[0]
        others_s = busy_s - own_cpu_s - (time.process_time() - self._runner_s)
        elapsed_s = max(time.monotonic() - self._start_s, self._least_s)
        other_cpus = round(max(0.0, others_s) / elapsed_s, 3)
        if stolen_s is None or self._before[1] is None:
            return None, other_cpus
        stolen_s -= self._before[1]
        return round(stolen_s / max(busy_s + stolen_s, 0.5), 3), other_cpus


def busy_cpus(look_s: float = 0.5, least_s: float = 0.5) -> float:
    """CPUs' worth of other programs' work right now. The load average would still show our last run."""
    interference = Interference(least_s)
    time.sleep(look_s)
    return interference.since(own_cpu_s=0)[1]


def time_yardstick() -> float:
    """Seconds for a fixed millisecond or so of work, which tells how fast the machine itself is just now."""
    start_s = time.perf_counter()
    sum(len(str(number)) for number in range(10_000))
    return time.perf_counter() - start_s


def crowding(pids: list[int], workers: int) -> str | None:
    """A warning, if an env has pinned its processes so that they have fewer CPUs between them than they could use."""
    allowed, narrowed = system.allowed_cpus(), []
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            if (own := system.allowed_cpus(pid)) < allowed:
                narrowed.append(own)
    shared = len(set[int]().union(*narrowed))
    if shared < min(len(narrowed), len(allowed), workers):
        return (
            f"the env narrows its processes' CPU affinity, so its workers share {shared} of {len(allowed)} CPUs, "
            "which lowers the rate: remove that pinning, or give each env a CPU of its own"
        )
    return None
