"""TorchRL's `ParallelEnv`, stepped as its collectors step it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers

_SIMPLE = (gym.spaces.Box, gym.spaces.Discrete)


def _make(env_fn: Callable[[], gym.Env[Any, Any]], seed: int) -> Any:
    from torchrl.envs import GymWrapper

    env: Any = env_fn()
    plain_reset = env.reset

    def seeded_reset(**keywords: Any) -> Any:
        env.reset = plain_reset
        return plain_reset(**keywords | {"seed": seed})

    # TorchRL's own seeding hashes the seed and spends a reset on it, so its envs would do other work.
    env.seed_next_reset = lambda: setattr(env, "reset", seeded_reset)
    env.call_method = lambda name: env.get_wrapper_attr(name)()
    return GymWrapper(env, categorical_action_encoding=True, from_pixels=False)


class TorchRLVector(Vector):
    def __init__(self, raw: Any, job: Job, sample: gym.Env[Any, Any]) -> None:
        super().__init__(raw, job, sample.observation_space, sample.action_space)
        self.step = self._step
        self._state: Any = None
        self._keys = list(space.spaces) if isinstance(space := sample.observation_space, gym.spaces.Dict) else None
        self._key = raw.observation_keys[0]
        raw.start()
        raw.seed_next_reset()

    def _observations(self) -> Any:
        if self._keys is None:
            return self._state.get(self._key).numpy()
        return {key: self._state.get(key).numpy() for key in self._keys}

    def _step(self, actions: Any) -> Result:
        stepped, self._state = self.raw.step_and_maybe_reset(self._state.set("action", actions))
        after = stepped.get("next")
        return self._observations(), after.get("reward").numpy()[:, 0], after.get("done").numpy(), None

    def reset(self) -> Result:
        self._state = self.raw.reset()
        return self._observations(), np.zeros(self.num_envs), np.zeros(self.num_envs, bool), None

    def batch(self, actions: Any) -> Any:
        import torch

        return torch.from_numpy(np.array(super().batch(actions)))

    def end_flags(self, result: Result) -> bytes:
        flags: bytes = result[2].tobytes()
        return flags

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        return [{}] * self.num_envs

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        raise UnsupportedError("TorchRL passes on no infos. Use --actions mask-method:NAME.")

    def call(self, method: str) -> Sequence[Any]:
        return list(self.raw.call_method(method))


def build(job: Job) -> Vector:
    from torchrl.envs import ParallelEnv

    with closing(job.env_fn()) as sample:
        space = sample.observation_space
        parts = list(space.spaces.values()) if isinstance(space, gym.spaces.Dict) else [space]
        if not all(isinstance(part, _SIMPLE) for part in (*parts, sample.action_space)):
            raise UnsupportedError("it is measured on Box and Discrete spaces, and Dicts of them as observations.")
        makers = [partial(_make, job.env_fn, job.seed + index) for index in range(job.num_envs)]
        return TorchRLVector(ParallelEnv(job.num_envs, makers, mp_start_method=job.start_method), job, sample)


BACKEND = Backend(
    summary="TorchRL's ParallelEnv: one process an env, with shared tensors",
    build=build,
    workers=Workers.PER_ENV,
    imports=("torch", "torchrl.envs"),
    install="pip install torchrl",
    has_start_method=True,
)
