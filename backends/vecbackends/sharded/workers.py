"""The caller's side of the workers: requests, replies, deaths and deadlines."""

import math
import mmap
import pickle
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from vecbackends.process import system
from vecbackends.process.exits import describe_exit
from vecbackends.sharded.channel import MAILBOX_BYTES, Channel, MailboxChannel, Message, ThroughPipes
from vecbackends.sharded.errors import DeadlinePassed, WorkerDiedError, WorkerError, WorkerTimeoutError
from vecbackends.sharded.placement import cpu_reporter
from vecbackends.sharded.processes import Caller, WorkerProcess
from vecbackends.sharded.worker import USUAL, WorkerConfig

Reply = tuple[bool, Any]
"""Whether a request succeeded, and its result or its error."""
LOOK_S = 0.2
"""How often a waiting caller looks whether a worker has died."""
_INTERRUPT_S = 5.0
"""How long a worker gets to leave a call that has been dropped. Native code may not hear the interrupt."""
_GUARD_HINT = 'Workers import your script, so it must be a file, with its work under `if __name__ == "__main__":`.'


def look_s(deadline_s: float) -> float:
    return min(LOOK_S, max(0, deadline_s - time.monotonic()))


class WorkerSet(ABC):
    """The workers, numbered from 0. On start-up, each builds its envs and sends back their spaces."""

    def __init__(self) -> None:
        self.envs: list[range] = []
        self.step_signals: list[Callable[[], None]] = []
        """Each sends a worker an empty request, which is a step with the actions in the shared buffer.

        The first worker's comes last, since it may take the caller's CPU. On Linux, a report of that CPU comes first.
        """
        self.inboxes: list[tuple[Any, ...]] = []
        """Each worker's number and the parts of its `Inbox`, if all have a mailbox."""
        self.usual: list[Any] = []
        """The result that each worker's empty reply stands for. It is a new list whenever that changes."""

    @abstractmethod
    def start(self, method: str, configs: list[WorkerConfig], memory: system.Memory) -> None: ...

    def choose_channels(self, block: mmap.mmap | None, start: int) -> None:
        """This ends the start-up. From `start` on, the block has room for each worker's mailbox."""
        self.step_signals = [partial(self.send, number, b"") for number in reversed(range(len(self.envs)))]
        self.usual = [None] * len(self.envs)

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
    def close(self, deadline_s: float, *, drops_calls: bool, quietly: bool = False) -> None:
        """Whoever has not left by the deadline is killed. With `drops_calls`, nobody finishes a call first."""

    def name(self, number: int) -> str:
        envs = self.envs[number]
        return f"The worker of env {envs.start}" if len(envs) == 1 else f"The worker of envs {envs[0]} to {envs[-1]}"

    def _unpickled(self, number: int, message: Message) -> Reply:
        if not message:
            return True, self.usual[number]
        try:
            status, content = pickle.loads(message)
        except Exception as error:
            error.add_note(f"{self.name(number)} sent something that can't be unpickled here.")
            return False, error
        if status == USUAL:
            self.usual = [*self.usual[:number], content, *self.usual[number + 1 :]]
        return bool(status), content


