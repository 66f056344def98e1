"""Two processes that work at the same moment, each on a core of its own. Only Linux can place them."""

import os
import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vecbackends.process import system
from vecbackends.process.limits import read_text
from vecbench.host import kernel
from vecbench.host.interference import busy_cpus

_LOOK_S, _IDLE_CPUS = 0.1, 1.6


def _one_cpu_of_each_core() -> list[int]:
    """Two threads of one core would slow each other, and the slower side would catch up once it ran alone."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return list({read_text(Path(siblings.format(cpu))) or cpu: cpu for cpu in system.allowed_cpus()}.values())


class Duet:
    def __init__(self, pids: Sequence[int], cpus: Sequence[int]) -> None:
        self._pids, self._cpus = pids, list(cpus)

    @classmethod
    def arrange(cls, pids: Sequence[int], budget_cpus: float) -> "Duet | None":
        """Only for two single threads that may run anywhere, while two cores are idle."""
        if not system.is_linux or not len(pids) == len(kernel.thread_times(pids)) == 2:
            return None
        cores = _one_cpu_of_each_core()
        if min(len(cores), budget_cpus) < 2 or any(system.allowed_cpus(pid) != system.allowed_cpus() for pid in pids):
            return None
        return cls(pids, random.sample(cores, 2)) if len(cores) - busy_cpus(_LOOK_S, _LOOK_S) > _IDLE_CPUS else None

    def swap(self) -> None:
        """Before each turn, so that a slower core holds back both alike."""
        self._cpus.reverse()
        for pid, cpu in zip(self._pids, self._cpus, strict=True):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(pid, {cpu})

    def end(self, pids: Sequence[int]) -> None:
        """`pids` include the processes that the two have started meanwhile, since those are pinned too."""
        for _, thread in kernel.thread_times(pids):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, system.allowed_cpus())
