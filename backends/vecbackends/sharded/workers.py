"""The caller's side of the workers: requests, replies, deaths and deadlines."""

import math
import mmap
import pickle
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from vecbackends.process import exits
from vecbackends.process.exits import describe_exit
from vecbackends.process.pipes import Pipes, make_pipes
from vecbackends.process.systems.interface import Memory
from vecbackends.sharded import processes
from vecbackends.sharded.channel import (
    MAILBOX_BYTES,
    Bells,
    Channel,
    MailboxChannel,
    Message,
    ThroughPipes,
    through_pipes,
)
from vecbackends.sharded.errors import DeadlinePassed, WorkerDiedError, WorkerTimeoutError
from vecbackends.sharded.worker import USUAL, WorkerConfig

Reply = tuple[bool, Any]
"""Whether a request succeeded, and its result or its error."""
LOOK_MS = 200
"""How often a waiting caller looks whether a worker has died."""


def look_ms(deadline_s: float) -> float:
    return min(LOOK_MS, max(0, deadline_s - time.monotonic()) * 1000)


class Workers(ABC):
    """The workers, numbered from 0. On start-up, each builds its envs and sends back their spaces."""

    def __init__(self) -> None:
        self.envs: list[range] = []
        self.rings: list[Callable[[], None]] = []
        """Each sends its worker an empty request, which is a step with the actions in the shared buffer."""
        self._usual: dict[int, Reply] = {}

    @abstractmethod
    def start(self, method: str, configs: list[WorkerConfig], memory: Memory) -> None: ...

    def choose_channels(self, block: mmap.mmap | None, start: int) -> None:
        """This ends the start-up. From `start` on, the block has room for each worker's mailbox."""
        self.rings = [partial(self.send, number, b"") for number in range(len(self.envs))]

    @abstractmethod
    def send(self, number: int, request: bytes) -> None: ...

    @abstractmethod
    def receive(self, number: int, deadline_s: float) -> Reply:
        """It raises `DeadlinePassed` if that comes first."""

    def kill_late(self, numbers: Sequence[int]) -> NoReturn:
        """The first of these has overrun `step_timeout`, and the others may have."""
        raise NotImplementedError

    @abstractmethod
    def ask_to_stop(self) -> None:
        """Have the workers close their envs and leave."""

    @abstractmethod
    def close(self, deadline_s: float, quietly: bool = False) -> None:
        """Whoever has not left by the deadline is killed. May be called twice."""

    def name(self, number: int) -> str:
        envs = self.envs[number]
        return f"The worker of env {envs.start}" if len(envs) == 1 else f"The worker of envs {envs[0]} to {envs[-1]}"

    def _unpickled(self, number: int, message: Message) -> Reply:
        if not message:
            return self._usual[number]
        try:
            status, content = pickle.loads(message)
        except Exception as error:
            error.add_note(f"{self.name(number)} sent something that can't be unpickled here.")
            return False, error
        if status == USUAL:
            self._usual[number] = True, content
        return bool(status), content


class LocalWorkers(Workers):
    def __init__(self) -> None:
        super().__init__()
        self.pipe_channels: list[ThroughPipes] = []
        self._channels: list[Channel] = []
        self._pipes: list[Pipes] = []
        self._processes: list[BaseProcess] = []
        self._bells: list[Bells | None] = []
        self._stuck: set[int] = set()
        self._lent: list[BaseProcess] = []

    def start(self, method: str, configs: list[WorkerConfig], memory: Memory) -> None:
        for config in configs:
            ours, theirs = make_pipes()
            try:
                process, bells = processes.start(method, config, theirs, memory)
            finally:
                theirs.close()
            self._processes.append(process)
            self._bells.append(bells)
            self.envs.append(config.envs)
            self._pipes.append(ours)
            self.pipe_channels.append(through_pipes(ours.replies, ours.commands, config.spins))
            self._channels.append(self.pipe_channels[-1])

    def choose_channels(self, block: mmap.mmap | None, start: int) -> None:
        """Each worker is told where its mailbox is, or nothing if it is to keep to its pipes."""
        super().choose_channels(block, start)
        for number, (pipes, bells) in enumerate(zip(self.pipe_channels, self._bells, strict=True)):
            own_start = start + number * MAILBOX_BYTES
            self.send(number, str(own_start).encode() if block and bells else b"")
            if block and bells:
                self._channels[number] = mailbox = MailboxChannel(pipes, bells, block, own_start, is_caller=True)
                self.rings[number] = mailbox.ring
        self._bells.clear()

    def lend_processes(self) -> list[BaseProcess]:
        """Once a user holds them, they stay usable after `close`, which costs two descriptors each."""
        self._lent = self._lent or list(self._processes)
        return self._lent

    def died(self, number: int) -> NoReturn:
        code = exits.exit_code(self._processes[number], 0.5)
        raise WorkerDiedError(f"{self.name(number)} {'has gone' if code is None else describe_exit(code)}.") from None

    def require_alive(self) -> None:
        """A death closes no mailbox, nor a pipe that native code holds open."""
        for number, process in enumerate(self._processes):
            if process.exitcode is not None:
                self.died(number)

    def send(self, number: int, request: bytes) -> None:
        try:
            self._channels[number].send(request)
        except BrokenPipeError:
            self.died(number)

    def read(self, number: int) -> Reply:
        """The reply that has begun to come through that worker's pipe."""
        try:
            return self._unpickled(number, self.pipe_channels[number].read())
        except EOFError:
            self.died(number)

    def receive(self, number: int, deadline_s: float) -> Reply:
        while True:
            try:
                message = self._channels[number].receive(LOOK_MS if deadline_s == math.inf else look_ms(deadline_s))
            except EOFError:
                self.died(number)
            if message is not None:
                return self._unpickled(number, message) if message else self._usual[number]
            self.require_alive()
            if time.monotonic() >= deadline_s:
                raise DeadlinePassed(number)

    def kill_late(self, numbers: Sequence[int]) -> NoReturn:
        self._stuck = {numbers[0], *(number for number in numbers[1:] if self._channels[number].receive(0) is None)}
        for number in self._stuck:
            self._processes[number].kill()
        raise WorkerTimeoutError(f"{self.name(numbers[0])} did not finish within step_timeout, and was killed.")

    def ask_to_stop(self) -> None:
        while self._channels:
            self._channels.pop().hang_up()
        for pipes in self._pipes:
            pipes.commands.close()
            pipes.replies.close()

    def close(self, deadline_s: float, quietly: bool = False) -> None:
        self.ask_to_stop()
        late = []
        try:
            for number in range(len(self._pipes)):
                if exits.exit_code(self._processes[number], max(0, deadline_s - time.monotonic())) is None:
                    late.append(number)
        finally:
            self._bells, self.rings = [], []
            while self._pipes:
                self._pipes.pop().close()
            while self._processes:
                with suppress(ValueError):
                    exits.end(self._processes.pop(), release=not self._lent)
        for number in () if quietly else set(late) - self._stuck:
            warnings.warn(f"{self.name(number)} did not end within close_timeout, and was killed.", stacklevel=4)
