"""A time limit for code that runs in the caller."""

import signal
import threading
from collections.abc import Callable


class _LateError(BaseException):
    pass


def finishes_within(work: Callable[[], None], limit_s: float) -> bool:
    """Do `work` in this thread, since sqlite and OpenGL handles belong to the one that made them.

    Only an alarm can interrupt it, so there is no limit outside the main thread, or where the alarm is taken.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        work()
        return True

    def ring(*_: object) -> None:
        raise _LateError

    before = signal.signal(signal.SIGALRM, ring)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, limit_s, 0.05)  # Again and again, as each env may hang in turn.
            work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _LateError:
        return False
    finally:
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
    return True
