"""Errors that are the user's to fix, and the exit codes."""

import difflib
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path


class InputError(ValueError):
    """Bad input, or a folder that can't be used. The command line exits with 2."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space, or nothing."""
    by_lower = {option.lower(): option for option in known}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[matches[0]]!r}?" if matches else ""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    listing = f" Choose from: {', '.join(names)}." if names else " There are none."
    return InputError(f"Unknown {kind} {name!r}.{did_you_mean(name, names)}{listing}")


class StoppedError(KeyboardInterrupt):
    """An interruption after which the run so far is in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"The results so far are in {folder}.")
        self.folder = folder


class Exit(IntEnum):
    FINE = 0
    FAULT = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERRUPTED = 130
