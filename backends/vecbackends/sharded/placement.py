"""On which CPU a sleeping worker wakes. Only Linux lets us choose.

After each policy call, torch's idle threads spin on the other CPUs. Linux then finds no idle one for a worker, and
mostly wakes it on the caller's, where the workers run one after another. So while a worker sleeps, it allows itself
only the CPUs that it should wake on. Its envs, and whatever they start, never see that.
"""

import mmap
import os
from collections.abc import Callable
from time import perf_counter

from vecbackends.process import scheduling
from vecbackends.sharded.spinning import Sleep

CELL_BYTES = 8
"""At the end of the shared block, for the number of the caller's CPU."""
_TIME_SLICE_S = 0.001
"""It is below Linux's default, so a worker that wakes gets its CPU from a spinning thread at once."""
_BRIEF_SLEEP_S = 0.0002
"""No policy ran in so short a time, and choosing a CPU would cost a cheap env more than it gains."""


def _cell(block: mmap.mmap) -> memoryview:
    return memoryview(block)[-CELL_BYTES:].cast("q")


def cpu_reporter(block: mmap.mmap) -> Callable[[], None]:
    """Gives the function by which the caller tells the workers its CPU."""
    cell, current_cpu = _cell(block), scheduling.current_cpu_getter()

    def report() -> None:
        cell[0] = current_cpu()

    return report


class Placement:
    """A worker wakes on the caller's CPU if the two `take_turns` there, and otherwise on any other."""

    def __init__(self, sleep: Sleep, block: mmap.mmap, *, take_turns: bool) -> None:
        self._sleep, self._callers_cpu, self._take_turns = sleep, _cell(block), take_turns
        self._slept_s = 0.0
        if not take_turns:
            scheduling.set_time_slice(_TIME_SLICE_S)

    def sleep(self, timeout_s: float | None) -> object:
        start_s = perf_counter()
        has_come = self._sleep(timeout_s) if self._slept_s < _BRIEF_SLEEP_S else self._sleep_in_place(timeout_s)
        self._slept_s = perf_counter() - start_s
        return has_come

    def _sleep_in_place(self, timeout_s: float | None) -> object:
        allowed, callers = os.sched_getaffinity(0), {self._callers_cpu[0]}
        wanted = allowed & callers if self._take_turns else allowed - callers
        try:
            os.sched_setaffinity(0, wanted)
        except OSError:  # The user has pinned it elsewhere, so none is left.
            return self._sleep(timeout_s)
        try:
            return self._sleep(timeout_s)
        finally:
            if os.sched_getaffinity(0) == wanted:  # Or else the user has pinned it meanwhile.
                os.sched_setaffinity(0, allowed)
