"""Starts workers, and learns how they ended.

Unless "fork" is asked for, each worker is a new interpreter that imports the user's modules for itself. Forking
workers from a process that had imported them would be quicker, but all of them would then share whatever those
modules made at import: the state of a random generator, say, or the offset of an open file.
"""

import multiprocessing
import os
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from vecbackends.sharded import ends, surroundings, worker
from vecbackends.sharded.ends import Ends
from vecbackends.sharded.worker import Assignment

START_METHODS = ("fork", "forkserver", "spawn")
GUARD_HINT = 'Workers import your script, so it must be a file, with its work under `if __name__ == "__main__":`.'


def _work(assignment: Assignment, own: Ends, memory: Connection, callers_method: str) -> None:
    ends.own(*own, memory)
    ends.die_with(own.lifeline)
    # An env's own processes then start as they would in the caller.
    multiprocessing.set_start_method(callers_method, force=True)
    surroundings.settle_in(assignment.threads, is_fork=not isinstance(assignment.env_fns, bytes))
    worker.serve(assignment, own.commands.fileno(), own.replies.fileno(), memory.fileno())


def start(method: str, assignment: Assignment, theirs: Ends, memory: Connection) -> BaseProcess:
    if method != "fork":
        resource_tracker.ensure_running()  # Now, since starting it unblocks Ctrl-C.
    context: Any = multiprocessing.get_context("fork" if method == "fork" else "spawn")
    callers_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    process: BaseProcess = context.Process(target=_work, args=(assignment, theirs, memory, callers_method), daemon=True)
    with surroundings.for_a_child(assignment.threads):
        process.start()
    return process


def exit_code(process: BaseProcess, wait_s: float) -> int | None:
    """`join` with a timeout relies on a pipe, which a helper of the process may hold open."""
    deadline_s = time.monotonic() + wait_s
    while process.exitcode is None and time.monotonic() < deadline_s:
        time.sleep(0.001)
    return process.exitcode


def end(process: BaseProcess) -> None:
    """Kill it if it is still there, and wait for it."""
    if process.exitcode is None:
        process.kill()
    if exit_code(process, 2) is not None:
        process.close()


def anonymous_file() -> Connection:
    """Memory to share. It has no name that could leak, and the size of /dev/shm doesn't limit it."""
    with suppress(AttributeError, OSError):
        return Connection(os.memfd_create("vecbackends"))
    return Connection(os.open(os.devnull, os.O_RDWR))  # It can't be given a size, so the pool will use pipes.