class WorkerProcesses(WorkerSet):
    def __init__(self) -> None:
        super().__init__()
        self.pipe_channels: list[ThroughPipes] = []
        self._channels: list[Channel] = []
        self._processes: list[WorkerProcess] = []
        self.lost: dict[int, WorkerError] = {}
        """Why each worker that has died or has been killed is gone."""
        self._lent: list[BaseProcess] = []
        self._are_importing = False

    def start(self, method: str, configs: list[WorkerConfig], memory: system.Memory) -> None:
        caller = Caller.now(method)
        self._are_importing = method != "fork"
        for config in configs:
            self._processes.append(process := WorkerProcess(method, config, memory, caller))
            self.envs.append(config.envs)
            self.pipe_channels.append(process.channel)
            self._channels.append(self.pipe_channels[-1])
        if self._are_importing:
            # Each says that it has started. On Windows, a write to one that died before that would never end.
            for number in range(len(configs)):
                self.receive(number, math.inf)
        for number in range(len(configs)):
            self._send_first_message(number)

    def _send_first_message(self, number: int) -> None:
        if (process := self._processes[number]).first_message:
            self.send(number, process.first_message)
            process.first_message = None

    def choose_channels(self, block: mmap.mmap | None, start: int) -> None:
        self._are_importing = False
        super().choose_channels(block, start)
        for number in range(len(self.envs)):
            self._choose_channel(number, block, start)
        if block and system.is_linux and any(isinstance(own, MailboxChannel) for own in self._channels):
            self.step_signals.insert(0, cpu_reporter(block))

    def _choose_channel(self, number: int, block: mmap.mmap | None, start: int) -> None:
        """The worker is told where its mailbox is, or nothing if it is to keep to its pipes."""
        process, own_start = self._processes[number], start + number * MAILBOX_BYTES
        semaphores, process.semaphores = process.semaphores, None
        self.send(number, str(own_start).encode() if block and semaphores else b"")
        self.step_signals[-1 - number] = partial(self.send, number, b"")
        if block and semaphores:
            block[own_start : own_start + MAILBOX_BYTES] = bytes(MAILBOX_BYTES)  # An earlier worker may have used it.
            mailbox = MailboxChannel(process.channel, semaphores, block, own_start, is_caller=True)
            self._channels[number], self.step_signals[-1 - number] = mailbox, mailbox.signal
        inboxes = [(at, *own.inbox) for at, own in enumerate(self._channels) if isinstance(own, MailboxChannel)]
        self.inboxes = inboxes if len(inboxes) == len(self.envs) else []

    def lend_processes(self) -> list[BaseProcess]:
        """Once a user holds them, they stay usable after `close`, which costs two descriptors each."""
        self._lent = self._lent or [own.process for own in self._processes]
        return self._lent

    def died(self, number: int) -> NoReturn:
        code = self._processes[number].exit_code(0.5)
        error = WorkerDiedError(f"{self.name(number)} {'has gone' if code is None else describe_exit(code)}.")
        if self._are_importing and code in (1, None):
            error.add_note(_GUARD_HINT)
        self.lost.setdefault(number, copy(error))  # The copy gets no traceback, which would keep the shared block.
        raise error from None

    def require_alive(self) -> None:
        """A death closes no mailbox, nor a pipe that native code holds open."""
        for number, process in enumerate(self._processes):
            if number not in self.lost and process.exit_code() is not None:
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
                message = self._channels[number].receive(LOOK_S if deadline_s == math.inf else look_s(deadline_s))
            except EOFError:
                self.died(number)
            if message is not None:
                return self._unpickled(number, message)
            self.require_alive()
            if time.monotonic() >= deadline_s:
                raise DeadlinePassed(number)

    def kill_late(self, numbers: Sequence[int]) -> NoReturn:
        for number in (numbers[0], *(own for own in numbers[1:] if self._channels[own].receive(0) is None)):
            self.kill(number, "did not finish within step_timeout")
        raise copy(self.lost[numbers[0]])

    def kill(self, number: int, offence: str) -> None:
        self._processes[number].kill()
        self.lost.setdefault(number, WorkerTimeoutError(f"{self.name(number)} {offence}, and was killed."))

    def ask_to_stop(self) -> None:
        while self._channels:
            self._channels.pop().hang_up()
        for process in self._processes:
            process.pipes.commands.close()

    def _begins_to_close(self, number: int, deadline_s: float) -> bool:
        channel = self.pipe_channels[number]
        try:
            while self._processes[number].exit_code() is None:
                if channel.reader.poll(look_s(deadline_s)):
                    channel.discard()
                elif time.monotonic() >= deadline_s:
                    return False
        except (EOFError, BrokenPipeError):
            pass
        return True

    def _drop_calls(self, deadline_s: float) -> None:
        for process in self._processes:
            process.interrupt()
        deadline_s = min(deadline_s, time.monotonic() + _INTERRUPT_S)
        for number in range(len(self._processes)):
            if not self._begins_to_close(number, deadline_s):
                self.kill(number, "did not leave its call")

    def close(self, deadline_s: float, *, drops_calls: bool, quietly: bool = False) -> None:
        self.ask_to_stop()
        late = []
        try:
            if drops_calls:
                self._drop_calls(deadline_s)
            for process in self._processes:
                process.pipes.replies.close()  # A worker may be waiting to write to it.
            for number, process in enumerate(self._processes):
                if process.exit_code(deadline_s - time.monotonic()) is None and number not in self.lost:
                    late.append(number)
        finally:
            self.step_signals, self.inboxes = [], []
            while self._processes:
                self._processes.pop().end(release=not self._lent)
        for number in () if quietly else late:
            warnings.warn(f"{self.name(number)} did not end within close_timeout, and was killed.", stacklevel=4)
