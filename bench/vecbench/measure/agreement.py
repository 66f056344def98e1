"""Compares the traces of two ways to step the same envs. Each function returns what differs, or None."""

from typing import Any

import numpy as np

from vecbench.trial.trace import Moment, Trace


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True))


def _same_observation(ours: dict[str, Any], theirs: dict[str, Any], tolerance: float) -> bool:
    if ours["digest"] == theirs["digest"]:
        return True
    comparable = tolerance and ours["values"] and theirs["values"] and ours["size"] == theirs["size"]
    return bool(comparable) and _close(ours["values"], theirs["values"], tolerance)


def moment_difference(ours: Moment, theirs: Moment, tolerance: float = 0, *, until_end: bool = False) -> str | None:
    """`until_end` leaves out the observation that follows an episode's end."""
    # Stable-Baselines3 and EnvPool keep rewards in single precision.
    if not _close(ours["reward"], theirs["reward"], max(tolerance, 1e-5)):
        return f"got reward {ours['reward']:g}, not {theirs['reward']:g}"
    if ours["ended"] != theirs["ended"]:
        return f"{'ended' if ours['ended'] else 'did not end'} its episode"
    if (until_end and ours["ended"]) or _same_observation(ours, theirs, tolerance):
        return None
    return "gave another observation"


def step_difference(trace: Trace, reference: Trace, tolerance: float = 0, *, one_episode: bool = False) -> str | None:
    """`one_episode` stops at each env's first end, after which the two sides draw other start states."""
    for index, (ours, theirs) in enumerate(zip(trace, reference, strict=True)):
        for step, (our, their) in enumerate(zip(ours, theirs, strict=False)):
            if difference := moment_difference(our, their, tolerance, until_end=one_episode):
                return f"env {index} at {f'step {step}' if step else 'reset'} {difference}"
            if one_episode and our["ended"]:
                break
    return None


def shape_difference(trace: Trace, reference: Trace, *, fixed_shape: bool) -> str | None:
    """What can be said when the two sides' random draws differ."""
    for index, (ours, theirs) in enumerate(zip(trace, reference, strict=True)):
        if fixed_shape and ours[-1]["size"] != theirs[-1]["size"]:
            return f"env {index} gave observations of {ours[-1]['size']} values, not {theirs[-1]['size']}"
    changes, expected = _changes(trace), _changes(reference)
    # An env that changes seldom, or is seen briefly, may stand still by chance.
    if 0 in changes and min(expected) >= max(4, 0.5 * len(reference[0])):
        return f"env {changes.index(0)} gave constant observations"
    return None


def _changes(trace: Trace) -> list[int]:
    return [len({moment["digest"] for moment in moments[1:]}) - 1 for moments in trace]
