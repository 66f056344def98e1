"""Pickled messages, with descriptors attached, over a two-way pipe. Never stdout: envs print."""

import pickle
import socket
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

_PROTOCOL = 5
"""Each side may run another Python, and all that we support read this one."""


class Descriptor(int):
    """A request's first arguments may be these, and the other process gets copies of its own."""


def as_socket(link: Connection) -> socket.socket:
    own = socket.fromfd(link.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    own.setblocking(True)  # After a program's `socket.setdefaulttimeout`, the link itself would stop blocking.
    return own


def send(link: Connection, message: Any, descriptors: Sequence[int] = ()) -> None:
    """Descriptors go only to launchers and profiled trials, which need a system that forks.

    multiprocessing's way to pass them differs between Pythons.
    """
    link.send_bytes(pickle.dumps((message, len(descriptors)), _PROTOCOL))
    if descriptors:
        with as_socket(link) as own:
            socket.send_fds(own, [b"."], descriptors)


def receive(link: Connection) -> tuple[Any, list[int]]:
    """The next message and its descriptors. Raises `EOFError` or `OSError` if the other side has gone."""
    message, count = pickle.loads(link.recv_bytes())
    if not count:
        return message, []
    with as_socket(link) as own:
        return message, socket.recv_fds(own, 1, count)[1]
