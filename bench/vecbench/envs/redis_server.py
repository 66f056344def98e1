"""A private Redis server for one trial. It is the trial's descendant, so it ends when the trial does."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from vecbackends.protocol import UnsupportedError

VARIABLE = "VECBENCH_REDIS_SOCKET"
_START_S = 20


def start(scratch: str) -> subprocess.Popen[bytes]:
    """Start it on a socket in `scratch`, with no port and nothing on disk, and name that in `VARIABLE`."""
    if not hasattr(socket, "AF_UNIX"):
        raise UnsupportedError("the cache needs a Unix socket, which this system lacks.")
    program = shutil.which("redis-server")
    if program is None:
        raise UnsupportedError(
            "the cache needs redis-server. Run: sudo apt install redis-server, or conda install redis-server"
        )
    if find_spec("redis") is None:
        raise UnsupportedError("not installed: redis. Run: pip install redis")
    folder = tempfile.mkdtemp(prefix="", dir=scratch)
    path = str(Path(folder, "redis"))
    settings = ["--port", "0", "--unixsocket", path, "--dir", folder, "--save", "", "--loglevel", "warning"]
    server = subprocess.Popen([program, *settings], stdin=subprocess.DEVNULL)
    deadline_s = time.monotonic() + _START_S
    while server.poll() is None and time.monotonic() < deadline_s:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(path) == 0:
                os.environ[VARIABLE] = path
                return server
        time.sleep(0.005)
    server.kill()
    raise RuntimeError("redis-server did not start.")
