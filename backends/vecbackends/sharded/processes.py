"""Starts workers.

Unless "fork" is asked for, each worker is a new interpreter that imports the user's modules for itself. Forking
workers from a process that had imported them would be quicker, but all of them would then share whatever those
modules made at import: the state of a random generator, say, or the offset of an open file.
"""

import multiprocessing
from multiprocessing.process import BaseProcess
from typing import Any

from vecbackends.process import children, pipes, system
from vecbackends.process.pipes import Pipes
from vecbackends.process.systems.interface import Memory
from vecbackends.sharded import worker
from vecbackends.sharded.channel import Bells, make_bells, through_pipes
from vecbackends.sharded.worker import WorkerConfig

GUARD_HINT = 'Workers import your script, so it must be a file, with its work under `if __name__ == "__main__":`.'


def _work(config: WorkerConfig, own: Pipes, memory: Memory, bells: Bells | None, callers_method: str) -> None:
    pipes.own(*own, memory)
    system.die_with(own.lifeline)
    # An env's own processes then start as they would in the caller.
    multiprocessing.set_start_method(callers_method, force=True)
    children.set_up_child(config.options.threads, is_fork=not isinstance(config.env_fns, bytes))
    worker.serve(config, through_pipes(own.commands, own.replies, config.spins), memory, bells)


def start(method: str, config: WorkerConfig, theirs: Pipes, memory: Memory) -> tuple[BaseProcess, Bells | None]:
    if method != "fork":
        system.prepare_to_spawn()
    elif method not in system.start_methods:
        raise ValueError("This system can't fork. Leave out start_method.")
    context: Any = multiprocessing.get_context("fork" if method == "fork" else "spawn")
    callers_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    bells = make_bells(context) if config.options.uses_mailboxes else None
    arguments = (config, theirs, memory, bells, callers_method)
    process: BaseProcess = context.Process(target=_work, args=arguments, daemon=True)
    with children.starting_a_child(config.options.threads):
        process.start()
    system.tie_to_caller(process)
    return process, bells
