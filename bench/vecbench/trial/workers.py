"""Watches the processes that a trial's backend starts through multiprocessing, to say how one died."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess

_CHECK_EVERY_S = 0.5
_started: list[BaseProcess] = []


class WorkerEndedError(Exception):
    """A worker is gone and the backend has not noticed."""


def watch(on_failure: Callable[[BaseException], None]) -> None:
    """Note every worker started from now on, and report one that ends unnoticed.

    Under fork, SubprocVecEnv's workers hold each other's pipes open, so a dead one gives no EOFError.
    multiprocessing forgets a process once it has ended, so its `start` is wrapped to keep each one.
    """
    from vecbench.envs.factory import EnvFactory

    real_start = BaseProcess.start

    def start(process: BaseProcess) -> None:
        real_start(process)
        callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
        if EnvFactory.__call__.__code__ not in callers:  # An env's own helpers may come and go.
            _started.append(process)

    def patrol() -> None:
        # Twice in a row, which gives the backend time to raise the worker's own error.
        sightings = 0
        while sightings < 2:
            time.sleep(_CHECK_EVERY_S)
            sightings = sightings + 1 if _ended() else 0
        on_failure(WorkerEndedError("a worker ended"))

    BaseProcess.start = start  # type: ignore[method-assign,assignment]
    threading.Thread(target=patrol, daemon=True).start()


def stop_watching() -> None:
    _started.clear()


def _ended() -> list[int]:
    codes = []
    for process in list(_started):
        with suppress(ValueError):  # The backend has closed it.
            codes.append(process.exitcode)
    return [code for code in codes if code is not None]


def exit_codes() -> list[int]:
    """Of the workers that have ended. A pipe closes a moment before its process does, so this waits."""
    deadline = time.monotonic() + 2
    while _started and not _ended() and time.monotonic() < deadline:
        time.sleep(0.01)
    return _ended()
