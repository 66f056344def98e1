"""What a worker does with the signals that a terminal or a scheduler sends to a whole job."""

import os
import signal
from collections.abc import Callable, Collection

from vecbackends.process import system

_JOB_SIGNALS = [own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")]


def survived() -> list[int]:
    """Those that this process handles or ignores."""
    return [number for number in _JOB_SIGNALS if signal.getsignal(number) is not signal.SIG_DFL]


def follow_the_caller(caller: int, survived_at_start: Collection[int], on_interrupt: Callable[[], None]) -> None:
    """Survive the signals that the caller survives, and die of the others.

    The caller's own handlers must not run here: one that saves a checkpoint would save a fork's stale weights.
    Handlers that do nothing stand in for SIG_IGN, which an env's own processes would inherit.
    """

    def handle(number: int, _: object) -> None:
        if number not in survived_at_start and not system.survives_signal(caller, number):
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def restore() -> None:
        for number in _JOB_SIGNALS:
            if signal.getsignal(number) is handle:
                signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, lambda *_: None)

    def interrupt(*_: object) -> None:
        on_interrupt()

    for number in _JOB_SIGNALS:
        has_native_handler = signal.getsignal(number) is signal.SIG_DFL and system.survives_signal(os.getpid(), number)
        if not has_native_handler:  # As faulthandler's is.
            signal.signal(number, handle)
    system.outlive_ctrl_c(interrupt)
    system.after_fork(restore)
    system.allow_interrupts()
