"""Gets to know an env, alone, before any backend runs it. Each public method is a phase."""

import inspect
import os
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.adapters.bare import BareVector
from vecbackends.process import system
from vecbackends.protocol import Job, UnsupportedError
from vecbench.envs import imports, inspection, vector_wrappers
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import ALIASES, EnvFactory, is_thunk, native_matches, rank_parameter, resolve, start_services
from vecbench.envs.families import pettingzoo
from vecbench.envs.source import local_folders, own_code, source_lines, wrapping_lines
from vecbench.errors import InputError
from vecbench.host import kernel
from vecbench.host.systems import host
from vecbench.model import EnvDefinition
from vecbench.trial.loop import StepLoop

_MATTERS = 0.02  # Stalls under this share of the time don't lengthen a trial.
_WAITING_CPU_SHARE = 0.2  # Low, since on a busy machine even an env that computes gets only part of a CPU.
_CALLERS = ("vecbench.envs.factory", "gymnasium.")
_OLD_API = (
    "it has the old Gym API ({}). Gymnasium's reset(seed, options) returns (observation, info), and its step "
    "returns five values. Update the env, or wrap it in shimmy's GymV21CompatibilityV0."
)


def stall_period(latencies_s: np.ndarray, ends: np.ndarray, reset_s: float) -> int | None:
    """After how many steps the env's slow moments repeat, if they do and they matter."""
    typical_s = float(np.median(latencies_s))
    lengths = set(np.diff(ends, prepend=-1).tolist())
    if len(ends) > 1 and len(lengths) == 1 and reset_s > _MATTERS * typical_s * (length := int(lengths.pop())):
        return length
    if len(latencies_s) < 8:
        return None
    # The third slowest sets the bar, since the host itself causes the odd stall.
    stalls = np.flatnonzero(latencies_s > max(4 * typical_s, np.sort(latencies_s)[-3] / 2))
    if len(stalls) < 3 or latencies_s[stalls].sum() < _MATTERS * latencies_s.sum():
        return None
    gap, count = Counter(np.diff(stalls).tolist()).most_common(1)[0]
    return int(gap) if count >= max(2, 0.5 * (len(stalls) - 1)) else None


class _Stopwatch:
    def __init__(self) -> None:
        self._start_s, self._start_cpu_s = time.perf_counter(), time.process_time()

    @property
    def elapsed_s(self) -> float:
        return time.perf_counter() - self._start_s

    @property
    def mostly_waited(self) -> bool:
        return time.process_time() - self._start_cpu_s + system.thread_tick_s < _WAITING_CPU_SHARE * self.elapsed_s


