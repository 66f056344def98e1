"""Turns what went wrong into a reason: what happened, in which phase, and what to try."""

from vecbench.measure.remote import RemoteError
from vecbench.model import Status

_MOST_CHARACTERS = 400


def diagnose(
    error: RemoteError, *, start_method: str | None = None, actions: str = "random", mask_hint: str | None = None
) -> tuple[Status, str]:
    if error.fault.kind == "unsupported":
        return Status.SKIPPED, error.fault.text
    cause = " ".join(error.fault.text.split())[:_MOST_CHARACTERS].rstrip(".")
    hint = ""
    if error.fault.kind == "timeout":
        hint = " If it is only slow, raise --timeout."
        if start_method == "fork":
            hint = " A fork copies locks that other threads hold: try --start-method spawn or forkserver."
    elif mask_hint and actions == "random" and error.fault.kind == "crash" and "step" in error.phase:
        hint = f" If it refuses illegal actions, try --actions {mask_hint}."
    return Status.TIMEOUT if error.fault.kind == "timeout" else Status.FAILED, f"in {error.phase}: {cause}.{hint}"
