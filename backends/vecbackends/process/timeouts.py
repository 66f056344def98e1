"""A time limit for code that runs in the caller."""

import math
import threading
from collections.abc import Callable

from vecbackends.process import system


class _LateError(BaseException):
    pass


def finishes_within(work: Callable[[], None], limit_s: float) -> bool:
    """Do `work` in this thread, since sqlite and OpenGL handles belong to the one that made them.

    Only an alarm can interrupt it, so there is no limit outside the main thread, or where the alarm is taken.
    """
    if limit_s == math.inf or threading.current_thread() is not threading.main_thread():
        work()
        return True

    def ring() -> None:
        raise _LateError

    try:
        with system.alarm(limit_s, ring):  # It rings again and again, as each env may hang in turn.
            work()
    except _LateError:
        return False
    return True
