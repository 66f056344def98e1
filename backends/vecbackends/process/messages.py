"""JSON messages, with descriptors attached, over a socket. Never stdout: envs print."""

import json
import socket
import struct
from collections.abc import Sequence
from typing import Any

_HEADER = struct.Struct("!I")


def send(link: socket.socket, message: Any, descriptors: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    packet = _HEADER.pack(len(body)) + body
    sent = socket.send_fds(link, [packet], descriptors) if descriptors else 0
    if sent < len(packet):
        link.sendall(packet[sent:])


def receive(link: socket.socket) -> tuple[Any, list[int]]:
    """The next message and its descriptors. Raises `EOFError` if the other side has gone."""
    start, descriptors, _, _ = socket.recv_fds(link, _HEADER.size, 3)
    (size,) = _HEADER.unpack(start + _read(link, _HEADER.size - len(start)))
    return json.loads(_read(link, size)), descriptors


def _read(link: socket.socket, size: int) -> bytes:
    content = bytearray()
    while len(content) < size:
        if not (part := link.recv(size - len(content))):
            raise EOFError
        content += part
    return bytes(content)
