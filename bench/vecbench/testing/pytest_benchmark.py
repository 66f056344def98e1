"""The step loop under pytest-benchmark."""

import math
import os
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Job, NativeTask, UnsupportedError, Vector
from vecbench.envs import inspection
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory, native_matches
from vecbench.errors import InputError, unknown
from vecbench.host.systems import host
from vecbench.model import EnvDefinition
from vecbench.stats.lives import growth, holds_whole_episodes
from vecbench.trial.loop import StepLoop, Tally

_LEAST_S, _MOST_S, _TURN_S = 1.0, 30.0, 0.02
_FEWEST_CALLS = 50


def _native_task(env: object, library: str, actions: str) -> NativeTask:
    matches = native_matches(EnvDefinition(env, env, actions=actions)) if isinstance(env, str) else {}
    if (match := matches.get(library)) is None:
        raise UnsupportedError(f"{library} has no env that does this one's work.")
    return NativeTask(match.task_id, match.options)


@dataclass(frozen=True)
class _Life:
    figures: dict[str, Any]
    """For `extra_info`."""
    episode_calls: int
    """The calls until each env had had an episode, or 0 if they never did."""


def _children() -> set[int]:
    return {child.pid for child in psutil.Process().children(recursive=True)}


def _live(loop: StepLoop, vector: Vector, pids: set[int]) -> _Life:
    """Step over whole episodes, as a pair of the gate does. `pids` are the processes whose memory counts."""
    tally, ended, memory_mb = Tally(vector), [0], list[tuple[int, float]]()
    tally.add(loop.run(1))
    steps, elapsed_s, calls, calls_so_far, episode_calls, is_over = 0, 0.0, 1, 0, 0, False
    while not is_over:
        made = loop.run(calls)
        more_steps, more_episodes, _ = tally.add(made)
        steps, elapsed_s, calls_so_far = steps + more_steps, elapsed_s + made.end_s - made.start_s, calls_so_far + calls
        ended.append(ended[-1] + more_episodes)
        if not episode_calls and ended[-1] >= vector.all_envs:
            ends = np.frombuffer(made.end_flags, np.uint8).reshape(calls, -1, vector.num_envs).any(axis=1).sum(axis=1)
            later = int((ended[-2] + ends.cumsum() >= vector.all_envs).sum()) - 1
            episode_calls = 1 + calls_so_far - later + vector.resets_next_step
        is_whole = holds_whole_episodes(ended, len(ended) - 1, vector.all_envs)
        is_over = elapsed_s > _MOST_S or (is_whole and elapsed_s > _LEAST_S and ended[-2] >= 2 * vector.all_envs)
        if is_whole:
            memory_mb.append((steps, sum(host.memory_mb(pid, "private") for pid in pids)))
        calls = max(1, min(2 * calls, round(_TURN_S * calls_so_far / elapsed_s)))
    grown = growth(memory_mb)
    figures = {"steps_per_s": steps / elapsed_s, "steps": steps, "episodes": ended[-1]}
    return _Life(figures | {"growth_mb_per_million_steps": grown and grown.mb_per_million_steps}, episode_calls)


def microbench(
    benchmark: Any,
    env: str | Callable[[], gym.Env[Any, Any]],
    backend: str = "gym-sync",
    *,
    num_envs: int = 4,
    workers: int = 2,
    calls: int | None = None,
    actions: str = "random",
) -> float:
    """Time the step loop with pytest-benchmark's `benchmark` fixture, in rounds of `calls` calls or of whole episodes.

    `env` is what `--env` takes, or a function that returns one env. Returns the steps per second over the whole
    episodes that come before those rounds, which also go to `benchmark.extra_info["steps_per_s"]`.
    """
    if backend not in registry.locations():
        raise unknown("backend", backend, registry.locations())
    if min(num_envs, workers, 1 if calls is None else calls) < 1:
        raise InputError("num_envs, workers and calls must each be at least 1.")
    chosen = registry.get(backend)
    job = Job(
        env_fn=EnvFactory(EnvDefinition(env, env)) if isinstance(env, str) else env,
        num_envs=num_envs,
        workers=1 if chosen.ceiling else chosen.fitted_workers(min(workers, num_envs), num_envs),
        start_method=system.start_methods[0] if chosen.has_start_method else None,
    )
    try:
        if missing := chosen.missing():
            raise UnsupportedError(missing)
        with closing(job.env_fn()) as sample:
            facts = inspection.describe(sample)
        native = _native_task(env, chosen.native, actions) if chosen.native else None
        others, start_s = _children(), time.perf_counter()
        vector = chosen.build(replace(job, native=native, fixed_shape=facts["fixed_shape"], nested=facts["nested"]))
    except UnsupportedError as error:
        raise InputError(f"{backend} can't run this env: {error}") from None
    with closing(vector):
        first, startup_s = vector.reset(), time.perf_counter() - start_s
        loop = StepLoop(vector, make_chooser(actions, vector, 0).for_timing(), first)
        life = _live(loop, vector, {os.getpid(), *_children()} - others)
        period = life.episode_calls or 1
        calls = calls or period * math.ceil(_FEWEST_CALLS / period)
        benchmark(lambda: loop.run(calls))
    if not life.episode_calls:
        warnings.warn(f"No whole episode fitted in {_MOST_S:g} s, so the figures leave out resets.", stacklevel=2)
    steps_per_s: float = life.figures["steps_per_s"]
    benchmark.extra_info.update(
        life.figures,
        fps=steps_per_s * facts["frame_skip"],
        startup_s=startup_s,
        backend=backend,
        num_envs=num_envs,
        workers=job.workers,
        calls=calls,
    )
    return steps_per_s
