"""Talks to all the workers at once, with any number of requests on their way."""

import os
import select
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import wait
from queue import SimpleQueue
from typing import Any, cast

from vecbackends.process import system
from vecbackends.sharded.channel import ConnectionChannel, PipeChannel, packet
from vecbackends.sharded.workers import LOOK_S, Reply, WorkerProcesses, look_s

_wait = system.resuming(wait)


class PolledStreams:
    """It never waits to write. A worker that is itself waiting to write would never make room."""

    def __init__(self, workers: WorkerProcesses) -> None:
        self._workers, self._pipes = workers, cast(list[PipeChannel], workers.pipe_channels)
        self._unsent: dict[int, bytearray] = {}
        self._look_s = 0.0
        self._register()

    def _register(self) -> None:
        self._readers = {channel.read_fd: number for number, channel in enumerate(self._pipes)}
        self._writers = {channel.write_fd: number for number, channel in enumerate(self._pipes)}
        self._poller = select.poll()
        for descriptor in self._readers:
            self._poller.register(descriptor, select.POLLIN)
        for number in self._unsent:
            self._poller.register(self._pipes[number].write_fd, select.POLLOUT)

    def renew(self, number: int) -> None:
        """That worker may be a new one."""
        self._unsent.pop(number, None)
        self._register()

    def _write(self, number: int, content: bytes | bytearray) -> int:
        descriptor = self._pipes[number].write_fd
        os.set_blocking(descriptor, False)
        try:
            return os.write(descriptor, content)
        except BlockingIOError:
            return 0
        except BrokenPipeError:  # The worker has died, which reading will show.
            return len(content)
        finally:
            os.set_blocking(descriptor, True)

    def send(self, number: int, request: bytes) -> None:
        whole = packet(request)
        if number in self._unsent:
            self._unsent[number] += whole
        elif (sent := self._write(number, whole)) < len(whole):
            self._unsent[number] = bytearray(whole[sent:])
            self._poller.register(self._pipes[number].write_fd, select.POLLOUT)

    def _send_more(self, number: int) -> None:
        unsent = self._unsent[number]
        del unsent[: self._write(number, unsent)]
        if not unsent:
            del self._unsent[number]
            self._poller.unregister(self._pipes[number].write_fd)

    def receive(self, deadline_s: float) -> Iterator[tuple[int, Reply]]:
        """The replies that have come, by worker. It waits for the first until the deadline, or for a moment."""
        events = self._poller.poll(1000 * look_s(deadline_s))
        while events:
            for descriptor, _ in events:
                if descriptor in self._writers:
                    self._send_more(self._writers[descriptor])
                else:
                    yield (number := self._readers[descriptor]), self._workers.read(number)
            events = self._poller.poll(0)
        if (now_s := time.monotonic()) > self._look_s:
            self._look_s = now_s + LOOK_S
            self._workers.require_alive()


def _write_all(channel: ConnectionChannel, requests: SimpleQueue[bytes | None]) -> None:
    with suppress(OSError):  # The worker has died, which reading will show, or the pipe has been closed.
        while (request := requests.get()) is not None:
            channel.send(request)


def _stop_writing(queues: dict[int, SimpleQueue[bytes | None]]) -> None:
    for requests in queues.values():
        requests.put(None)


class ThreadedStreams:
    """For pipes that can't be polled. A thread for each worker does the waiting to write."""

    def __init__(self, workers: WorkerProcesses) -> None:
        self._workers, self._pipes = workers, cast(list[ConnectionChannel], workers.pipe_channels)
        self._unsent: dict[int, SimpleQueue[bytes | None]] = {}
        weakref.finalize(self, _stop_writing, self._unsent)
        for number in range(len(self._pipes)):
            self.renew(number)

    def renew(self, number: int) -> None:
        """That worker may be a new one."""
        if number in self._unsent:
            self._unsent[number].put(None)
        self._readers: dict[Any, int] = {channel.reader: own for own, channel in enumerate(self._pipes)}
        self._unsent[number] = requests = SimpleQueue[bytes | None]()
        threading.Thread(target=_write_all, args=(self._pipes[number], requests), daemon=True).start()

    def send(self, number: int, request: bytes) -> None:
        self._unsent[number].put(request)

    def receive(self, deadline_s: float) -> Iterator[tuple[int, Reply]]:
        """A death always closes such a pipe."""
        ready = _wait(list(self._readers), look_s(deadline_s))
        while ready:
            for number in map(self._readers.__getitem__, ready):
                yield number, self._workers.read(number)
            ready = _wait(list(self._readers), 0)


def make_streams(workers: WorkerProcesses) -> PolledStreams | ThreadedStreams:
    return PolledStreams(workers) if system.pipes_are_descriptors else ThreadedStreams(workers)
