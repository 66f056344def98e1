"""Keeps a child process from inheriting the wrong variables, library threads and random streams."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from vecbackends.process import system
from vecbackends.process.environment_variables import MPI_PREFIXES, THREAD_VARIABLES, adapt_for_child

_starting = threading.Lock()
"""Starting a child changes the whole process for a moment, and a second thread would take that for its state."""


def _renew_lock() -> None:
    global _starting
    _starting = threading.Lock()


system.after_fork(_renew_lock)


@contextmanager
def _variables_of_a_child(threads: int | None) -> Iterator[None]:
    changed = (*MPI_PREFIXES, *THREAD_VARIABLES)
    before = {name: value for name, value in os.environ.items() if name.startswith(changed)}
    try:
        adapt_for_child(os.environ, threads)
        yield
    finally:
        for name in THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def start_helpers(start_method: str) -> None:
    """Start multiprocessing's own processes. They serve the whole program, so they must not get a worker's limits."""
    system.prepare_to_spawn()
    if start_method == "forkserver":
        from multiprocessing import forkserver

        with _starting, _variables_of_a_child(None):
            forkserver.ensure_running()


@contextmanager
def starting_a_child(threads: int | None) -> Iterator[None]:
    """Start a process inside this. A new interpreter imports the user's script before any code of ours runs."""
    with _starting, system.starting_a_worker(), _variables_of_a_child(threads):
        collecting = gc.isenabled()
        caller = multiprocessing.current_process()
        is_daemon = caller.daemon
        try:
            gc.disable()
            # A daemon, such as a worker of a Pool, may have no children lest they outlive it. Ours never do.
            caller.daemon = False
            yield
        finally:
            caller.daemon = is_daemon
            if collecting:
                gc.enable()


def current_start_method() -> str:
    """multiprocessing's, without settling it as `get_start_method()` does."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]


def sb3_start_method() -> str:
    """The one that `SubprocVecEnv` takes unless it is given another."""
    return "forkserver" if "forkserver" in system.start_methods else "spawn"


@contextmanager
def default_start_method(method: str | None) -> Iterator[None]:
    """For a library that starts its processes in multiprocessing's default way, and has no option for another."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(method, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


def set_up_child(threads: int | None, callers_start_method: str) -> None:
    """What a child does before it runs a user's code."""
    # A fork must not collect its parent's garbage: that copies pages, and runs destructors whose threads are gone.
    gc.freeze()
    gc.enable()
    # Its own processes then start as they would in the caller.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(callers_start_method, force=True)
    adapt_for_child(os.environ, threads)  # A fork server's children have the server's variables.
    if threads:
        # Libraries that are loaded already have read their variables.
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)
        for module, setter in (("torch", "set_num_threads"), ("cv2", "setNumThreads")):
            if module in sys.modules:
                getattr(sys.modules[module], setter)(threads)
