"""Shares the drawing of a large report among the CPUs, since matplotlib holds the GIL."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_ITEMS_PER_PROCESS, _MOST_PROCESSES = 4, 8


def map_on_all_cpus(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1  # Elsewhere a fork is not safe.
    if (processes := min(len(items) // _ITEMS_PER_PROCESS, cpus, _MOST_PROCESSES)) > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if not multiprocessing.current_process().daemon:
            with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
                return list(pool.map(function, items))
    return list(map(function, items))
