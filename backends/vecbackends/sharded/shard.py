"""Some envs that one process steps in series, be it a worker or the caller."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import AutoresetMode

from vecbackends.sharded import infos as packing
from vecbackends.sharded.buffers import Buffers, Loose
from vecbackends.sharded.errors import note_env_index

Env = gym.Env[Any, Any]
EnvFn = Callable[[], Env]
Start = tuple[Any, Any]
"""What `reset` returns."""
Targets = Sequence[tuple[int, tuple[Any, ...]]]
"""Indices of envs, each with its arguments."""
EpisodeEnd = tuple[int, list[Any], packing.Info]
"""What the buffers lack of an env that was reset in the same step, if anything.

It holds the env's place among those stepped, what `Buffers.keep_last` gave, and the info of the reset.
"""
ShardResult = tuple[packing.Packed, list[EpisodeEnd], Loose]
"""What the buffers don't hold: the infos, the ends of episodes, and the loose parts of observations."""


def _copy_info(info: Any) -> packing.Info:
    return {} if info is None or (type(info) is dict and not info) else deepcopy(info)


def _odd_reward(reward: Any) -> float:
    """None is NaN, as under DummyVecEnv."""
    values = np.asarray(reward, float)
    if values.size != 1:
        raise ValueError(f"A reward must be one number, not {reward!r}, which has the shape {values.shape}.")
    return float(values.item())


def _twin(env: Env) -> Env:
    """For factories that return one env, of which each process would have its own copy."""
    if not isinstance(env.unwrapped, EzPickle):  # Its copy is built anew, without what has been changed since.
        with suppress(Exception):
            return deepcopy(env)
    raise ValueError(
        "Two factories returned the same env, which can't be copied. Make a new one in each call, or pass in_series=1."
    )


