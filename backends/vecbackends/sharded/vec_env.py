"""The sharded engine behind Stable-Baselines3's `VecEnv` interface."""

import warnings
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from vecbackends.process.children import sb3_start_method
from vecbackends.sharded import observations, operations, pools
from vecbackends.sharded.batching import Sb3Steps, each_info
from vecbackends.sharded.options import Keywords, Options
from vecbackends.sharded.shard import EnvFn
from vecbackends.sharded.states import State


class ShardedVecEnv(VecEnv):
    """A drop-in for `SubprocVecEnv` that steps several envs in each of a few processes.

    :param start_method: "forkserver", "fork" or "spawn". The default is the first, or on Windows the last.
    :param cast: Give float32 rewards, and observations of their space's type, as `DummyVecEnv` does.
    :param workers: Processes that step envs, at most one an env. The default is the CPU budget.
    :param in_series: The most envs a worker, instead of `workers`.
    :param isolate: With False, this process is one of the workers.
    :param transport: "shared" memory, or pickles through a "pipe".
    :param step_timeout: Seconds after which a step raises `TimeoutError`.
    :param close_timeout: Seconds that envs get to close. By default they get as long as they need.
    :param threads: BLAS, OpenMP, torch and OpenCV threads in each worker, or None to leave them alone.
    :param background_reset: Hide slow resets behind a spare copy of each env. See docs/sharded.md for what it suits.
    :param restarts: How many times in all to replace an env that raises, or a worker that dies or times out.
    :param max_memory_mb: Replace a worker between episodes once it is that large. Each env then has its own.
    """

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        start_method: str | None = None,
        *,
        cast: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        store = observations.cast if cast else observations.leave_uncast
        given = Options.given(start_method or sb3_start_method(), store, options)
        kind, self._workers = pools.choose(given)
        self._pool = pool = kind(env_fns, AutoresetMode.SAME_STEP, given, lambda seen, _: seen[0], self._workers)
        try:
            super().__init__(pool.num_envs, pool.observation_space, pool.action_space)
        except BaseException:
            pool.close()
            raise
        self.metadata, self._steps = pool.metadata, Sb3Steps(pool.buffers, pool.shards, np.float32 if cast else None)

    @property
    def waiting(self) -> bool:
        return self._pool.state is State.STEPPING

    @property
    def closed(self) -> bool:
        return self._pool.state is State.CLOSED

    @property
    def processes(self) -> list[BaseProcess]:
        """One for each worker."""
        return self._workers.lend_processes()

    def reset(self) -> Any:
        pool, wanted = self._pool, zip(self._seeds, self._options, strict=True)
        if self.waiting:
            pool.step_wait()
        pool.reset_async([{"seed": seed} | ({"options": own} if own else {}) for seed, own in wanted])
        results = pool.reset_wait()
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = each_info(pool.buffers, pool.shards, results)
        return pool.buffers.observations(results)

    def step_async(self, actions: np.ndarray) -> None:
        self._pool.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        results = self._pool.step_wait()
        return self._steps.of_step(results, self.reset_infos)

    def close(self) -> None:
        vars(self).pop("_steps", None)  # It holds on to the shared block.
        self._pool.close()

    def _apply(
        self, function: Callable[..., Any], indices: VecEnvIndices, *arguments: Any, changes: bool = False
    ) -> list[Any]:
        chosen = [int(indices)] if isinstance(indices, np.integer) else self._get_indices(indices)
        return self._pool.call(function, [(index, arguments) for index in chosen], changes)

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f"Images need render_mode='rgb_array', not {self.render_mode!r}.", stacklevel=2)
            return [None] * self.num_envs
        return self.env_method("render")

    def has_attr(self, attr_name: str) -> bool:
        return all(self._apply(operations.call_own, None, "has_wrapper_attr", attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._apply(operations.call_own, indices, "get_wrapper_attr", attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._apply(setattr, indices, attr_name, value, changes=True)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        changes = bool(method_args or method_kwargs)
        return self._apply(operations.call_method, indices, method_name, method_args, method_kwargs, changes=changes)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return self._apply(operations.is_wrapped, indices, operations.class_name(wrapper_class))
