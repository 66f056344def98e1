"""Starts multiprocessing's forkserver as a fork of the trial, which needs its private parts.

Started the usual way, it is a new interpreter, and each of its workers imports torch again. What that costs is
in results/studies/accuracy.md. On a Python whose private parts differ, it does start the usual way.
"""

import multiprocessing.forkserver
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from vecbench.host.supervisor import run_and_exit


def start_forked_forkserver(links: Sequence[Connection]) -> None:
    """Call it before any env exists. `links` are the trial's own, which the server must not keep open."""
    util: Any = multiprocessing.util
    server: Any = getattr(multiprocessing.forkserver, "_forkserver", None)
    if not (hasattr(server, "_lock") and hasattr(util, "spawnv_passfds")):
        return

    def fork_instead(executable: Any, arguments: Sequence[Any], passfds: Sequence[int]) -> int:
        pid = os.fork()
        if pid == 0:
            for link in links:
                link.close()
            util.spawnv_passfds = spawn
            # The lock is held by the call that this fork never returns to.
            server._lock = threading.Lock()
            run_and_exit(lambda: exec(arguments[list(arguments).index("-c") + 1], {}))
        return pid

    multiprocessing.resource_tracker.ensure_running()
    spawn, util.spawnv_passfds = util.spawnv_passfds, fork_instead
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        util.spawnv_passfds = spawn
