"""Starts workers.

Unless "fork" is asked for, each worker is a new interpreter that imports the user's modules for itself. Forking
workers from a process that had imported them would be quicker, but all of them would then share whatever those
modules made at import: the state of a random generator, say, or the offset of an open file.
"""

import multiprocessing
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from vecbackends.process import children, pipes, system
from vecbackends.process.pipes import Pipes
from vecbackends.sharded import worker
from vecbackends.sharded.worker import WorkerConfig

START_METHODS = ("fork", "forkserver", "spawn")
GUARD_HINT = 'Workers import your script, so it must be a file, with its work under `if __name__ == "__main__":`.'


def _work(config: WorkerConfig, own: Pipes, memory: Connection, callers_method: str) -> None:
    pipes.own(*own, memory)
    system.die_with(own.lifeline)
    # An env's own processes then start as they would in the caller.
    multiprocessing.set_start_method(callers_method, force=True)
    children.set_up_child(config.threads, is_fork=not isinstance(config.env_fns, bytes))
    worker.serve(config, own.commands.fileno(), own.replies.fileno(), memory.fileno())


def start(method: str, config: WorkerConfig, theirs: Pipes, memory: Connection) -> BaseProcess:
    if method != "fork":
        resource_tracker.ensure_running()  # Now, since starting it unblocks Ctrl-C.
    context: Any = multiprocessing.get_context("fork" if method == "fork" else "spawn")
    callers_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    process: BaseProcess = context.Process(target=_work, args=(config, theirs, memory, callers_method), daemon=True)
    with children.starting_a_child(config.threads):
        process.start()
    return process
