"""What each stock class does with an observation that lacks its space's shape or type.

Each function gets such a value, the row of the buffer that is meant for it, and a name for it in errors. It stores
the value, or raises, or returns False to have it sent as it is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Store = Callable[[Any, np.ndarray, str], bool]


def _wrong_shape(given: np.ndarray, row: np.ndarray, name: str) -> ValueError:
    return ValueError(f"{name} has the shape {given.shape}, but its space has the shape {row.shape}.")


def _wrong_type(value: Any, row: np.ndarray, name: str) -> str:
    found = "is None" if value is None else f"holds {np.asarray(value).dtype} values"
    return f"{name} {found}, which its space of {row.dtype} can't hold."


def cast(value: Any, row: np.ndarray, name: str) -> bool:
    """As `AsyncVectorEnv` does with shared memory."""
    try:
        given = np.asarray(value, row.dtype)
    except TypeError:
        raise TypeError(_wrong_type(value, row, name)) from None
    if given.size not in (1, row.size):
        raise _wrong_shape(given, row, name)
    row.reshape(-1)[:] = given.reshape(-1)
    return True


def cast_within_kind(value: Any, row: np.ndarray, name: str) -> bool:
    """As `AsyncVectorEnv` does without shared memory."""
    given = np.asarray(value)
    if given.shape != row.shape:
        raise _wrong_shape(given, row, name)
    if not np.can_cast(given.dtype, row.dtype, "same_kind"):
        raise TypeError(_wrong_type(value, row, name))
    row[...] = given
    return True


def leave_uncast(value: Any, row: np.ndarray, name: str) -> bool:
    """As `SubprocVecEnv` does. What a learner's buffers could not hold, or would round, is an error here."""
    given = np.asarray(value)
    if value is not None and given.size != row.size:
        raise _wrong_shape(given, row, name)
    has_fractions = given.dtype.kind == "f" and row.dtype.kind != "f" and (given != np.trunc(given)).any()
    if given.dtype.kind not in "biuf" or has_fractions:
        raise ValueError(_wrong_type(value, row, name))
    return False
