"""A part of `make ppo`: does it pay to let half of the envs step while the policy runs on the other half?"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from typing import Any

import numpy as np

import parts
from plain_script import NUM_ENVS, make_env
from vecbackends import ShardedVectorEnv
from vecbench.report.wording import with_interval
from vecbench.stats import intervals

Policy = Callable[[np.ndarray], np.ndarray]
Loop = Iterator[None]
"""It yields each time that all the envs have taken a step."""
BUILDS, TURNS, TURN_S = 4, 8, 0.15


def _in_lockstep(env_fn: Any, policy: Policy) -> Loop:
    with closing(ShardedVectorEnv([env_fn] * NUM_ENVS)) as envs:
        observations, _ = envs.reset(seed=0)
        while True:
            observations, *_ = envs.step(policy(observations))
            yield


def _in_halves(env_fn: Any, policy: Policy) -> Loop:
    """Each half has a worker of its own."""
    with ExitStack() as built:
        both = [built.enter_context(closing(ShardedVectorEnv([env_fn] * (NUM_ENVS // 2), workers=1))) for _ in range(2)]
        for envs in both:
            envs.step_async(policy(envs.reset(seed=0)[0]))
            built.callback(envs.step_wait)
        while True:
            for envs in both:
                envs.step_async(policy(envs.step_wait()[0]))
            yield


def _first_ready(env_fn: Any, policy: Policy) -> Loop:
    with closing(ShardedVectorEnv([env_fn] * NUM_ENVS, batch_size=NUM_ENVS // 2)) as envs:
        envs.async_reset(seed=0)
        while True:
            for _ in range(2):
                observations, *_, info = envs.recv()
                envs.send(policy(observations), info["env_id"])
            yield


def _rate(loop: Loop, seconds: float) -> float:
    calls, start_s = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - start_s) < seconds:
        next(loop)
        calls += 1
    return calls / elapsed_s


def halves() -> parts.Rows:
    """Collecting with Stable-Baselines3's policies on 8 envs, over lockstep with one torch thread."""
    from stable_baselines3 import PPO

    from vecbackends import one_torch_thread

    ways: dict[str, tuple[Callable[..., Loop], Any]] = {
        "Lockstep, one thread": (_in_lockstep, one_torch_thread),
        "Lockstep, torch's default threads": (_in_lockstep, nullcontext),
        "Two halves, one thread": (_in_halves, one_torch_thread),
        "`send` and `recv` with `batch_size=4`, one thread": (_first_ready, one_torch_thread),
    }
    columns = {}
    for kind, env_id in (("MlpPolicy", "HalfCheetah-v5"), ("CnnPolicy", "ALE/Pong-v5")):
        env_fn, rates = partial(make_env, env_id), np.zeros((len(ways), BUILDS))
        model = PPO(kind, env_fn(), seed=0)

        def policy(observations: np.ndarray, model: Any = model) -> Any:
            return model.predict(observations)[0]

        for build in range(BUILDS):
            loops = [(place, way(env_fn, policy), threads) for place, (way, threads) in enumerate(ways.values())]
            for _ in range(TURNS):
                for place, loop, threads in random.sample(loops, len(loops)):
                    with threads():
                        next(loop)
                        _rate(loop, TURN_S / 5)
                        rates[place, build] += _rate(loop, TURN_S)
        columns[f"`{kind}` on {env_id}"] = [intervals.ratio((own / rates[0]).tolist()) for own in rates]
    for place, name in list(enumerate(ways))[1:]:
        yield {"Loop": name} | {heading: with_interval(own[place], ratio=True) for heading, own in columns.items()}
