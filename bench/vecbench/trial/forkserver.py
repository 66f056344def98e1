"""Gives a trial a forkserver that has done the importing, which needs multiprocessing's private parts.

Started the usual way, it is a new interpreter, and each of its workers imports torch again. What that costs is
in results/studies/accuracy.md. On a Python whose private parts differ, it does start the usual way.

A fork of the trial itself is the quickest. But its workers have their code at the caller's addresses, which a user's
don't, and so hand a CPU to each other faster. So a trial that is timed borrows a fork of another interpreter.
"""

import multiprocessing.forkserver
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from vecbench.host.supervisor import run_and_exit

_CONTACT = ("_forkserver_address", "_forkserver_authkey")
"""What a client needs. The second is from Python 3.14 on."""


class Loan(NamedTuple):
    contact: dict[str, Any]
    variables: dict[str, str]
    """The lender's, which name the services that it has started for the env."""


def _server() -> Any:
    server = getattr(multiprocessing.forkserver, "_forkserver", None)
    is_known = all(hasattr(server, name) for name in ("_lock", "_forkserver_alive_fd", _CONTACT[0]))
    return server if is_known and hasattr(multiprocessing.util, "spawnv_passfds") else None


def start_forked_forkserver(links: Sequence[Connection]) -> None:
    """Call it before any env exists. `links` are the trial's own, which the server must not keep open."""
    util: Any = multiprocessing.util
    if (server := _server()) is None:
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


def lend() -> Loan | None:
    """The forkserver that this process has started."""
    if (server := _server()) is None:
        return None
    return Loan({name: getattr(server, name) for name in _CONTACT if hasattr(server, name)}, dict(os.environ))


def borrow(loan: Loan) -> None:
    server, module = _server(), multiprocessing.forkserver
    os.environ.update(loan.variables)
    # Each worker is given the descriptor that keeps the server alive. The lender's does that here.
    vars(server).update(loan.contact, _forkserver_alive_fd=os.open(os.devnull, os.O_WRONLY))
    server.ensure_running = vars(module)["ensure_running"] = multiprocessing.resource_tracker.ensure_running
