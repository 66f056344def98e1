"""Under real debugpy, with a client that attaches to the runner and ignores its children, as editors may."""

import json
import socket
import subprocess
import sys
import time

import pytest

from support import BRIEF_FLAGS, environment, nothing_left
from vecbench import load


def request(link, number, command, **arguments):
    body = json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
    link.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def connect(port):
    for _ in range(300):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.1)
    raise AssertionError("debugpy never listened")


@pytest.mark.slow
def test_a_run_under_debugpy_ends_and_is_marked(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    debugger = [sys.executable, "-m", "debugpy", "--listen", f"127.0.0.1:{port}", "--wait-for-client"]
    flags = ["--env", "CartPole-v1", "--backend", "gym-async", "--start-method", "fork,spawn", *BRIEF_FLAGS]
    command = [*debugger, "-m", "vecbench", "run", *flags, "--timeout", "20", "--out", "run"]
    with nothing_left(within_s=20):
        process = subprocess.Popen(command, env=environment())
        try:
            with connect(port) as link:
                request(link, 1, "initialize", adapterID="python")
                request(link, 2, "attach", subProcess=True)
                heard = b""
                while b'"initialized"' not in heard:
                    more = link.recv(65536)
                    assert more
                    heard += more
                request(link, 3, "configurationDone")
                assert process.wait(timeout=150) == 0
        finally:
            process.kill()
            process.wait()
    summary = load(tmp_path / "run").summary
    assert summary.status.tolist() == ["ok", "ok"]
    assert all("under a tracer (debugpy)" in text for text in summary.warnings)
