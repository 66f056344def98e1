"""Reads what the harness needs to know from a built env."""

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.wrapping import wrappers_of
from vecbench.envs.families.family import Env

_CONTAINERS = (gym.spaces.Dict, gym.spaces.Tuple)
_EPISODE_RECORDERS = ("Monitor", "RecordEpisodeStatistics")
# Wrappers that repeat an action, with the attribute that says how often.
_SKIPPING_WRAPPERS = {"AtariPreprocessing": "frame_skip", "MaxAndSkipEnv": "_skip", "MaxAndSkipObservation": "_skip"}


def _parts(space: Any) -> list[Any]:
    if not isinstance(space, _CONTAINERS):
        return []
    return list(space.spaces.values() if isinstance(space, gym.spaces.Dict) else space.spaces)


def _leaves(space: Any) -> Iterator[Any]:
    if not isinstance(space, _CONTAINERS):
        yield space
    for part in _parts(space):
        yield from _leaves(part)


def frame_skip(env: Any) -> int:
    """Simulator frames in one step: the env's own skip, times that of the wrappers known to add one."""
    skips = [getattr(env.unwrapped, "frame_skip", None) or getattr(env.unwrapped, "_frameskip", None)]
    skips += [vars(layer).get(_SKIPPING_WRAPPERS.get(type(layer).__name__, "")) for layer in wrappers_of(env)]
    return math.prod(int(skip) for skip in skips if isinstance(skip, int | np.integer) and skip > 0)


def _sb3_policy(env: Env) -> str | None:
    """The Stable-Baselines3 policy that takes this env's spaces, if one does."""
    space, actions = env.observation_space, env.action_space
    if actions.shape is None or (isinstance(actions, gym.spaces.Box) and not actions.is_bounded()):
        return None
    if any(getattr(part, "start", np.zeros(1)).any() for part in (actions, *_leaves(space))):
        return None
    if isinstance(space, _CONTAINERS):
        return "MultiInputPolicy" if isinstance(space, gym.spaces.Dict) else None
    shape = space.shape or ()
    is_image = isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(shape) == 3
    return "CnnPolicy" if is_image and sorted(shape)[1] >= 36 and np.all(space.high == 255) else "MlpPolicy"  # type: ignore[attr-defined]


def describe(env: Env) -> dict[str, Any]:
    leaves = list(_leaves(env.observation_space))
    arrays = [leaf for leaf in leaves if leaf.shape is not None and leaf.dtype is not None]
    return {
        "frame_skip": frame_skip(env),
        "fixed_shape": len(arrays) == len(leaves),
        "nested": any(isinstance(part, _CONTAINERS) for part in _parts(env.observation_space)),
        "obs_bytes": sum(int(np.prod(leaf.shape)) * np.dtype(leaf.dtype).itemsize for leaf in arrays),
        "sb3_policy": _sb3_policy(env),
        "records_episodes": any(type(layer).__name__ in _EPISODE_RECORDERS for layer in wrappers_of(env)),
    }


def mask_hint(env: Env, info: Mapping[Any, Any]) -> str | None:
    """The value for --actions that would use the mask that this env seems to offer."""
    space = env.action_space
    if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return None
    size = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec.sum()
    for key, value in info.items():
        named_so = isinstance(key, str) and ("mask" in key.lower() or "legal" in key.lower())
        # A list of the legal actions has that length too while all are legal, but it is no mask.
        if (
            named_so
            and isinstance(value, np.ndarray | list)
            and np.size(value) == size
            and np.isin(value, (0, 1)).all()
        ):
            return f"mask:{key}"
    for name in dir(env.unwrapped):
        looks_right = not name.startswith("_") and "mask" in name and "action" in name
        if looks_right and callable(getattr(type(env.unwrapped), name, None)):
            return f"mask-method:{name}"
    return "mask-method:action_masks" if env.has_wrapper_attr("action_masks") else None


def layers(env: Env) -> list[tuple[str, tuple[tuple[str, str], ...], str]]:
    """Each wrapper, outermost first, and then the env: its class, where its `step` and `reset` are, and its module."""
    found = []
    for layer in (*wrappers_of(env), env.unwrapped):
        codes = [getattr(inspect.unwrap(getattr(layer, name)), "__code__", None) for name in ("step", "reset")]
        places = tuple((code.co_filename, code.co_qualname) for code in codes if code)
        found.append((type(layer).__name__, places, type(layer).__module__))
    return found


def entry_points(env: Env) -> list[tuple[str, str]]:
    """By these a profile tells the env from the backend."""
    return sorted({place for _, code, _ in layers(env) for place in code})
