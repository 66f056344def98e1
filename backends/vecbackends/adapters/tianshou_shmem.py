"""Tianshou's `ShmemVectorEnv`, stepped as its collector steps it: envs that have ended are reset by a second call."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.process.children import default_start_method
from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers


class TianshouVector(Vector):
    def __init__(self, raw: Any, job: Job) -> None:
        super().__init__(raw, job, *(raw.get_env_attr(name, 0)[0] for name in ("observation_space", "action_space")))
        self.step = self._step
        self._seed: int | None = job.seed

    def _step(self, actions: Any) -> Result:
        observations, rewards, terminated, truncated, infos = self.raw.step(actions)
        ended = np.logical_or(terminated, truncated)
        if ended.any():
            ids = ended.nonzero()[0]
            observations[ids], infos[ids] = self.raw.reset(ids)
        return observations, rewards, ended, infos

    def reset(self) -> Result:
        if self._seed is None:
            observations, infos = self.raw.reset()
        else:  # One call would give them all the same seed.
            starts = [self.raw.reset(index, seed=self._seed + index) for index in range(self.num_envs)]
            observations, infos = map(np.concatenate, zip(*starts, strict=True))
        self._seed = None
        return observations, np.zeros(self.num_envs), np.zeros(self.num_envs, bool), infos

    def end_flags(self, result: Result) -> bytes:
        flags: bytes = result[2].tobytes()
        return flags

    def observations(self, result: Result) -> Sequence[Any]:
        return list(result[0])

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        return list(result[3])


def build(job: Job) -> Vector:
    from tianshou.env import ShmemVectorEnv

    if not job.fixed_shape:
        raise UnsupportedError("shared memory can't carry text or variable-length observations. Use gym-async.")
    with default_start_method(job.start_method):
        vector = TianshouVector(ShmemVectorEnv(job.env_fns), job)
    if isinstance(vector.observation_space, gym.spaces.Tuple):
        vector.close()
        raise UnsupportedError("Tianshou does not support Tuple observations. Wrap the env to give an array or a Dict.")
    return vector


BACKEND = Backend(
    summary="Tianshou's ShmemVectorEnv: one process an env, with shared observations",
    build=build,
    workers=Workers.PER_ENV,
    imports=("torch", "tianshou.env"),
    install="make rivals, and use --backend tianshou@pandas2 --python pandas2=.venv/rivals/pandas2",
    has_start_method=True,
)
