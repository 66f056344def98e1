"""Some envs that one process steps in series, be it a worker or the caller."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.sharded import infos as packing
from vecbackends.sharded.buffers import Buffers
from vecbackends.sharded.errors import note_env_index

Env = gym.Env[Any, Any]
EnvFn = Callable[[], Env]
EpisodeEnd = tuple[int, Any, packing.Info]
"""An env that was reset in the same step: its index, frozen last observation, and the info of the reset."""
ShardResult = tuple[packing.Packed, list[EpisodeEnd], list[list[Any]]]
"""What the buffers don't hold: the infos, the episodes that ended, and each env's loose parts (see `Layout`)."""


def own_copy(value: Any) -> Any:
    """A deep copy, or the value itself if it can't be copied, as a lock can't. Only the caller's envs get such."""
    with suppress(TypeError):
        return deepcopy(value)
    return value


def copy_info(info: Any) -> packing.Info:
    return {} if info is None or (type(info) is dict and not info) else deepcopy(info)


def _odd_reward(reward: Any) -> float:
    """None is NaN, as under DummyVecEnv."""
    values = np.asarray(reward, float)
    if values.size != 1:
        raise ValueError(f"A reward must be one number, not {reward!r}, which has the shape {values.shape}.")
    return float(values.item())


class Shard:
    def __init__(self, env_fns: Sequence[EnvFn], first: int, mode: AutoresetMode) -> None:
        self._first = first
        self._same_step, self._next_step = mode is AutoresetMode.SAME_STEP, mode is AutoresetMode.NEXT_STEP
        self._envs: list[Env] = []
        try:
            for make in env_fns:
                self._envs.append(self._checked(make()))
        except Exception as error:
            note_env_index(error, first + len(self._envs))
            self.close()
            raise
        self._due_reset = [False] * len(self._envs)
        self._loose: list[list[Any]] = [[] for _ in self._envs]

    def _checked(self, env: Any) -> Env:
        if not isinstance(env, gym.Env):
            raise TypeError(f"An env factory must return a gymnasium.Env, not {type(env).__name__}.")
        if any(env.unwrapped is other.unwrapped for other in self._envs):
            raise ValueError("Two factories returned the same env. Each call must make a new one.")
        return env

    def describe(self) -> list[tuple[Any, ...]]:
        return [(env.observation_space, env.action_space, env.metadata, env.render_mode) for env in self._envs]

    def attach(self, buffers: Buffers) -> None:
        self.buffers = buffers
        # A memoryview takes single values faster than an array.
        self._scalars: list[Any] = [array.data for array in (buffers.rewards, buffers.terminated, buffers.truncated)]

    def step(self, actions: Any) -> ShardResult:
        buffers, due_reset, infos, episode_ends = self.buffers, self._due_reset, [], []
        plain, (rewards, terminations, truncations) = buffers.plain, self._scalars
        row, has_other_class = 0, False
        try:
            for row, env in enumerate(self._envs):
                if due_reset[row]:
                    observation, info = env.reset()
                    rewards[row] = terminations[row] = truncations[row] = due_reset[row] = False
                else:
                    observation, reward, terminated, truncated, info = env.step(actions[row])
                    try:
                        rewards[row] = reward
                    except TypeError:
                        rewards[row] = _odd_reward(reward)
                    terminations[row], truncations[row] = terminated, truncated
                    if terminated or truncated:
                        due_reset[row] = self._next_step
                        if self._same_step:
                            # Copies, since the reset may overwrite what the step returned.
                            last = buffers.freeze(observation)
                            info = copy_info(info)
                            observation, reset_info = env.reset()
                            episode_ends.append((self._first + row, last, copy(reset_info)))
                if plain is not None:
                    plain[row] = observation
                else:
                    self._loose[row] = buffers.put(row, observation)
                # A copy, since envs may share one dict.
                if type(info) is dict:
                    infos.append(info.copy())
                else:
                    infos.append({} if info is None else copy(info))
                    has_other_class = True
        except Exception as error:
            note_env_index(error, self._first + row)
            raise
        packed = infos if has_other_class else packing.pack(infos) if any(infos) else None
        return packed, episode_ends, self._loose if plain is None else []

    def reset(self, requests: Sequence[dict[str, Any] | None]) -> ShardResult:
        """Each request is the keywords of that env's `reset`, or None to leave it alone."""

        def reset_one(env: Env, row: int, keywords: dict[str, Any] | None) -> packing.Info:
            if keywords is None:
                return {}
            observation, info = env.reset(**keywords)
            self._loose[row], self._due_reset[row] = self.buffers.put(row, observation), False
            return copy(info)

        targets = [(self._first + row, (row, requests[row])) for row in range(len(self._envs))]
        return self.apply(reset_one, targets), [], self._loose

    def apply(self, function: Callable[..., Any], targets: Sequence[tuple[int, tuple[Any, ...]]]) -> list[Any]:
        """`function(env, *arguments)` for each target's env and arguments.

        Each env gets a copy of its own, as it would in a process of its own.
        """
        results = []
        for index, arguments in targets:
            try:
                results.append(function(self._envs[index - self._first], *map(own_copy, arguments)))
            except Exception as error:
                note_env_index(error, index)
                raise
        return results

    def close(self) -> None:
        """Closes every env, even if one raises."""
        for name in ("buffers", "_scalars"):
            vars(self).pop(name, None)
        with ExitStack() as closing:
            while self._envs:
                closing.callback(self._envs.pop().close)
