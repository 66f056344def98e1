"""The caller's side of the workers: requests, replies, deaths and deadlines."""

import math
import pickle
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn, Protocol

from vecbackends.process import exits
from vecbackends.process.exits import describe_exit
from vecbackends.process.pipes import Pipes, make_pipes
from vecbackends.sharded import processes
from vecbackends.sharded.channel import Channel
from vecbackends.sharded.errors import WorkerError, WorkerTimeoutError
from vecbackends.sharded.worker import NOTHING, WorkerConfig

_LOOK_MS = 250


def _look_ms(deadline_s: float) -> float:
    return min(_LOOK_MS, max(0, deadline_s - time.monotonic()) * 1000)


class Workers(Protocol):
    """The worker processes, numbered from 0. On start-up, each builds its envs and sends back their spaces."""

    envs: list[range]

    def start(self, method: str, configs: list[WorkerConfig], memory: Connection) -> None: ...

    def send(self, number: int, request: bytes) -> None: ...

    def receive(self, number: int, deadline_s: float) -> tuple[bool, Any]: ...

    def ask_to_stop(self) -> None: ...

    def close(self, deadline_s: float) -> None: ...


class LocalWorkers:
    def __init__(self) -> None:
        self.envs: list[range] = []
        self._pipes: list[Pipes] = []
        self._channels: list[Channel] = []
        self._processes: list[BaseProcess] = []
        self._stuck: set[int] = set()

    def start(self, method: str, configs: list[WorkerConfig], memory: Connection) -> None:
        for config in configs:
            ours, theirs = make_pipes()
            try:
                self._processes.append(processes.start(method, config, theirs, memory))
            finally:
                theirs.close()
            self.envs.append(config.envs)
            self._pipes.append(ours)
            self._channels.append(Channel(ours.replies.fileno(), ours.commands.fileno(), config.spins))

    def name(self, number: int) -> str:
        envs = self.envs[number]
        return f"The worker of env {envs.start}" if len(envs) == 1 else f"The worker of envs {envs[0]} to {envs[-1]}"

    def _died(self, number: int) -> NoReturn:
        code = exits.exit_code(self._processes[number], 0.5)
        raise WorkerError(f"{self.name(number)} {'has gone' if code is None else describe_exit(code)}.") from None

    def send(self, number: int, request: bytes) -> None:
        try:
            self._channels[number].send(request)
        except BrokenPipeError:
            self._died(number)

    def receive(self, number: int, deadline_s: float = math.inf) -> tuple[bool, Any]:
        """Whether the request succeeded, and its result or its error."""
        channel = self._channels[number]
        while not channel.wait(_LOOK_MS if deadline_s == math.inf else _look_ms(deadline_s)):
            # Another worker may have died meanwhile, or this one while native code holds its pipe open.
            for other in range(len(self.envs)):
                if self._processes[other].exitcode is not None:
                    self._died(other)
            if time.monotonic() >= deadline_s:
                self._stuck = {late for late in range(number, len(self.envs)) if not self._channels[late].wait(0)}
                for late in self._stuck:
                    self._pipes[late].lifeline.close()
                raise WorkerTimeoutError(f"{self.name(number)} did not finish within step_timeout, and was killed.")
        try:
            reply = channel.receive()
        except EOFError:
            self._died(number)
        try:
            found: tuple[bool, Any] = pickle.loads(reply) if reply else (True, NOTHING)
        except Exception as error:
            error.add_note(f"{self.name(number)} sent something that can't be unpickled here.")
            return False, error
        return found

    def ask_to_stop(self) -> None:
        """Have the workers close their envs and leave."""
        for pipes in self._pipes:
            pipes.commands.close()
            pipes.replies.close()

    def close(self, deadline_s: float) -> None:
        """Whoever has not left by the deadline is killed. May be called twice."""
        self.ask_to_stop()
        late = []
        try:
            for number in range(len(self._pipes)):
                if exits.exit_code(self._processes[number], max(0, deadline_s - time.monotonic())) is None:
                    late.append(number)
        finally:
            while self._pipes:
                self._pipes.pop().close()
            while self._processes:
                with suppress(ValueError):
                    exits.end(self._processes.pop())
        for number in set(late) - self._stuck:
            warnings.warn(f"{self.name(number)} did not end within close_timeout, and was killed.", stacklevel=4)
