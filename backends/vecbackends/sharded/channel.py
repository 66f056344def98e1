"""Messages over a pair of pipes. A side never has more than one on its way."""

import os
import select
import struct
from time import perf_counter

SPIN_S = 0.001
"""Waking a sleeping process costs tens of microseconds or more, which is a whole step of a cheap env."""
_SELFISH_S, _SPIN_TRIES = 50e-6, 8
_RECURS_S, _MOST_REST_S = 0.01, 0.25
_HEADER = struct.Struct("Q")
_EMPTY = _HEADER.pack(0)
_FIRST_READ = 2**12


class Channel:
    """It borrows its descriptors. `EOFError` and `BrokenPipeError` mean that the other side has gone."""

    def __init__(self, read_fd: int, write_fd: int, spins: bool) -> None:
        self._read_fd, self._write_fd = read_fd, write_fd
        self._spins, self._tries_left = spins, _SPIN_TRIES
        self._spin_again_s, self._rest_s = 0.0, SPIN_S
        poller = select.poll()
        poller.register(read_fd, select.POLLIN)
        self._poll = poller.poll

    def send(self, payload: bytes) -> None:
        packet = _HEADER.pack(len(payload)) + payload if payload else _EMPTY
        sent = os.write(self._write_fd, packet)
        while sent < len(packet):
            sent += os.write(self._write_fd, memoryview(packet)[sent:])

    def wait(self, timeout_ms: float | None = None) -> bool:
        """Whether there is something to receive. It spins first, unless that has been in vain several times."""
        poll = self._poll
        if not self._spins or (now_s := perf_counter()) < self._spin_again_s:
            return bool(poll(timeout_ms))
        until_s, polite_s = now_s + SPIN_S, now_s + _SELFISH_S
        while self._tries_left and now_s < until_s:
            if poll(0):
                self._tries_left = _SPIN_TRIES
                return True
            if (now_s := perf_counter()) > polite_s:
                os.sched_yield()  # Anything else that wants this core gets it.
                if perf_counter() - now_s > SPIN_S / 2:
                    self._back_off(now_s)
                    break
        ready = bool(poll(timeout_ms))
        self._tries_left = _SPIN_TRIES if perf_counter() < until_s else max(0, self._tries_left - 1)
        return ready

    def _back_off(self, now_s: float) -> None:
        """Something did want it. A sleeper gets its core back much sooner, so sleep, for longer if this recurs."""
        recurs = now_s < self._spin_again_s + _RECURS_S
        self._rest_s = min(2 * self._rest_s, _MOST_REST_S) if recurs else SPIN_S
        self._spin_again_s = perf_counter() + self._rest_s

    def receive(self) -> bytes | bytearray:
        start = os.read(self._read_fd, _FIRST_READ)
        if start == _EMPTY:
            return b""
        if len(start) < _HEADER.size:  # A pipe doesn't split so small a part of a write.
            raise EOFError
        size, have = _HEADER.unpack_from(start)[0], len(start) - _HEADER.size
        if have == size:
            return start[_HEADER.size :]
        payload = bytearray(size)
        payload[:have] = start[_HEADER.size :]
        while have < size:
            if not (more := os.readv(self._read_fd, [memoryview(payload)[have:]])):
                raise EOFError
            have += more
        return payload
