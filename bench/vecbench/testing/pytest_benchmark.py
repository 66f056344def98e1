"""The step loop under pytest-benchmark."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Job, NativeTask, UnsupportedError
from vecbench.envs import inspection
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory, native_matches
from vecbench.errors import InputError, unknown
from vecbench.model import EnvDefinition
from vecbench.trial.loop import Calls, StepLoop, Tally


def _native_task(env: object, library: str, actions: str) -> NativeTask:
    matches = native_matches(EnvDefinition(env, env, actions=actions)) if isinstance(env, str) else {}
    if (match := matches.get(library)) is None:
        raise UnsupportedError(f"{library} has no env that does this one's work.")
    return NativeTask(match.task_id, match.options)


def microbench(
    benchmark: Any,
    env: str | Callable[[], gym.Env[Any, Any]],
    backend: str = "gym-sync",
    *,
    num_envs: int = 4,
    workers: int = 2,
    calls: int = 50,
    actions: str = "random",
) -> float:
    """Time `calls` calls of the step loop with pytest-benchmark's `benchmark` fixture.

    `env` is what `--env` takes, or a function that returns one env. Returns the steps per second, total steps
    over total time, which also go to `benchmark.extra_info["steps_per_s"]`.
    """
    if backend not in registry.locations():
        raise unknown("backend", backend, registry.locations())
    if min(num_envs, workers, calls) < 1:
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
        vector = chosen.build(replace(job, native=native, fixed_shape=facts["fixed_shape"], nested=facts["nested"]))
    except UnsupportedError as error:
        raise InputError(f"{backend} can't run this env: {error}") from None
    with closing(vector):
        loop = StepLoop(vector, make_chooser(actions, vector, 0).for_timing(), vector.reset())
        tally, turns = Tally(vector), list[Calls]()
        tally.add(loop.run(calls))
        benchmark(lambda: turns.append(loop.run(calls)))
    steps_per_s = sum(tally.add(turn)[0] for turn in turns) / sum(turn.end_s - turn.start_s for turn in turns)
    benchmark.extra_info.update(
        steps_per_s=steps_per_s,
        fps=steps_per_s * facts["frame_skip"],
        backend=backend,
        num_envs=num_envs,
        workers=job.workers,
        calls=calls,
    )
    return steps_per_s
