"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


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
