"""Who holds which end of a worker's pipes.

A pipe reports end-of-file only when every copy of its other end is closed. That is how the caller learns
that a worker died, and a worker that the caller did. So each side closes the ends that it doesn't own: the
caller drops a worker's ends once it has started, and every fork of either side drops that side's own ends.
Otherwise a second worker, or a helper that an env forks, would keep a dead process's pipes open.
"""

import fcntl
import os
import signal
import threading
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

_PIPE_BYTES = 2**19
_owned: weakref.WeakSet[Connection] = weakref.WeakSet()
forks = 0
"""How many forks deep this process is. It tells a fork from its parent without a system call."""


class Ends(NamedTuple):
    commands: Connection
    replies: Connection
    lifeline: Connection
    """Nothing is ever sent on it."""

    def close(self) -> None:
        for end in self:
            end.close()


def own(*ends: Connection) -> None:
    """Keep these ends out of every process that this one forks or runs."""
    for end in ends:
        os.set_inheritable(end.fileno(), False)
        _owned.add(end)


def _close_inherited() -> None:
    global forks
    forks += 1
    for end in list(_owned):
        end.close()
    _owned.clear()


os.register_at_fork(after_in_child=_close_inherited)


def make_ends() -> tuple[Ends, Ends]:
    """The caller's, which it owns from now on, and the worker's."""
    (commands_in, commands_out), (replies_in, replies_out), (life_in, life_out) = (Pipe(False) for _ in range(3))
    with suppress(OSError, AttributeError):  # A larger pipe lets a worker finish while the caller still steps.
        fcntl.fcntl(replies_out.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    own(commands_out, replies_in, life_out)
    return Ends(commands_out, replies_in, life_out), Ends(commands_in, replies_out, life_in)


def die_with(lifeline: Connection) -> None:
    """End this process when the other end closes, whatever it is doing."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    if not hasattr(fcntl, "F_SETSIG"):
        threading.Thread(target=watch, daemon=True).start()
        return
    # The kernel does the killing, so it works in a step that holds the GIL, where a thread could not.
    descriptor = lifeline.fileno()
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
    if lifeline.poll(0):
        os._exit(1)
