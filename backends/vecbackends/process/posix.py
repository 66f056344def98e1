"""Linux and macOS. What it says of macOS is from CPython's semaphore.c and Apple's sys_pipe.c."""

import ctypes
import fcntl
import math
import mmap
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TypeVar

is_linux = sys.platform == "linux" and not os.environ.get("VECBENCH_PORTABLE")
"""With that variable, Linux runs the code that macOS does. That is how the code is tested."""
start_methods = ("forkserver", "fork", "spawn") if is_linux else ("spawn", "forkserver", "fork")
"""The first is our default."""
has_timed_semaphores = is_linux
"""A wait with a timeout ends as soon as the semaphore is released. On macOS, Python polls with sleeps of 20 ms."""
pipes_are_descriptors = True
most_pipes_in_a_wait = math.inf
thread_tick_s = 0.0
"""The steps in which `time.thread_time` may grow."""
Memory = Connection
"""What `anonymous_file` gives. It is closed by a `with` block, and can be passed to a process at its start."""
yield_cpu = os.sched_yield
prepare_to_spawn = resource_tracker.ensure_running
"""Call it before `starting_a_worker`, since starting the tracker unblocks Ctrl-C."""
_Wait = TypeVar("_Wait", bound=Callable[..., object])
_RING_AGAIN_S, _ZEROS = 0.05, 2**20


def allowed_cpus(pid: int = 0) -> set[int]:
    return os.sched_getaffinity(pid) if is_linux else set(range(os.cpu_count() or 1))


def after_fork(action: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=action)


@contextmanager
def starting_a_worker() -> Iterator[None]:
    """A worker that starts in this block gets no Ctrl-C until it calls `allow_interrupts`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def outlive_ctrl_c(handler: Callable[..., object]) -> None:
    """A handler stands in for SIG_IGN, which the processes that this one starts would inherit."""
    signal.signal(signal.SIGINT, handler)


def resuming(wait: _Wait) -> _Wait:
    """The same, but it goes on after a signal whose handler raises nothing. Here Python sees to that."""
    return wait


def allow_interrupts() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def interrupt_worker(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGINT)


def survives_signal(pid: int, number: int) -> bool:
    """Whether that process is known to handle or ignore it. Only Linux tells."""
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes() if is_linux else b""
        masks = re.findall(rb"^Sig(?:Ign|Cgt):\s*(\w+)", status, re.MULTILINE)
        return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)
    return False


def tie_to_caller(worker: BaseProcess) -> None:
    """The caller's part of `die_with`. Here the lifeline is enough."""


def die_with(lifeline: Connection) -> None:
    """End this worker when the caller, which holds the other end, is gone.

    The pipe's closing sends a signal. That works in a step that holds the GIL, where a thread could not.
    """
    descriptor = lifeline.fileno()
    if is_linux:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        # macOS discards SIGIO by default, so C's `_exit` is its handler. The thread is for an env that replaces it.
        library = ctypes.CDLL(None)
        library.signal(int(signal.SIGIO), library["_exit"])
        threading.Thread(target=_exit_if_closed, args=(lifeline, None), daemon=True).start()
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
    _exit_if_closed(lifeline, 0)


def _exit_if_closed(lifeline: Connection, wait_s: float | None) -> None:
    if lifeline.poll(wait_s):
        os._exit(1)


@contextmanager
def alarm(limit_s: float, ring: Callable[[], object]) -> Iterator[None]:
    """After `limit_s`, interrupt the main thread with `ring`, again and again."""
    if signal.getitimer(signal.ITIMER_REAL)[0]:  # The program has set one of its own.
        yield
        return
    before = signal.signal(signal.SIGALRM, lambda *_: ring())
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, limit_s, _RING_AGAIN_S)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)


def keep_from_children(end: Connection) -> None:
    os.set_inheritable(end.fileno(), False)


def enlarge_pipe(end: Connection, size: int) -> None:
    """Only Linux can."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(end.fileno(), fcntl.F_SETPIPE_SZ, size)


def anonymous_file() -> Memory:
    """Memory to share, of no size yet. The size of /dev/shm doesn't limit it, and it goes with its last user."""
    with suppress(AttributeError, OSError):
        return Connection(os.memfd_create("vecbackends"))
    with tempfile.TemporaryFile() as file:
        return Connection(os.dup(file.fileno()))


def map_shared(memory: Memory, size: int) -> mmap.mmap:
    """The caller gives it its size. Its pages are claimed now, since a lack of them later would be a SIGBUS."""
    if is_linux:
        os.posix_fallocate(memory.fileno(), 0, size)
    else:
        left = size
        while left > 0:
            left -= os.write(memory.fileno(), bytes(min(left, _ZEROS)))
    return open_shared(memory, size)


def open_shared(memory: Memory, size: int) -> mmap.mmap:
    return mmap.mmap(memory.fileno(), size)
