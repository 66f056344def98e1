"""Compares the traces of two ways to step the same envs. Each function returns what differs, or None."""

from typing import Any

import numpy as np

from vecbench.trial.trace import Trace


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True))


def _same_observation(ours: dict[str, Any], theirs: dict[str, Any], tolerance: float) -> bool:
    if ours["digest"] == theirs["digest"]:
        return True
    comparable = tolerance and ours["values"] and theirs["values"] and ours["size"] == theirs["size"]
    return bool(comparable) and _close(ours["values"], theirs["values"], tolerance)


def step_difference(trace: Trace, reference: Trace, tolerance: float = 0, *, one_episode: bool = False) -> str | None:
    """`one_episode` stops at each env's first end, after which the two sides draw other start states."""
    for index, (ours, theirs) in enumerate(zip(trace, reference, strict=True)):
        for step, (our, their) in enumerate(zip(ours, theirs, strict=False)):
            place = f"env {index} at step {step}" if step else f"env {index} at reset"
            # Stable-Baselines3 and EnvPool keep rewards in single precision.
            if not _close(our["reward"], their["reward"], max(tolerance, 1e-5)):
                return f"{place} got reward {our['reward']:g}, not {their['reward']:g}"
            if our["ended"] != their["ended"]:
                return f"{place} {'ended' if our['ended'] else 'did not end'} its episode"
            if one_episode and our["ended"]:
                break
            if not _same_observation(our, their, tolerance):
                return f"{place} gave another observation"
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