class Probe:
    def __init__(self, env: EnvDefinition, seed: int) -> None:
        self._definition, self._factory, self._seed = env, EnvFactory(env), seed
        start_services(env)
        self._preloaded = set(sys.modules)

    def load(self) -> dict[str, Any]:
        before, before_mb = host.forks_safely and kernel.count_threads_and_files(), _resident_mb()
        self._factory.load()
        if self._definition.actions.partition(":")[0] not in ("random", "mask", "mask-method"):
            imports.load_callable(self._definition.actions)
        # Any other module may have made a random generator or opened a file, which its forks would all share.
        env = self._definition
        is_known = env.id in ALIASES or (not imports.split(env.id)[0] and resolve(env.id).family is not None)
        is_known = is_known and all(wrapper.startswith("gymnasium.") for wrapper in env.wrappers)
        return {
            "forkable": is_known and host.forks_safely and kernel.count_threads_and_files() == before,
            "import_mb": _resident_mb() - before_mb,
        }

    def meet_vector_wrappers(self) -> dict[str, Any]:
        """It is a phase of its own, since the torch that they may import is no part of the env's footprint."""
        lines = wrapping_lines(vector_wrappers.calls(self._definition))
        return {"vector_api": vector_wrappers.needed_api(self._definition), "vector_source": lines}

    def _make(self, rank: int = 0) -> Any:
        try:
            made = replace(self._factory, rank=rank).unwrapped()
            self._gives_thunk = is_thunk(made)
            env: Any = self._factory.finish(made)
        except TypeError as error:
            *_, (raiser, _) = traceback.walk_tb(error.__traceback__)
            if raiser.f_globals["__name__"].startswith(_CALLERS):  # The call itself failed, and not the code in it.
                raise InputError(f"it can't be made with these kwargs and wrappers: {error}") from error
            raise
        except gym.error.DependencyNotInstalled as error:
            raise UnsupportedError(str(error)) from error
        if not isinstance(env, gym.Env):
            if hasattr(env, "step") and not hasattr(env, "num_envs"):
                raise InputError(_OLD_API.format("it is not a gymnasium.Env"))
            raise InputError(f"the callable must return one gymnasium.Env, not {type(env).__name__}.")
        return env

    def build(self) -> dict[str, Any]:
        before_mb, self._building = _resident_mb(), _Stopwatch()
        self._env = self._make()
        self._vector = BareVector(Job(lambda: self._env, 1, seed=self._seed))
        target, matches, why_not = resolve(self._definition.id), {}, None
        try:
            matches = native_matches(self._definition)
        except UnsupportedError as error:
            why_not = str(error)
        agents = pettingzoo.count_agents(self._env)
        family = pettingzoo.PettingZoo() if agents else target.family
        source = source_lines(self._definition, gives_thunk=self._gives_thunk)
        return {
            "family": family.name if family else None,
            "agents": agents,
            "takes_rank": rank_parameter(self._definition) is not None,
            "matches": matches,
            "no_match_reason": why_not,
            "source": source + (pettingzoo.JOINING_SOURCE if agents else []),
            "source_folders": local_folders(self._definition),
            "env_mb": _resident_mb() - before_mb,
            **inspection.describe(self._env),
        }

    def reset(self) -> dict[str, Any]:
        try:
            inspect.signature(self._env.unwrapped.reset).bind(seed=self._seed)
        except TypeError:
            raise InputError(_OLD_API.format("reset takes no seed")) from None
        start: Any = self._env.reset(seed=self._seed)
        if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[1], dict)):
            raise InputError(_OLD_API.format("reset returns no info"))
        self._first = ([start[0]], [0], [0], [start[1]])
        kind, _, name = self._definition.actions.partition(":")
        if kind == "mask-method" and not self._env.has_wrapper_attr(name):
            raise InputError(f"it has no method {name!r} for --actions {self._definition.actions}.")
        return {
            "build_waits": self._building.mostly_waited,
            "mask_hint": inspection.mask_hint(self._env, start[1]),
            "own_code": own_code(self._preloaded),
        }

    def step(self, seconds: float, most_s: float) -> dict[str, Any]:
        """Step for `seconds`, or up to `most_s` if that may show an episode's end after which a costly reset comes."""
        chooser = make_chooser(self._definition.actions, self._vector, self._seed)
        loop = StepLoop(self._vector, chooser.for_timing(), self._first)
        try:
            loop.run(1)
        except ValueError:
            if len(self._env.unwrapped.step(self._env.action_space.sample())) == 4:
                raise InputError(_OLD_API.format("step returns four values")) from None
            raise
        reward = loop.result[1][0]
        resetting = _Stopwatch()
        loop.result = ([(again := self._env.reset())[0]], [0], [0], [again[1]])
        reset_s, reset_waits = resetting.elapsed_s, resetting.mostly_waited
        latencies_s, flags, stepping = list[float](), bytearray(), _Stopwatch()
        while stepping.elapsed_s < seconds or (
            flags.count(1) < 2 and stepping.elapsed_s < min(400 * reset_s, most_s) / (1 + flags.count(1))
        ):
            turn = loop.run(1 + len(latencies_s) // 16)
            latencies_s += turn.latencies_s
            flags += turn.end_flags
        ends = np.flatnonzero(flags)
        lengths, limit = np.diff(ends, prepend=-1).tolist(), getattr(self._env.spec, "max_episode_steps", None)
        return {
            "odd_reward": f"an array of shape {np.shape(reward)}" if np.ndim(reward) else None,
            "reset_s": reset_s,
            "reset_waits": reset_waits,
            "step_waits": stepping.mostly_waited,
            "episodes_end_together": len(set(lengths)) == 1 and (len(lengths) > 1 or lengths[0] == limit),
            "step_s": float(np.mean(latencies_s)),
            "episode_steps": float((ends[-1] + 1) / len(ends)) if len(ends) else None,
            "stall_period": stall_period(np.array(latencies_s), ends, reset_s),
        }

    def weigh(self) -> dict[str, Any]:
        """What one more env costs. The first one also paid for whatever it imported or cached."""
        before_mb = _resident_mb()
        with suppress(Exception):  # An env that can't exist twice fails in the cases that need it to.
            second = self._make(rank=1)
            second.reset(seed=self._seed + 1)
            grown_mb = _resident_mb() - before_mb
            second.close()
            return {"env_mb": grown_mb}
        return {}

    def close(self) -> None:
        self._env.close()


def _resident_mb() -> float:
    return host.memory_mb(os.getpid(), "private")
