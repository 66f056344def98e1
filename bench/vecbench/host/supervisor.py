"""Makes sure that nothing outlives a host.

Every server has a supervisor for a parent, which runs none of the user's code. The supervisor tells the runner how
the server ended, and kills all descendants when the runner asks for that on the lifeline, or dies.
"""

import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from vecbench.host import kernel, messages
from vecbench.host.systems import host

_EXEC_S, _TRACKER_GRACE_S, _GIVE_UP_S = 0.02, 3.0, 10.0


def run_and_exit(work: Callable[[], object]) -> NoReturn:
    """The whole life of a forked child, which must never return into its parent's code."""
    code = 1
    try:
        work()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def supervise_command(command: Sequence[str], link: Connection, lifeline: Connection) -> None:
    """Run a server that inherits `link`, where it can't be a fork. Returns once no descendant is left."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    host.become_supervisor()
    server = host.start(command, [link.fileno()], detached=False, stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr)
    link.close()

    def report_its_end() -> None:
        with suppress(OSError):
            messages.send(lifeline, {"exit_code": server.wait()})

    try:
        with suppress(OSError):
            messages.send(lifeline, {"supervisor": os.getpid()})
            threading.Thread(target=report_its_end, daemon=True).start()
            lifeline.poll(None)
    finally:
        _kill_all(_descendants_at_either_look)


def _descendants_at_either_look() -> list[int]:
    """An orphan is known by a variable there, and shows none while it is in `exec`."""
    if found := host.descendants(os.getpid()):
        return found
    time.sleep(_EXEC_S)
    return host.descendants(os.getpid())


def supervise(serve: Callable[[], object], link: Connection, lifeline: Connection) -> None:
    """Run `serve`, which uses `link`, in a fork. Returns once no descendant is left."""
    with suppress(PermissionError):
        # Not a new session, which Linux may schedule as a group: a trial and its borrowed workers must be in one.
        os.setpgid(0, 0)
    host.become_supervisor()
    server = os.fork()
    if server == 0:
        lifeline.close()
        os.setpgid(0, 0)
        kernel.die_with_parent()
        run_and_exit(serve)
    link.close()
    try:
        with suppress(OSError):
            messages.send(lifeline, {"supervisor": os.getpid()})
            _watch(server, lifeline)
    finally:
        _kill_all(lambda: host.descendants(os.getpid()) if _reap()[1] else [])


def _watch(server: int, lifeline: Connection) -> None:
    wake, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A scheduler that ends a job signals all its processes. The runner's exit then closes the lifeline.
    signal.signal(signal.SIGTERM, lambda *_: None)
    poller = select.poll()
    for end in (lifeline, wake):
        poller.register(end, select.POLLIN)
    while True:
        if (code := _reap()[0].get(server)) is not None:
            messages.send(lifeline, {"exit_code": code})
        if lifeline.fileno() in dict(poller.poll()):
            return
        wake.recv(4096)


def _reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any is still there."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, False
        if pid == 0:
            return codes, True
        codes[pid] = os.waitstatus_to_exitcode(status)


def _kill_all(find: Callable[[], list[int]]) -> None:
    start = time.monotonic()
    while (pids := find()) and (waited_s := time.monotonic() - start) < _GIVE_UP_S:
        # The tracker ends by itself once the others have, after unlinking what they leaked.
        trackers = {pid for pid in pids if waited_s < _TRACKER_GRACE_S and host.is_resource_tracker(pid)}
        host.kill(set(pids) - trackers)
        host.resume(trackers)
        time.sleep(0.003)
