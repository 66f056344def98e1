"""A worker's side of a restart: it builds an env again, and ends the episode that the old one was in."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.process.helpers import Helpers
from vecbackends.process.pickling import unship
from vecbackends.sharded import errors
from vecbackends.sharded.buffers import Path
from vecbackends.sharded.kept_files import build_keeping_files
from vecbackends.sharded.options import Options
from vecbackends.sharded.shard import Env, EnvFn, Shard, ShardResult, Start, Targets

Owed = Literal["step"] | dict[str, Any] | None
"""What the pending call still wants of an env: a step, a reset with these keywords, or nothing."""
_WEIGH_EVERY_S = 0.02


@dataclass(frozen=True)
class Revival:
    """All that the caller knows of an env that is to be built again."""

    index: int
    seed: int | None
    """The last that `reset` was given."""
    restarts: int
    """Since then."""
    settings: list[tuple[Callable[..., Any], bytes]]
    """The calls that set its attributes, with their shipped arguments."""
    row: list[bytes]
    loose: dict[Path, Any]
    """With `row` of the buffers, the last result that was good."""
    last_step: tuple[Any, ...] | None
    """See `Failure`."""
    reason: str
    owed: Owed

    def new_seed(self, env: Env) -> int | None:
        """A factory may have seeded the env, whose old episodes would then come again, and their crash."""
        if not self.restarts:
            return self.seed
        old = abs(int(env.np_random_seed if self.seed is None else self.seed))
        return int(np.random.SeedSequence([old, self.index, self.restarts]).generate_state(1)[0] >> 1)


class _Unbuilt(gym.Env[Any, Any]):
    """A new worker builds each env only when it is revived, so that a factory that fails costs no other env."""

    observation_space = action_space = gym.spaces.Discrete(1)


class _StandIn(gym.Env[Any, Any]):
    """Takes a new env's place until its first episode is due. No wrapper, such as `Monitor`, sees the old one's end.

    The first info that is no env's own gets the reason.
    """

    def __init__(self, env: Env, start: Start, cut: tuple[Any, ...], revival: Revival) -> None:
        self.env, self._start, self._cut, self._last_step = env, start, cut, revival.last_step
        self._untold = {"restart": revival.reason}

    def _tell(self) -> dict[str, str]:
        told, self._untold = self._untold, {}
        return told

    def step(self, action: Any) -> Any:
        return self._last_step or (*self._cut, False, True, self._tell())

    def begin(self, keywords: dict[str, Any]) -> Start:
        observation, info = self._start
        if keywords.get("seed") is not None or keywords.get("options"):
            observation, info = self.env.reset(**keywords)
        return observation, {**(info or {}), **self._tell()}

    def close(self) -> None:
        self.env.close()


def _real(env: Env) -> Env:
    return env.env if isinstance(env, _StandIn) else env


def _is_between_lives(env: Env) -> bool:
    """Stable-Baselines3's `EpisodicLifeEnv` ends an episode with each life, and the game goes on."""
    return env.has_wrapper_attr("was_real_done") and not env.get_wrapper_attr("was_real_done")


class _Scale:
    """Weighs a worker with its helpers. What it had before it built its env counts only if that is its own."""

    def __init__(self, limit_mb: float, is_fork: bool) -> None:
        self._limit_mb, self.helpers, self._due_s = limit_mb, Helpers(os.getpid()), 0.0
        self._inherited_mb = self.helpers.resident_mb() if is_fork else 0

    def excess(self) -> str | None:
        if monotonic() < self._due_s:
            return None
        self._due_s, size_mb = monotonic() + _WEIGH_EVERY_S, self.helpers.resident_mb() - self._inherited_mb
        if size_mb <= self._limit_mb:
            return None
        return f"The worker has {size_mb:.0f} MB, and max_memory_mb is {self._limit_mb:g}."


class RevivableShard(Shard):
    """An env that raises gets a `Failure` for its info, and the others go on."""

    def __init__(
        self, env_fns: Sequence[EnvFn], first: int, mode: AutoresetMode, options: Options, is_successor: bool
    ) -> None:
        limit_mb = options.max_memory_mb
        self._env_fns, self._has_begun = env_fns, False
        self._scale = _Scale(limit_mb, options.start_method == "fork") if limit_mb else None
        super().__init__([_Unbuilt] * len(env_fns) if is_successor else env_fns, first, mode)
        if self._scale and not is_successor and (excess := self._scale.excess()):
            self.close()
            raise ValueError(f"{excess} It has only just built its env, so give a higher limit.")

    def _failed(self, row: int, error: Exception, last_step: tuple[Any, ...] | None = None) -> errors.Failure:
        errors.note_env_index(error, self._first + row)
        return errors.Failure(errors.pack(error), last_step)

    def _next_episode(self, row: int) -> Start:
        return self._reset_one(row, {})

    def _reset_one(self, row: int, keywords: dict[str, Any]) -> Start:
        env, scale = self._envs[row], self._scale
        if type(env) is _StandIn:
            self._envs[row] = env.env
            start = env.begin(keywords)
        elif scale and self._has_begun and not _is_between_lives(env) and (excess := scale.excess()):
            raise errors.TooLarge(excess)
        else:
            start = env.reset(**keywords)
        if scale and not self._has_begun:
            scale.helpers.look()
            self._has_begun = True
        return start

    def apply(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> list[Any]:
        return super().apply(lambda env, *arguments: function(_real(env), *arguments), targets)

    def _build_again(self, row: int, revival: Revival) -> tuple[Env, Start]:
        old, self._envs[row] = _real(self._envs[row]), _Unbuilt()
        with suppress(Exception):  # It has failed already.
            old.close()
        self._made.discard(id(old.unwrapped))
        del old  # Its files and memory must go before the new one needs them.
        self._envs[row] = env = self._checked(build_keeping_files(self._env_fns[row]))
        for function, arguments in revival.settings:
            function(env, *unship(arguments))
        keywords: dict[str, Any] = revival.owed if isinstance(revival.owed, dict) else {}
        keywords["seed"] = revival.new_seed(env)
        return env, env.reset(**keywords)

    def revive(self, revival: Revival) -> ShardResult | None:
        """Gives what the env owes, as the result of a shard that has no other."""
        index, row, buffers = revival.index, revival.index - self._first, self.buffers
        try:
            env, start = self._build_again(row, revival)
        except Exception as error:
            errors.note_env_index(error, index)
            raise
        buffers.load(revival.row, slice(row, row + 1))
        self._ended[row], self._reward_kinds[row], self._loose[index] = bool(buffers.ended[row]), None, revival.loose
        no_reward = np.dtype(chr(buffers.reward_types[row] or ord("d"))).type(0)
        self._envs[row] = _StandIn(env, start, (buffers.observation(row, revival.loose), no_reward), revival)
        if revival.owed == "step":
            return self.step({row: None}, range(row, row + 1))
        if revival.owed is None:
            return None
        infos: Any = self.reset([{} if other == row else None for other in self._rows])[0]
        return [infos[row]], [], {index: self._loose[index]} if self._loose[index] else {}
