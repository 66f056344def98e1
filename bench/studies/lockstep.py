"""Measures what the sharded envs add to stepping: `make lockstep`, or `make lockstep ARGS=workers` for one part.

results/studies/sharded.md holds the figures. Run nothing else meanwhile.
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
from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.utils import batch_space

import parts
import vecbackends
from bare_lockstep import BareLockstep
from vecbench import SyntheticEnv
from vecbench.envs.factory import EnvFactory
from vecbench.host.budget import read_budget
from vecbench.model import EnvDefinition
from vecbench.plan.builtin import MAIN_ENVS
from vecbench.report.wording import number
from vecbench.stats import intervals

_BUILDS, _TURNS, _TURN_S = 16, 8, 0.1
_PAUSE_S = 0.01
"""Between turns, so that the workers of the last contender have stopped polling."""
_BARE = "The bare loop"
Contenders = dict[str, Callable[[list[Any]], Any]]
"""Each builds a vector env from factories."""
_GYMNASIUM = partial(vecbackends.ShardedVectorEnv, autoreset_mode="SameStep")


def _seconds(step: Callable[[Any], object], actions: Iterator[Any], calls: int) -> float:
    start_s = time.perf_counter()
    for batch in itertools.islice(actions, calls):
        step(batch)
    return time.perf_counter() - start_s


def _call_times_s(contenders: Contenders, env: str, num_envs: int, seed: int) -> dict[str, float]:
    """The mean time of a call for each contender, from new processes that take turns in shuffled order."""
    with ExitStack() as stack:
        factory = EnvFactory(EnvDefinition(env, env))
        built = {name: stack.enter_context(closing(build([factory] * num_envs))) for name, build in contenders.items()}
        space = batch_space(stack.enter_context(closing(factory())).action_space, num_envs)
        space.seed(seed)
        batches = [space.sample() for _ in range(1000)]
        turns = {name: partial(_seconds, own.step, itertools.cycle(batches)) for name, own in built.items()}
        for own in built.values():
            own.reset()
        calls = max(8, round(20 * _TURN_S / min(turns[_BARE](20) for _ in range(3))))
        generator = random.Random(seed)
        spent_s = dict.fromkeys(built, 0.0)
        for _ in range(_TURNS):
            for name in generator.sample(list(built), len(built)):
                time.sleep(_PAUSE_S)
                turns[name](calls // 4)
                spent_s[name] += turns[name](calls)
        return {name: total_s / _TURNS / calls for name, total_s in spent_s.items()}


def _shares_of_the_bare_loop(contenders: Contenders, num_envs: int, builds: int) -> parts.Rows:
    table: dict[str, dict[str, str]] = {}
    for env in MAIN_ENVS:
        times_s = [_call_times_s(contenders, env, num_envs, seed) for seed in range(builds)]
        for name in contenders:
            share = intervals.ratio([own[_BARE] / own[name] for own in times_s])
            rate = f"{number(num_envs / statistics.fmean(own[name] for own in times_s))} steps/s"
            cell = rate if name == _BARE else f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
            table.setdefault(name, {})[env] = cell
    for name, cells in table.items():
        yield {f"{num_envs} envs": name, **cells}


def bare_loop() -> parts.Rows:
    """8 envs on a worker for each CPU, as a share of the bare isolated loop's rate."""
    contenders: Contenders = {
        _BARE: partial(BareLockstep, workers=min(8, read_budget().whole_cpus)),
        "`ShardedVectorEnv`": _GYMNASIUM,
        "`ShardedVecEnv`": vecbackends.ShardedVecEnv,
        '`ShardedVecEnv` with `start_method="fork"`': partial(vecbackends.ShardedVecEnv, start_method="fork"),
        "`ShardedVectorEnv` with `isolate=False`": partial(_GYMNASIUM, isolate=False),
    }
    yield from _shares_of_the_bare_loop(contenders, 8, _BUILDS)


def worker_counts() -> parts.Rows:
    """4 envs for each CPU, on fewer workers than CPUs, as many, and more. The bare loop has one for each CPU."""
    cpus = read_budget().whole_cpus
    contenders: Contenders = {_BARE: partial(BareLockstep, workers=cpus)}
    for count in sorted({max(1, cpus // 2), max(1, cpus - 1), cpus, 2 * cpus}):
        contenders[f"`ShardedVectorEnv`, `workers={count}`"] = partial(_GYMNASIUM, workers=count)
    contenders["`AsyncVectorEnv`"] = partial(AsyncVectorEnv, autoreset_mode="SameStep")
    yield from _shares_of_the_bare_loop(contenders, 4 * cpus, _BUILDS // 4)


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
    parts.main(bare_loop, worker_counts, workers)
