"""TorchRL's `ParallelEnv` and `SerialEnv`, stepped as its collectors step them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers

_SIMPLE = (gym.spaces.Box, gym.spaces.Discrete)


def wrapped(env_fn: Callable[[], gym.Env[Any, Any]], seed: int) -> Any:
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


def simple_spaces(job: Job) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The env's observation and action spaces, if TorchRL is measured on such."""
    with closing(job.env_fn()) as sample:
        space = sample.observation_space
        parts = list(space.spaces.values()) if isinstance(space, gym.spaces.Dict) else [space]
        if not all(isinstance(part, _SIMPLE) for part in (*parts, sample.action_space)):
            raise UnsupportedError("it is measured on Box and Discrete spaces, and Dicts of them as observations.")
        return space, sample.action_space


class TorchRLVector(Vector):
    """What TorchRL's two pools share."""

    def _observations(self, state: Any) -> Any:
        if isinstance(self.observation_space, gym.spaces.Dict):
            return {key: state.get(key).numpy() for key in self.observation_space.spaces}
        return state.get(self._key).numpy()

    @cached_property
    def _key(self) -> Any:
        return self.raw.observation_keys[0]

    def batch(self, actions: Any) -> Any:
        import torch

        return torch.from_numpy(np.array(super().batch(actions)))

    def end_flags(self, result: Result) -> bytes:
        flags: bytes = result[2].tobytes()
        return flags

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        raise UnsupportedError("TorchRL passes on no infos. Use --actions mask-method:NAME.")


class BatchedVector(TorchRLVector):
    def __init__(self, raw: Any, job: Job, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        super().__init__(raw, job, observation_space, action_space)
        self.step = self._step
        self._state: Any = None
        raw.start()
        raw.seed_next_reset()

    def _step(self, actions: Any) -> Result:
        stepped, self._state = self.raw.step_and_maybe_reset(self._state.set("action", actions))
        after = stepped.get("next")
        return self._observations(self._state), after.get("reward").numpy()[:, 0], after.get("done").numpy(), None

    def reset(self) -> Result:
        self._state = self.raw.reset()
        return self._observations(self._state), np.zeros(self.num_envs), np.zeros(self.num_envs, bool), None

    def call(self, method: str) -> Sequence[Any]:
        return list(self.raw.call_method(method))


def build(job: Job) -> Vector:
    from torchrl.envs import ParallelEnv, SerialEnv

    spaces = simple_spaces(job)
    makers = [partial(wrapped, env_fn, job.seed + index) for index, env_fn in enumerate(job.env_fns)]
    if job.start_method is None:
        return BatchedVector(SerialEnv(job.num_envs, makers), job, *spaces)
    return BatchedVector(ParallelEnv(job.num_envs, makers, mp_start_method=job.start_method), job, *spaces)


BACKEND = Backend(
    summary="TorchRL's ParallelEnv: one process an env, with shared tensors",
    build=build,
    workers=Workers.PER_ENV,
    imports=("torch", "torchrl.envs"),
    install="pip install torchrl",
    has_start_method=True,
    caller_spins=True,
)
SERIAL_BACKEND = Backend(
    summary="TorchRL's SerialEnv: a loop in the caller",
    build=build,
    workers=Workers.ONE,
    imports=BACKEND.imports,
    install=BACKEND.install,
)
