"""Watches the processes that a trial's backend starts through multiprocessing, to say how one died."""

import multiprocessing.util
import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from vecbackends.process.exits import describe_exit

_CHECK_EVERY_S = 0.5
_started: list[BaseProcess] = []


class WorkerEndedError(Exception):
    """A worker is gone and the backend has not noticed."""


def _errors_folder() -> Path:
    folder = Path(multiprocessing.util.get_temp_dir(), f"errors-of-the-workers-of-{os.getpid()}")
    folder.mkdir(exist_ok=True)
    return folder


def _run(process: BaseProcess, errors_folder: Path) -> None:
    """In the worker. The loss of its pipe is no cause. Workers often fail together, so each has a file of its own."""
    try:
        type(process).run(process)
    except Exception as error:
        if not isinstance(error, EOFError | ConnectionError):
            error_file = errors_folder / str(os.getpid())
            error_file.write_text(f"{type(error).__name__}: {error}", encoding="utf-8", errors="replace")
        raise


def watch(on_failure: Callable[[BaseException], None]) -> None:
    """Note every worker started from now on, and report one that ends unnoticed.

    Under fork, SubprocVecEnv's workers hold each other's pipes open, so a dead one gives no EOFError.
    multiprocessing forgets a process once it has ended, so its `start` is wrapped to keep each one.
    """
    from vecbench.envs.factory import EnvFactory

    real_start = BaseProcess.start

    def start(process: BaseProcess) -> None:
        callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
        if EnvFactory.__call__.__code__ in callers:  # An env's own helpers may come and go.
            real_start(process)
        else:
            vars(process)["run"] = partial(_run, process, _errors_folder())
            real_start(process)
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


def cause_of_death() -> str | None:
    """If a worker has ended. A pipe closes a moment before its process does, so this waits."""
    deadline = time.monotonic() + 2
    while _started and not _ended() and time.monotonic() < deadline:
        time.sleep(0.01)
    code = max(_ended(), key=lambda code: (code not in (0, 1), code), default=None)
    if code in (0, 1):
        for path in _errors_folder().iterdir():
            if error := path.read_text(encoding="utf-8", errors="replace"):  # Or its worker is still writing it.
                return f"a worker raised {error}"
    return None if code is None else f"a worker {describe_exit(code)}"
