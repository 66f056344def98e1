"""Measures what the sharded envs add to stepping: `make lockstep`, or `make lockstep ARGS=workers` for one part.

docs/sharded.md holds the figures. Run nothing else meanwhile.
"""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

import parts
import vecbackends
from bare_lockstep import BareLockstep
from vecbench import SyntheticEnv
from vecbench.envs.factory import EnvFactory
from vecbench.model import EnvDefinition
from vecbench.plan.builtin import MAIN_ENVS
from vecbench.report.wording import number
from vecbench.stats import intervals

_BUILDS, _TURNS, _TURN_S = 8, 30, 0.04
_BARE = "The bare loop"


def _contenders(env_fns: list[Any]) -> Iterator[tuple[str, Any]]:
    gymnasium = partial(vecbackends.ShardedVectorEnv, env_fns, workers=2, autoreset_mode="SameStep")
    yield _BARE, BareLockstep(env_fns, 2)
    yield "`ShardedVectorEnv`", gymnasium()
    yield "`ShardedVecEnv`", vecbackends.ShardedVecEnv(env_fns, workers=2)
    yield "`ShardedVectorEnv` with `isolate=False`", gymnasium(isolate=False)
    yield '`ShardedVectorEnv` with `transport="pipe"`', gymnasium(transport="pipe")


def _seconds(step: Callable[[Any], object], actions: Iterator[Any], calls: int) -> float:
    start_s = time.perf_counter()
    for batch in itertools.islice(actions, calls):
        step(batch)
    return time.perf_counter() - start_s


def _call_times_s(env: str, seed: int) -> dict[str, float]:
    """The mean time of a call for each contender, from new processes that take turns in shuffled order."""
    with ExitStack() as stack:
        factory = EnvFactory(EnvDefinition(env, env))
        built = {name: stack.enter_context(closing(own)) for name, own in _contenders([factory] * 8)}
        for name in built.keys() - {_BARE}:
            built[name].reset()
        (space := built["`ShardedVectorEnv`"].action_space).seed(seed)
        batches = [space.sample() for _ in range(1000)]
        turns = {name: partial(_seconds, own.step, itertools.cycle(batches)) for name, own in built.items()}
        calls, generator = max(8, round(20 * _TURN_S / turns[_BARE](20))), random.Random(seed)
        spent_s = dict.fromkeys(built, 0.0)
        for _ in range(_TURNS):
            for name in generator.sample(list(built), len(built)):
                turns[name](calls // 4)
                spent_s[name] += turns[name](calls)
        return {name: total_s / _TURNS / calls for name, total_s in spent_s.items()}


def bare_loop() -> parts.Rows:
    """8 envs on 2 workers, as a share of the bare loop's rate, over 8 builds."""
    table: dict[str, dict[str, str]] = {}
    for env in MAIN_ENVS:
        builds = [_call_times_s(env, seed) for seed in range(_BUILDS)]
        for name in builds[0]:
            share = intervals.ratio([own[_BARE] / own[name] for own in builds])
            rate = f"{number(8 / statistics.fmean(own[name] for own in builds))} steps/s"
            cell = rate if name == _BARE else f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
            table.setdefault(name, {})[env] = cell
    for name, cells in table.items():
        yield {"8 envs": name, **cells}


def workers() -> parts.Rows:
    """The caller's time for a call, with one env a worker that sleeps for 5 ms a step. Medians of 10 turns."""
    make, calls = partial(SyntheticEnv, step_ms=5, sleep=True, episode_steps=10**6), 20
    with ExitStack() as stack:
        built = {
            count: stack.enter_context(closing(vecbackends.ShardedVectorEnv([make] * count, workers=count)))
            for count in (1, 2, 4, 8, 16, 32, 64)
        }
        times: dict[int, list[tuple[float, float]]] = {count: [] for count in built}
        for env in built.values():
            env.reset()
        for count in [*built] * 10:
            actions, cpu_s = itertools.repeat(np.zeros(count, int)), time.thread_time()
            times[count].append((_seconds(built[count].step, actions, calls), time.thread_time() - cpu_s))
    for count, turns in times.items():
        wall_us, cpu_us = (statistics.median(own) / calls * 1e6 for own in zip(*turns, strict=True))
        yield {
            "Workers": str(count),
            "A call takes": f"{wall_us / 1000:.1f} ms",
            "The caller's CPU time in it": f"{number(cpu_us)} µs",
            "For each worker": f"{cpu_us / count:.0f} µs",
        }


if __name__ == "__main__":
    parts.main(bare_loop, workers)
