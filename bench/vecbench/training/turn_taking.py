"""The runner's side of a script's turns. `watch/turns.py` is the script's."""

import json
import secrets
import socket
from contextlib import suppress

from vecbench.training.records import Lap, Phase
from vecbench.training.watch.messages import TurnTaking


class Turnstile:
    """It listens on the loopback address, which every sandbox and system can reach, until the script has called."""

    def __init__(self, envs: frozenset[int] = frozenset(), is_in_a_child: bool = False) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.order = TurnTaking(self._listener.getsockname(), secrets.token_hex(16).encode(), envs, is_in_a_child)
        self._link: socket.socket | None = None
        self._received, self._is_known = b"", False
        self.has_hung_up = False

    def open(self, last_tick: int | None, seconds: float) -> None:
        """The first turn needs no call."""
        if self._link and self._is_known:
            with suppress(OSError):  # The script has ended.
                self._link.sendall(f"{json.dumps([last_tick, seconds])}\n".encode())

    def _receive(self, wait_s: float) -> None:
        if self._link is None:
            self._listener.settimeout(wait_s)
            self._link, _ = self._listener.accept()
        self._link.settimeout(wait_s)
        try:
            more = self._link.recv(4096)
        except ConnectionError:
            more = b""
        self._received += more
        if self._is_known:
            self.has_hung_up = not more
        elif self._received.startswith(self.order.token):
            self._received, self._is_known = self._received.removeprefix(self.order.token), True
            self._listener.close()
        elif not (more and self.order.token.startswith(self._received)):  # It is another program.
            self._link.close()
            self._link, self._received = None, b""

    def lap(self, wait_s: float) -> Lap | None:
        """None unless the turn ends within about that time. It counts calls as steps."""
        with suppress(TimeoutError):
            while not (self._is_known and self._received.endswith(b"\n")):
                if self.has_hung_up:
                    return None
                self._receive(wait_s)
            (calls, updates, *times_s), self._received = json.loads(self._received), b""
            return Lap(calls, updates, dict(zip((Phase.ENV, Phase.COLLECTING, Phase.LEARNING), times_s, strict=True)))
        return None

    def close(self) -> None:
        """A script that waits for its turn then runs on."""
        self._listener.close()
        if self._link:
            self._link.close()
