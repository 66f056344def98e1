"""A worker's process: how it starts, and how the caller learns of its end."""

import multiprocessing
import os
import pickle
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from vecbackends.process import children, generators, pipes, signals, system
from vecbackends.process.pipes import Pipes, make_pipes
from vecbackends.sharded import worker
from vecbackends.sharded.channel import Semaphores, make_semaphores, through_pipes
from vecbackends.sharded.factories import Factories
from vecbackends.sharded.worker import WorkerConfig

_SERVER_HAS_GONE = 255
"""The exit code that multiprocessing gives every child of a fork server that has died, whether they live or not."""
_HAS_STARTED = pickle.dumps((True, None))


@dataclass(frozen=True)
class Caller:
    """What workers need to know of the process that starts them."""

    pid: int
    start_method: str
    survived_signals: list[int]
    generators: list[Any]
    """Those that a fork inherits."""

    @classmethod
    def now(cls, workers_start_method: str) -> "Caller":
        inherited = generators.held_by_modules() if workers_start_method == "fork" else []
        return cls(os.getpid(), children.current_start_method(), signals.survived(), inherited)


def _work(
    config: WorkerConfig, own: Pipes, memory: system.Memory, semaphores: Semaphores | None, caller: Caller
) -> None:
    pipes.own(*own, memory)
    system.die_with(own.lifeline)
    channel = through_pipes(own.commands, own.replies, config.spins)
    signals.follow_the_caller(caller.pid, caller.survived_signals, lambda: worker.drop_abandoned_call(channel))
    children.set_up_child(config.options.threads, caller.start_method)
    generators.branch(caller.generators, config.envs.start + (config.predecessors << 32))
    if not config.factories.packed:
        try:
            channel.send(_HAS_STARTED)
            packed, registered = pickle.loads(channel.read())
        except (EOFError, BrokenPipeError):
            return
        config = replace(config, factories=Factories(packed, config.factories.kept), registered=registered)
    worker.serve(config, channel, memory, semaphores)


class WorkerProcess:
    def __init__(self, method: str, config: WorkerConfig, memory: system.Memory, caller: Caller) -> None:
        if method not in system.start_methods:
            raise ValueError(f"This system has no start method {method!r}. Leave out start_method.")
        context: Any = multiprocessing.get_context(method)
        self._method = method
        self.first_message: bytes | None = None
        """What a worker that is no fork waits for. With its arguments, more than a pipe holds could block for ever."""
        if method != "fork":
            self.first_message = pickle.dumps((config.factories.packed, config.registered))
            config = replace(config, factories=Factories([], config.factories.kept), registered=b"")
            children.start_helpers(method)
        self.semaphores = make_semaphores(context) if config.options.uses_mailboxes else None
        self.pipes, theirs = make_pipes()
        arguments = (config, theirs, memory, self.semaphores, caller)
        self.process: BaseProcess = context.Process(target=_work, args=arguments, daemon=True)
        try:
            with children.starting_a_child(config.options.threads):
                self.process.start()
        except BaseException:
            self.pipes.close()
            raise
        finally:
            theirs.close()
        system.tie_to_caller(self.process)
        self.channel = through_pipes(self.pipes.replies, self.pipes.commands, config.spins)

    def _exit_code_now(self) -> int | None:
        code = self.process.exitcode
        lifeline = self.pipes.lifeline
        # A signal to the whole job ends the fork server. The lifeline stays silent for as long as the worker lives.
        may_live = code == _SERVER_HAS_GONE and self._method == "forkserver" and not lifeline.closed
        return None if may_live and not wait([lifeline], 0) else code

    def exit_code(self, wait_s: float = 0) -> int | None:
        """`join` with a timeout relies on a pipe, which a helper of the process may hold open."""
        deadline_s = time.monotonic() + wait_s
        while (code := self._exit_code_now()) is None and time.monotonic() < deadline_s:
            time.sleep(0.001)
        return code

    def interrupt(self) -> None:
        if self.process.pid and self.exit_code() is None:
            system.interrupt_worker(self.process.pid)

    def kill(self) -> None:
        if self.process.exitcode is None:
            self.process.kill()
        self.pipes.lifeline.close()

    def end(self, *, release: bool) -> None:
        """Kill it if it is still there, and wait for it. Once it is released, `process` can't be used."""
        self.pipes.close()
        with suppress(ValueError):  # A user who holds the process has released it.
            self.kill()
            if self.exit_code(2) is not None and release:
                self.process.close()
