"""Records what a backend returns, in a form that doesn't depend on how it batches or when it resets."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.protocol import Result, Vector
from vecbench.envs.actions import Chooser, ended
from vecbench.envs.families.family import Family

Moment = dict[str, Any]
"""What one call gave for one env: its reward, its end, and a fingerprint of the observation acted on next."""
Trace = list[list[Moment]]
"""For each env, its start and then its moments."""
Flaw = str
"""What is wrong with a backend's output."""
_MOST_VALUES = 512  # Larger observations are compared by digest alone.


@dataclass
class History:
    """Samples of what a trial has returned."""

    was_reset_again: bool = False
    """Before its first call."""
    marks: dict[int, list[Moment]] = field(default_factory=dict)
    """By the number of calls so far, each env's moment."""


def _leaves(value: Any, space: Any) -> Iterator[np.ndarray]:
    """The arrays in an observation, in the space's types, since some backends cast and others don't."""
    parts: Any = getattr(space, "spaces", None)
    if isinstance(value, Mapping):
        for key in sorted(parts if isinstance(parts, Mapping) else value, key=str):
            yield from _leaves(value[key], parts[key] if isinstance(parts, Mapping) else None)
    elif isinstance(space, gym.spaces.Tuple):
        for item, part in zip(value, parts, strict=False):
            yield from _leaves(item, part)
    elif getattr(space, "shape", None) is not None:
        yield np.asarray(value, space.dtype)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item, None)
    else:
        leaf = np.asarray(value)
        yield np.asarray(repr(value)) if leaf.dtype.hasobject else leaf


def _fingerprint(observation: Any, space: gym.Space[Any]) -> dict[str, Any]:
    leaves = list(_leaves(observation, space))
    digest = hashlib.sha1(usedforsecurity=False)
    for leaf in leaves:
        digest.update(leaf.tobytes())
    size = sum(leaf.size for leaf in leaves)
    small = isinstance(space, gym.spaces.Box) and size <= _MOST_VALUES
    values = leaves[0].ravel().astype(float).tolist() if small else None
    return {"digest": digest.hexdigest(), "size": size, "values": values}


def _fingerprints(vector: Vector, result: Result) -> list[dict[str, Any]]:
    return [_fingerprint(observation, vector.observation_space) for observation in vector.observations(result)]


def moments(vector: Vector, result: Result) -> list[Moment]:
    return _with_outcomes(_fingerprints(vector, result), vector, result)


def _with_outcomes(fingerprints: list[dict[str, Any]], vector: Vector, result: Result) -> list[Moment]:
    rows = zip(fingerprints, result[1], ended(vector, result), strict=True)
    return [seen | {"reward": float(np.asarray(reward, float).sum()), "ended": bool(end)} for seen, reward, end in rows]


def _batch_flaw(vector: Vector, result: Result) -> str | None:
    sizes = {len(vector.observations(result)), len(result[1])} - {vector.num_envs}
    return f"it returned {sizes.pop()} results for {vector.num_envs} envs" if sizes else None


def require_whole_batch(vector: Vector, result: Result) -> None:
    if flaw := _batch_flaw(vector, result):
        raise RuntimeError(f"The backend is wrong: {flaw}.")


def adopt_starts(vector: Vector, first: Result, family: Family, starts: list[Any]) -> Result:
    """Start the plain loop's envs where the native ones did."""
    if any(start is None for start in starts):
        return first
    observations = [np.asarray(start) for start in starts]
    adopted = [family.adopt_start(*pair) for pair in zip(vector.raw.envs, observations, strict=True)]
    return (observations, *first[1:]) if all(adopted) else first


def record(vector: Vector, choose: Chooser, first: Result, steps: int) -> Trace | Flaw:
    trace: Trace = [[] for _ in range(vector.all_envs)]
    resetting = [False] * vector.all_envs
    # Some backends take turns between two or more buffers, so look back further than one call.
    result, recent = first, list[tuple[Result, Any]]()
    while True:
        if flaw := _batch_flaw(vector, result):
            return flaw
        if recent and not vector.reuses_buffers and _fingerprints(vector, recent[0][0]) != recent[0][1]:
            return "it overwrites observations that it returned earlier, and doesn't say so"
        seen = _fingerprints(vector, result)
        recent = [*recent[-3:], (result, seen)]
        latest = _with_outcomes(seen, vector, result)
        for row, index in enumerate(vector.env_ids(result).tolist()):
            if not (own := trace[index]):
                own.append({**seen[row], "reward": 0.0, "ended": False})
            elif resetting[index]:
                own[-1] |= seen[row]
            else:
                own.append(latest[row])
            resetting[index] = latest[row]["ended"] and vector.resets_next_step
        if all(len(own) - waits > steps for own, waits in zip(trace, resetting, strict=True)):
            return [own[: steps + 1] for own in trace]
        result = vector.step(choose(result))
