"""The link between the runner and a host."""

import os
import socket
import struct
from multiprocessing import Pipe

import pytest

from vecbench.host import messages
from vecbench.measure import remote
from vecbench.measure.remote import Remote, RemoteError
from vecbench.trial.server import Server

pytestmark = pytest.mark.linux


@pytest.mark.parametrize(
    ("request_text", "sent"),
    [("", struct.pack("!i", 100) + b"[{"), ("x" * 2**22, b"")],
    ids=["half of a reply", "a long request that it never reads"],
)
def test_a_stalled_message_ends_in_a_timeout(monkeypatch, request_text, sent):
    monkeypatch.setattr(remote, "_END_S", 1)
    far_ends = []
    with Remote(lambda link, lifeline, _: far_ends.extend(map(os.dup, (link, lifeline))), lambda: None) as server:
        os.write(far_ends[0], sent)
        with pytest.raises(RemoteError, match="no answer within"):
            server.ask(Server.preload, "import", 0.1, request_text)
        for end in far_ends:
            os.close(end)


def test_a_link_still_blocks_in_a_program_that_has_set_a_default_timeout():
    near, far = Pipe()
    socket.setdefaulttimeout(5)
    try:
        messages.send(near, "hello", [0])
        message, (descriptor,) = messages.receive(far)
    finally:
        socket.setdefaulttimeout(None)
    os.close(descriptor)
    assert (message, os.get_blocking(near.fileno()), os.get_blocking(far.fileno())) == ("hello", True, True)
