"""Outside evidence that a measurement was disturbed."""

import os
import time
from pathlib import Path

from vecbackends.system import read_text


def _busy_and_stolen_s() -> tuple[float, float]:
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    busy = stolen = 0
    for line in read_text(Path("/proc/stat")).splitlines():
        name, *ticks = line.split()
        if name in ours and len(ticks) >= 8:
            user, nice, system, _, _, _, _, steal = map(int, ticks[:8])
            busy, stolen = busy + user + nice + system, stolen + steal
    per_second = os.sysconf("SC_CLK_TCK")
    return busy / per_second, stolen / per_second


class Interference:
    """Watches the CPUs that this process may run on, from its creation."""

    def __init__(self) -> None:
        self._start_s, self._runner_s, self._before = (
            time.monotonic(),
            time.process_time(),
            _busy_and_stolen_s(),
        )

    def since(self, own_cpu_s: float) -> tuple[float, float]:
        """The share of wanted CPU time that was stolen, and the CPUs' worth that other programs used."""
        busy_s, stolen_s = (now - before for now, before in zip(_busy_and_stolen_s(), self._before, strict=True))
        others_s = busy_s - own_cpu_s - (time.process_time() - self._runner_s)
        # The kernel counts in ticks of 10 ms, which say little about a short while.
        elapsed_s = max(time.monotonic() - self._start_s, 0.5)
        return round(stolen_s / max(busy_s + stolen_s, 0.5), 3), round(max(0.0, others_s) / elapsed_s, 3)
