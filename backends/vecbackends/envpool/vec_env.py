"""EnvPool behind Stable-Baselines3's `VecEnv` interface."""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import envpool
import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from vecbackends.envpool import checks
from vecbackends.envpool.link import connect, split_info, without_routing
from vecbackends.envpool.stand_in import StandIn
from vecbackends.envpool.time_limits import TimeLimit

_SEED_LIMIT = 2**31
_SHARED_ATTRIBUTES = ("render_mode", "observation_space", "action_space")
_NO_PYTHON_ENVS = "EnvPool's envs are C++ objects. Pass EnvPool options to the constructor, or use DummyVecEnv."


class EnvPoolVecEnv(VecEnv):
    """A `VecEnv` over one of EnvPool's C++ envs, with same-step reset.

    `envpool_options` go to `envpool.make`. `num_threads` defaults to the CPUs that this process may use,
    at most one an env, and `seed` to a random one.

    There are no Python envs inside, so Gymnasium wrappers, per-env attributes and methods, and reset
    options are not available. Use `VecEnvWrapper`s such as `VecMonitor` and `VecNormalize`.
    """

    def __init__(self, task_id: str, num_envs: int, **envpool_options: Any) -> None:
        options = checks.checked_options(task_id, num_envs, envpool_options)
        seed = options.pop("seed", None)
        self.render_mode = options.get("render_mode")
        if self.render_mode == "human":
            options["render_mode"] = "rgb_array"  # EnvPool's own window shows one env only.
        self._task_id = task_id
        self._stand_in: StandIn | None = None
        self._limit = TimeLimit(task_id, envpool.make_spec(task_id).config._asdict() | options)
        self._pool_options = options
        self._owner_pid = os.getpid()
        self._started = self._waiting = False
        if "env_seed" in options:
            seed = options.pop("env_seed")
        if seed is None:
            seed = secrets.randbelow(_SEED_LIMIT)
        self._open(seed if np.ndim(seed) else range(seed, seed + num_envs))
        super().__init__(num_envs, self._pool.observation_space, self._pool.action_space)
        if self.render_mode is not None:
            metadata: dict[str, Any] = self.metadata
            metadata["render_fps"] = _render_fps(task_id, options)
        self._checked_actions = checks.action_checker(self.action_space, num_envs)

    @staticmethod
    def from_env_fns(env_fns: Sequence[Callable[[], gym.Env[Any, Any]]], **envpool_options: Any) -> "EnvPoolVecEnv":
        """A pool that stands in for the envs that `env_fns` make, for use as a `vec_env_cls`.

        It keeps their spaces, time limit, `Monitor` and Stable-Baselines3's Atari wrappers. For an env, kwarg,
        wrapper or later edit that EnvPool can't honour, it raises a `ValueError` that names it.
        """
        stand_in = StandIn(env_fns, **envpool_options)
        try:
            env = EnvPoolVecEnv(stand_in.task_id, len(env_fns), **stand_in.options)
        except BaseException:
            stand_in.close()
            raise
        env.observation_space, env.action_space = stand_in.observation_space, stand_in.action_space
        env.metadata, env._stand_in = stand_in.metadata, stand_in
        return env

    def _open(self, seeds: Sequence[int]) -> None:
        in_range = [int(seed) % _SEED_LIMIT for seed in seeds]
        options = self._pool_options | self._limit.pool_options
        self._pool: Any = envpool.make_gymnasium(self._task_id, seed=in_range, **options)
        self._link = connect(self._pool)

    def _require_open(self) -> None:
        if self._pool is None:
            raise RuntimeError("This EnvPoolVecEnv is closed.")
        if os.getpid() != self._owner_pid:
            raise RuntimeError("EnvPool's threads don't survive a fork. Build the env in the process that uses it.")

    def _require_idle(self) -> None:
        self._require_open()
        if not self._started:
            raise RuntimeError("Call reset() first.")
        if self._waiting:
            raise RuntimeError("A step is in progress: call step_wait() first.")

    def _drop_pending_step(self) -> None:
        if self._waiting:
            self._waiting = False
            self._pool.recv()

    def reset(self) -> VecEnvObs:
        self._require_open()
        self._drop_pending_step()
        if self._seeds[0] is not None:
            # A pool's seeds are fixed when it is built.
            self._open([seed or 0 for seed in self._seeds])
            self._reset_seeds()
        start: tuple[VecEnvObs, dict[str, Any]] = self._pool.reset()
        self.reset_infos = split_info(without_routing(start[1]), self.num_envs)
        self._limit.note_starts(self._link.all_ids, start[1])
        self._started = True
        return self._stand_in.after_reset(self._link, start[0], self.reset_infos) if self._stand_in else start[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._require_idle()
        self._actions = self._checked_actions(actions)
        self._link.send(self._actions, self._link.all_ids)
        self._waiting = True

    def step_wait(self) -> VecEnvStepReturn:
        self._require_open()
        if not self._waiting:
            raise RuntimeError("Call step_async() before step_wait().")
        self._waiting = False
        observations, rewards, _, _, info = batch = self._link.receive()
        dones, truncated = self._limit.ends(batch)
        finished = dones.nonzero()[0]
        # The pool works on the resets while the infos are built.
        if len(finished) and self._limit.ends_episodes:
            self._link.reset(finished)
        elif len(finished):
            # Stepping a finished env makes EnvPool reset it and ignore the action. `reset(ids)` would
            # restart the whole game after a lost life.
            self._link.send(self._actions[finished], finished)
        info["TimeLimit.truncated"] = truncated
        infos = split_info(info, self.num_envs)
        if len(finished):
            firsts, _, _, _, first_info = self._link.receive()
            self._limit.note_starts(finished, first_info)
            first_infos = split_info(first_info, len(finished))
            for row, index in enumerate(finished.tolist()):
                infos[index]["terminal_observation"] = _swap_row(observations, index, firsts, row)
                self.reset_infos[index] = first_infos[row]
        result = observations, rewards, dones, infos
        return self._stand_in.after_step(self._link, result, self.reset_infos) if self._stand_in else result

    def close(self) -> None:
        if self._pool is None or os.getpid() != self._owner_pid:
            return
        self._drop_pending_step()
        self._pool.close()
        del self._link
        self._pool = None  # The threads end with the last reference, not with `close`.
        if self._stand_in:
            self._stand_in.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        self._require_idle()
        if self.render_mode is None:
            raise RuntimeError("Pass render_mode='rgb_array' to EnvPoolVecEnv to get images.")
        checks.require_renderer(self._task_id, self._pool)
        return list(self._pool.render(env_ids=np.arange(self.num_envs)))

    def render(self, mode: str | None = None) -> np.ndarray | None:
        if self.render_mode != "human":
            return super().render(mode)
        # The base class shows frames in a window only for "rgb_array" envs.
        self.render_mode = "rgb_array"
        try:
            return super().render(mode or "human")
        finally:
            self.render_mode = "human"

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        if any(options) if isinstance(options, list) else options:
            raise NotImplementedError(f"EnvPool takes no reset options. {_NO_PYTHON_ENVS}")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name not in _SHARED_ATTRIBUTES:
            raise AttributeError(f"Can't get {attr_name!r} of each env. {_NO_PYTHON_ENVS}")
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError(f"Can't set {attr_name!r} on each env. {_NO_PYTHON_ENVS}")

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        raise NotImplementedError(f"Can't call {method_name!r} on each env. {_NO_PYTHON_ENVS}")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        wrappers = self._stand_in.wrappers if self._stand_in else []
        return [any(issubclass(kind, wrapper_class) for kind in wrappers) for _ in self._get_indices(indices)]


def _render_fps(task_id: str, options: dict[str, Any]) -> int:
    """That of the Gymnasium env by this id, or else 30, which is ale-py's and the video recorder's default."""
    with suppress(gym.error.Error, ImportError, TypeError):
        skip = {"frame_skip": options["frame_skip"]} if "frame_skip" in options else {}
        with closing(gym.make(task_id, **skip)) as env:
            return int(env.metadata.get("render_fps", 30))
    return 30


def _swap_row(batch: Any, index: int, source: Any, row: int) -> Any:
    """Put `source[row]` in place of `batch[index]`, and return a copy of what was there."""
    if isinstance(batch, dict):
        return {key: _swap_row(part, index, source[key], row) for key, part in batch.items()}
    old = batch[index].copy()
    batch[index] = source[row]
    return old
