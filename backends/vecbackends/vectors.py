"""`Vector`s for the two common interfaces, so that an adapter only has to build the real class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array

from vecbackends.protocol import Job, Result, UnsupportedError, WrappableVector


class SB3Vector(WrappableVector):
    """A Stable-Baselines3 `VecEnv`. Pass `seeded` if it was built with the job's seed."""

    step_methods = ("step_async", "step_wait")

    def __init__(self, raw: Any, job: Job, *, seeded: bool = False) -> None:
        super().__init__(raw, job, raw.observation_space, raw.action_space)
        if not seeded:
            raw.seed(job.seed)

    def reset(self) -> Result:
        observations = self.outermost.reset()
        return observations, np.zeros(self.num_envs), np.zeros(self.num_envs, bool), self.raw.reset_infos

    def end_flags(self, result: Result) -> bytes:
        # SubprocVecEnv passes on whatever type the env gave.
        dones = result[2]
        flags: bytes = (dones if dones.itemsize == 1 else dones.astype(bool)).tobytes()
        return flags

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        rows = zip(result[2], self.raw.reset_infos, result[3], strict=True)
        return [after_reset if done else info for done, after_reset, info in rows]

    def call(self, method: str) -> Sequence[Any]:
        return list(self.raw.env_method(method))


def require_sb3_spaces(job: Job) -> None:
    """Raises `UnsupportedError` for observations that no `VecEnv` takes."""
    if job.nested or not job.fixed_shape:
        kind = "nested" if job.fixed_shape else "text or variable-length"
        raise UnsupportedError(
            f"Stable-Baselines3 does not support {kind} observations. "
            "Use gym-sync or gym-async, or wrap the env to give arrays."
        )


class GymnasiumVector(WrappableVector):
    """A Gymnasium `VectorEnv`. Pass `seeded` if it was built with the job's seed."""

    def __init__(self, raw: Any, job: Job, *, resets_next_step: bool, seeded: bool = False) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)
        self.resets_next_step = resets_next_step
        self.reuses_buffers = not job.options.get("copy", True)
        self._seed = None if seeded else job.seed

    def reset(self) -> Result:
        observations, info = self.outermost.reset(seed=self._seed)
        self._seed = None
        nothing = np.zeros(self.num_envs, bool)
        return observations, np.zeros(self.num_envs), nothing, nothing, info

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        return [info_of(result[4], index) for index in range(self.num_envs)]

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        values: Sequence[Any] = result[4][key]
        return values

    def call(self, method: str) -> Sequence[Any]:
        return list(self.raw.call(method))

    def batch(self, actions: Any) -> Any:
        return batch_actions(self.action_space, super().batch(actions))


def batch_actions(space: Space[Any], actions: Any) -> Any:
    """One action for each env, as a Gymnasium vector env takes them."""
    if space.shape is not None:
        return np.asarray(actions)
    empty: Any = create_empty_array(space, len(actions))
    return concatenate(space, list(actions), empty)


def info_of(batched: Mapping[str, Any], index: int) -> dict[str, Any]:
    """One env's share of Gymnasium's batched info, in which `_key` says which envs gave `key`."""
    info = {}
    for key, value in batched.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in batched
        if is_mask or (f"_{key}" in batched and not batched[f"_{key}"][index]):
            continue
        if isinstance(value, dict):
            info[key] = info_of(value, index)
        else:  # An env that is batched by itself may give one value for all.
            is_batch = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            info[key] = value[index] if is_batch else value
    return info


def resets_next_step(job: Job) -> bool:
    """Whether Gymnasium's own vector envs reset on the next step, given the job's `autoreset_mode`."""
    mode = job.options.get("autoreset_mode", "NextStep")
    if mode not in ("NextStep", "SameStep"):
        raise UnsupportedError(f"autoreset_mode {mode!r} can't be measured. Use NextStep or SameStep.")
    return bool(mode == "NextStep")
