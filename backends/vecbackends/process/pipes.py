"""Who holds which end of a worker's pipes.

A pipe reports end-of-file only when every copy of its other end is closed. That is how the caller learns
that a worker died, and a worker that the caller did. So each side closes the ends that it doesn't own: the
caller drops a worker's ends once it has started, and every fork of either side drops that side's own ends.
Otherwise a second worker, or a helper that an env forks, would keep a dead process's pipes open.
"""

import weakref
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

from vecbackends.process import system

_PIPE_BYTES = 2**19
_owned: weakref.WeakSet[Connection] = weakref.WeakSet()
forks = 0
"""How many forks deep this process is. It tells a fork from its parent without a system call."""


class Pipes(NamedTuple):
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
        system.keep_from_children(end)
        _owned.add(end)


def _close_inherited() -> None:
    global forks
    forks += 1
    for end in list(_owned):
        end.close()
    _owned.clear()


system.after_fork(_close_inherited)


def make_pipes() -> tuple[Pipes, Pipes]:
    """The caller's, which it owns from now on, and the worker's."""
    (commands_in, commands_out), (replies_in, replies_out), (life_in, life_out) = (Pipe(False) for _ in range(3))
    system.enlarge_pipe(replies_out, _PIPE_BYTES)  # So that a worker can finish while the caller still steps.
    own(commands_out, replies_in, life_out)
    return Pipes(commands_out, replies_in, life_out), Pipes(commands_in, replies_out, life_in)
