"""Turns what went wrong into a reason: what happened, in which phase, and what to try."""

import re

from vecbackends.process.exits import describe_exit
from vecbench.measure.remote import RemoteError
from vecbench.model import Status

_MOST_CHARACTERS = 400
# multiprocessing prints a worker's traceback, whose first unindented line is the error.
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n|Process .*\n|Traceback .*\n)+(\S.*)")
_BROKEN_PIPE = ("EOFError", "ConnectionResetError", "BrokenPipeError")


def _worker_error(log: str) -> str | None:
    """The error that the last worker to fail printed, other than the loss of its pipe."""
    start = max((match.start() for match in re.finditer(r"^Process \S+:$", log, re.MULTILINE)), default=-1)
    if start < 0:
        return None
    errors = [line for line in _TRACEBACK.findall(log) if not line.startswith(_BROKEN_PIPE)]
    return errors[-1] if errors else None


def _cause(error: RemoteError) -> str:
    if not error.fault.worker_codes:
        return error.fault.text
    code = max(error.fault.worker_codes, key=lambda code: (code not in (0, 1), code))
    if code in (0, 1) and (raised := _worker_error(error.log)):
        return f"a worker raised {raised}"
    return f"a worker {describe_exit(code)}"


def diagnose(
    error: RemoteError, *, start_method: str | None = None, actions: str = "random", mask_hint: str | None = None
) -> tuple[Status, str]:
    if error.fault.kind == "unsupported":
        return Status.SKIPPED, error.fault.text
    cause = " ".join(_cause(error).split())[:_MOST_CHARACTERS].rstrip(".")
    hint = ""
    if error.fault.kind == "timeout":
        hint = " If it is only slow, raise --timeout."
        if start_method == "fork":
            hint = " A fork copies locks that other threads hold: try --start-method spawn or forkserver."
    elif mask_hint and actions == "random" and error.fault.kind == "crash" and "step" in error.phase:
        hint = f" If it refuses illegal actions, try --actions {mask_hint}."
    return Status.TIMEOUT if error.fault.kind == "timeout" else Status.FAILED, f"in {error.phase}: {cause}.{hint}"