class Shard:
    def __init__(self, env_fns: Sequence[EnvFn], first: int, mode: AutoresetMode) -> None:
        self._first = first
        self._same_step, self._next_step = mode is AutoresetMode.SAME_STEP, mode is AutoresetMode.NEXT_STEP
        self.copies_results = False
        """An env may reuse its objects, so a step's result must be a copy unless it is pickled at once."""
        self._envs: list[Env] = []
        self._made: set[int] = set()
        try:
            for make in env_fns:
                self._envs.append(self._checked(make()))
        except BaseException as error:
            note_env_index(error, first + len(self._envs))
            self.close()
            raise
        self._rows, self._ended = range(len(self._envs)), [False] * len(self._envs)
        self._reward_kinds: list[type | None] = [None] * len(self._envs)
        self._loose: Loose = {}
        """That of each env's latest observation, which a reset of other envs gives again."""

    def _checked(self, env: Any) -> Env:
        if not isinstance(env, gym.Env):
            raise TypeError(f"An env factory must return a gymnasium.Env, not {type(env).__name__}.")
        own = _twin(env) if id(env.unwrapped) in self._made else env
        self._made.add(id(own.unwrapped))
        return own

    def describe(self) -> list[tuple[Any, ...]]:
        return [(env.observation_space, env.action_space, env.metadata, env.render_mode) for env in self._envs]

    def attach(self, buffers: Buffers) -> None:
        self.buffers, self._packer = buffers, packing.Packer(buffers.records)
        # A memoryview takes single values faster than an array.
        views: list[Any] = [own.data for own in (buffers.rewards, buffers.terminated, buffers.truncated, buffers.ended)]
        self._rewards, self._terminated, self._truncated, self._ended_in_buffer = views
        actions: Any = buffers.actions
        self._actions, self._actions_are_arrays = actions, np.ndim(actions) > 1
        plain = buffers.plain
        self._usual_form = (None, None) if plain is None else (plain.shape[1:], plain.dtype)
        """The shape and type of an observation that needs no checks."""

    def _note_reward_type(self, row: int, reward: Any) -> None:
        self._reward_kinds[row] = type(reward)
        dtype = np.asarray(reward).dtype
        self.buffers.reward_types[row] = ord(dtype.char if dtype.kind in "biuf" else "d")

    def _next_episode(self, row: int) -> Start:
        env = self._envs[row]
        return env.reset()

    def step(self, actions: Any = None, rows: range | None = None) -> ShardResult:
        """Step the envs in `rows`, or all. Each gets `actions[row]`, or else its action in the buffer.

        On a cheap env every line here shows.
        """
        if actions is None:  # An env may keep its action, unless that is a number.
            actions = self._actions.copy() if self._actions_are_arrays else self._actions
        envs, ended, rewards, reward_kinds = self._envs, self._ended, self._rewards, self._reward_kinds
        plain: Any = self.buffers.plain
        shape, dtype = self._usual_form
        loose: Loose = {}
        packer, misfits, episode_ends, rows = self._packer, {}, [], rows or self._rows
        packed: packing.Packed = packer.signature
        for row in rows:
            try:
                if ended[row] and self._clear_end(row):
                    (observation, info), rewards[row] = self._next_episode(row), 0
                else:
                    env = envs[row]
                    observation, reward, terminated, truncated, info = env.step(actions[row])
                    try:
                        rewards[row] = reward
                    except TypeError:
                        rewards[row] = _odd_reward(reward)
                    if type(reward) is not reward_kinds[row]:
                        self._note_reward_type(row, reward)
                    if terminated or truncated:
                        self._terminated[row], self._truncated[row] = terminated, truncated
                        self._ended_in_buffer[row] = ended[row] = True
                        if self._same_step:
                            last, info = self.buffers.keep_last(row, observation), _copy_info(info)
                            try:
                                observation, reset_info = self._next_episode(row)
                            except Exception as error:
                                final = last[0] if last else self.buffers.lasts[row].copy()
                                misfits[row] = self._failed(row, error, (final, reward, terminated, truncated, info))
                                continue
                            if last or reset_info or type(reset_info) is not dict:
                                episode_ends.append((row - rows.start, last, _copy_info(reset_info)))
                if type(observation) is np.ndarray and observation.shape == shape and observation.dtype == dtype:
                    plain[row] = observation
                elif parts := self.buffers.put(row, observation):
                    loose[self._first + row] = self._loose[self._first + row] = parts
                if (packed or info or type(info) is not dict) and not packer.put(row, info):
                    misfits[row] = {} if info is None else copy(info)  # Envs may share one dict.
            except Exception as error:
                misfits[row] = self._failed(row, error)
        if misfits:
            packed = packer.with_misfits(misfits, rows)
        if self.copies_results and (loose or misfits):
            return deepcopy((packed, episode_ends, loose))
        return packed, episode_ends, loose

    def _failed(self, row: int, error: Exception, last_step: tuple[Any, ...] | None = None) -> Any:
        """Call it while handling the error. A shard that can go on returns what is to stand for the env's info."""
        note_env_index(error, self._first + row)
        raise

    def _clear_end(self, row: int) -> bool:
        """Take back the flags of the step before. Returns whether this step is to reset the env."""
        self._terminated[row] = self._truncated[row] = self._ended_in_buffer[row] = self._ended[row] = False
        return self._next_step

    def _reset_one(self, row: int, keywords: dict[str, Any]) -> Start:
        env = self._envs[row]
        return env.reset(**keywords)

    def reset(self, requests: Sequence[dict[str, Any] | None]) -> ShardResult:
        """Each request is the keywords of that env's `reset`, or None to leave it alone."""
        infos: list[packing.Info] = [{} for _ in self._rows]
        for row in self._rows:
            if (keywords := requests[row]) is None:
                continue
            try:
                observation, info = self._reset_one(row, keywords)
                self._loose[self._first + row] = self.buffers.put(row, observation)
                self._rewards[row], infos[row] = 0, copy(info)
                self._clear_end(row)
            except Exception as error:
                infos[row] = self._failed(row, error)
        return infos, [], {index: parts for index, parts in sorted(self._loose.items()) if parts}

    def apply(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> list[Any]:
        """`function(env, *arguments)` for each target's env and arguments, which are that env's to keep."""
        results = []
        for index, arguments in targets:
            try:
                results.append(function(self._envs[index - self._first], *arguments))
            except Exception as error:
                note_env_index(error, index)
                raise
        return results

    def renew(self, rows: Sequence[int]) -> None:
        """Have the next `catch_up` reset these envs' spare copies, if they have any."""

    def catch_up(self) -> None:
        """Do what was put off until the caller had its answer."""

    def wait_for_spares(self) -> None:
        """Until no spare copy is being reset."""

    def _closers(self) -> list[Callable[[], None]]:
        envs, self._envs = self._envs, []
        return [env.close for env in envs]

    def close(self) -> None:
        """Closes every env, even if one raises."""
        for name in ("buffers", "_packer", "_actions", "_rewards", "_terminated", "_truncated", "_ended_in_buffer"):
            vars(self).pop(name, None)
        with ExitStack() as closing:
            for close in reversed(self._closers()):
                closing.callback(close)
