"""How a failure in a worker reaches the caller."""

import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vecbackends.process.pickling import dumps


class WorkerError(RuntimeError):
    """A worker died or timed out. The vector env can only be closed after it."""


class WorkerDiedError(WorkerError, EOFError):
    """It is an `EOFError` too, which is what a dead worker gives under `SubprocVecEnv` and `AsyncVectorEnv`."""


class WorkerTimeoutError(WorkerError, TimeoutError):
    pass


class TooLarge(Exception):
    """A worker has passed `max_memory_mb`. It never leaves the engine."""


@dataclass(frozen=True)
class Failure:
    """Why an env is to be restarted. In a shard's result it stands in place of that env's info."""

    error: Exception
    last_step: tuple[Any, ...] | None = None
    """What `step` returned, if that ended the episode and only the reset after it failed."""


class Setback(Exception):
    """An attempt at a restart has failed. It never leaves the engine, and no signal handler's error is taken for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class DeadlinePassed(BaseException):
    """It never leaves the engine. It is no `Exception`, so that it can't be taken for an env's error."""

    def __init__(self, number: int | None = None) -> None:
        self.number = number
        """The worker that was being waited for, or None for the caller's own envs."""


def note_env_index(error: BaseException, index: int) -> None:
    if (note := f"Raised by env {index}.") not in getattr(error, "__notes__", ()):
        error.add_note(note)


def pack(error: Exception) -> Exception:
    """The error with its traceback as a note, in a form that is sure to unpickle."""
    frames = "".join(traceback.format_exception(error)).rstrip()
    portable: Exception = RuntimeError(f"{type(error).__name__}: {error}")
    portable.__notes__ = list(getattr(error, "__notes__", ()))
    with suppress(Exception):  # Many errors have a constructor that their own pickle doesn't fit.
        portable = pickle.loads(dumps(error, is_reply=True))
    portable.add_note(f"In its worker:\n{frames}")
    return portable
