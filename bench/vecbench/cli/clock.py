"""When a command's budget began."""

import time

import psutil

from vecbench.errors import InputError
from vecbench.model import limits

_LONGEST_START_S = 10.0
"""A process that is older than this was not started for the command."""


def budget_start_s(budget_s: float) -> float:
    """When this command began, on the monotonic clock. Raises `InputError` for a budget out of range."""
    if not 0 < budget_s <= limits.MAX_TIMEOUT_S:
        raise InputError(f"--budget must be above 0 and at most {limits.MAX_TIMEOUT_S:,} seconds.")
    return command_start_s()


def command_start_s() -> float:
    """When this command began, on the monotonic clock."""
    return time.monotonic() - min(_LONGEST_START_S, time.time() - psutil.Process().create_time())
