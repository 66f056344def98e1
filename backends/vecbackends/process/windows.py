"""What `posix.py` has, for Windows. It has no fork, no resource tracker, and next to no signals."""

import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from multiprocessing.process import BaseProcess
from typing import Any

assert sys.platform == "win32"

from vecbackends.process import windows_jobs as jobs  # noqa: E402

is_linux = pipes_are_descriptors = False
start_methods = ("spawn",)
has_timed_semaphores = True
most_pipes_in_a_wait = 60  # WaitForMultipleObjects takes 64 handles, and Python keeps some for itself.
thread_tick_s = 1 / 64
yield_cpu = partial(time.sleep, 0)
starting_a_worker = nullcontext
_RING_AGAIN_S = 0.05


def _needless(*_: object) -> None:
    pass


prepare_to_spawn = after_fork = allow_interrupts = enlarge_pipe = survives_signal = _needless
interrupt_worker = _needless  # Ctrl-C would reach the whole console.
keep_from_children = _needless  # No handle is inherited unless it is asked for.
die_with = _needless  # The job does it.


def outlive_ctrl_c(handler: Callable[..., object]) -> None:
    """With any handler, Ctrl-C would end each of multiprocessing's waits. No process inherits SIG_IGN here."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def resuming(wait: Callable[..., Any]) -> Callable[..., Any]:
    def resumed(*arguments: Any) -> Any:
        while True:
            with suppress(InterruptedError):
                return wait(*arguments)

    return resumed


def allowed_cpus(pid: int = 0) -> set[int]:
    import psutil

    with suppress(psutil.Error):
        return set(psutil.Process(pid or None).cpu_affinity() or range(os.cpu_count() or 1))
    return set(range(os.cpu_count() or 1))


@cache
def _workers_job() -> int:
    """Only this process has its handle, which is closed when it ends. An env's own helpers stay out of it."""
    return jobs.new_job(jobs.KILL_ON_CLOSE | jobs.CHILDREN_LEAVE)


def tie_to_caller(worker: BaseProcess) -> None:
    with suppress(OSError):  # It has ended already, which the caller is about to see.
        jobs.add_to_job(_workers_job(), worker.pid or 0)


@contextmanager
def alarm(limit_s: float, ring: Callable[[], object]) -> Iterator[None]:
    """Only SIGINT wakes the main thread from a sleep, so it stands for the alarm as well as for Ctrl-C."""
    before, is_due, is_over = signal.getsignal(signal.SIGINT), threading.Event(), threading.Event()

    def keep_time() -> None:
        while not is_over.wait(_RING_AGAIN_S if is_due.is_set() else limit_s):
            is_due.set()
            signal.raise_signal(signal.SIGINT)

    def handle(*details: Any) -> None:
        if not is_due.is_set() and callable(before):
            before(*details)
        elif is_due.is_set() and not is_over.is_set():
            ring()

    signal.signal(signal.SIGINT, handle)
    (timer := threading.Thread(target=keep_time, daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        timer.join()
        signal.signal(signal.SIGINT, before or signal.SIG_DFL)


class Memory(nullcontext[None]):
    """A name for a block. Windows frees both with the last mapping of it."""

    def __init__(self) -> None:
        self.name = f"vecbackends-{os.urandom(16).hex()}"

    def __enter__(self) -> Any:
        return self


def open_shared(memory: Memory, size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, memory.name)


anonymous_file, map_shared = Memory, open_shared
