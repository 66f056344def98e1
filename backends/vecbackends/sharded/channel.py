"""Messages between the caller and one worker. `EOFError` and `BrokenPipeError` mean that the other side has gone."""

import mmap
import os
import select
import struct
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.context import BaseContext
from typing import Any, NamedTuple

from vecbackends.process import system
from vecbackends.sharded.placement import Placement
from vecbackends.sharded.spinning import Sleep, Spinner

Message = bytes | bytearray
Semaphores = tuple[Any, Any]
"""Those that announce a request and a reply."""
_HEADER = struct.Struct("Q")
_BOX_BYTES = 2**14
MAILBOX_BYTES = 2 * _BOX_BYTES
"""The shared memory that a `MailboxChannel` needs: a box for each direction."""
_HEAD_BYTES = 16
_ROOM = _BOX_BYTES - _HEAD_BYTES
_IN_THE_PIPE = -1


def packet(message: bytes) -> bytes:
    return _HEADER.pack(len(message)) + message


def _waiting(has_come: Callable[[], object], sleep: Sleep, spins: bool) -> Sleep:
    return system.resuming(Spinner(has_come, sleep).wait if spins else sleep)


class PipeChannel:
    """Any number of messages may be on their way."""

    def __init__(self, reader: Connection, writer: Connection, spins: bool) -> None:
        self.reader = reader
        self.writer = writer
        self.read_fd = reader.fileno()
        self.write_fd = writer.fileno()
        self.spins = spins
        poller = select.poll()
        poller.register(self.read_fd, select.POLLIN)
        self._wait = _waiting(partial(poller.poll, 0), lambda wait_s: poller.poll(wait_s and 1000 * wait_s), spins)

    def send(self, message: bytes) -> None:
        whole = packet(message)
        sent = os.write(self.write_fd, whole)
        while sent < len(whole):
            sent += os.write(self.write_fd, memoryview(whole)[sent:])

    def _read(self, size: int) -> Message:
        start = os.read(self.read_fd, size)
        if (have := len(start)) == size:
            return start
        content = bytearray(size)
        content[:have] = start
        while have < size:
            if not (more := os.readv(self.read_fd, [memoryview(content)[have:]])):
                raise EOFError
            have += more
        return content

    def read(self) -> Message:
        """The next message, however long that takes."""
        (size,) = _HEADER.unpack(self._read(_HEADER.size))
        return self._read(size) if size else b""

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """The next message, or None if the wait ends without one."""
        return self.read() if self._wait(timeout_s) else None

    def discard(self) -> None:
        """Drop some of what has come, which may be the rest of a message."""
        if not os.read(self.read_fd, _BOX_BYTES):
            raise EOFError

    def has_hung_up(self) -> bool:
        poller = select.poll()
        poller.register(self.read_fd, select.POLLIN)
        return any(events & select.POLLHUP for _, events in poller.poll(0))

    def hang_up(self) -> None:
        """Closing the pipes says it all."""


class ConnectionChannel:
    """A `PipeChannel` for pipes that are not descriptors. Each message gets a first byte, so that none is empty."""

    def __init__(self, reader: Connection, writer: Connection, spins: bool) -> None:
        self.reader, self.writer, self.spins = reader, writer, spins
        self._wait = _waiting(reader.poll, reader.poll, spins)

    def send(self, message: bytes) -> None:
        self.writer.send_bytes(b"." + message)

    def read(self) -> Message:
        try:
            return self.reader.recv_bytes()[1:]
        except BrokenPipeError:
            raise EOFError from None

    def receive(self, timeout_s: float | None = None) -> Message | None:
        try:
            return self.read() if self._wait(timeout_s) else None
        except BrokenPipeError:
            raise EOFError from None

    def discard(self) -> None:
        self.read()

    def has_hung_up(self) -> bool:
        """Such a pipe tells only those who read it."""
        return False

    def hang_up(self) -> None:
        """Closing the pipes says it all."""


ThroughPipes = PipeChannel | ConnectionChannel


def through_pipes(reader: Connection, writer: Connection, spins: bool) -> ThroughPipes:
    return (PipeChannel if system.pipes_are_descriptors else ConnectionChannel)(reader, writer, spins)


def make_semaphores(context: BaseContext) -> Semaphores | None:
    """None on a machine whose semaphores are slow, or that has none, as where /dev/shm is missing."""
    if not system.has_timed_semaphores:
        return None
    try:
        return context.Semaphore(0), context.Semaphore(0)
    except (OSError, ImportError):
        return None


def _box(memory: mmap.mmap, start: int) -> tuple[memoryview, memoryview]:
    """Its head, which has the message's size and whether the sender has hung up, and its content."""
    whole = memoryview(memory)[start : start + _BOX_BYTES]
    return whole[:_HEAD_BYTES].cast("q"), whole[_HEAD_BYTES:]


class Inbox(NamedTuple):
    """The parts of `MailboxChannel.receive`, for loops that mostly get empty messages and can't afford a call."""

    poll: Callable[[], object]
    wait: Sleep
    header: memoryview
    """The message's size, and whether the sender has hung up."""
    put_back: Callable[[], None]
    """Leaves the message that `poll` or `wait` has found to `receive`."""


class MailboxChannel:
    """One message at a time in each direction, through shared memory.

    A message that doesn't fit goes through `pipes`. `signal` alone sends an empty one. A worker that polls, or
    `takes_turns` on a CPU with the caller, has a `Placement`.
    """

    def __init__(
        self,
        pipes: ThroughPipes,
        semaphores: Semaphores,
        memory: mmap.mmap,
        start: int,
        *,
        is_caller: bool,
        takes_turns: bool = False,
    ) -> None:
        ours, theirs = (0, 1) if is_caller else (1, 0)
        self._out_head, self._out = _box(memory, start + ours * _BOX_BYTES)
        self._in_head, self._in = _box(memory, start + theirs * _BOX_BYTES)
        # These methods don't refer to their semaphores, whose names can so be removed as soon as both sides have them.
        self.signal = semaphores[ours].release
        acquire = semaphores[theirs].acquire
        self._pipes = pipes
        look = partial(acquire, False)
        sleep: Sleep = partial(acquire, True)
        if system.is_linux and not is_caller and (pipes.spins or takes_turns):
            sleep = Placement(sleep, memory, take_turns=takes_turns).sleep
        self._wait = _waiting(look, sleep, pipes.spins)
        self.inbox = Inbox(system.resuming(look), self._wait, self._in_head, semaphores[theirs].release)

    def send(self, message: bytes) -> None:
        if (size := len(message)) > _ROOM:
            self._out_head[0] = _IN_THE_PIPE
            self.signal()
            self._pipes.send(message)
            return
        if size:
            self._out[:size], self._out_head[0] = message, size
        self.signal()

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """The next message, or None if the wait ends without one."""
        if not self._wait(timeout_s):
            return None
        if self._in_head[1]:
            raise EOFError
        if not (size := self._in_head[0]):
            return b""
        self._in_head[0] = 0
        return self._pipes.read() if size == _IN_THE_PIPE else self._in[:size].tobytes()

    def hang_up(self) -> None:
        self._out_head[1] = True
        self.signal()


Channel = ThroughPipes | MailboxChannel
