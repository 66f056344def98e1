"""Measures `restarts`: `make restarts`, or `make restarts ARGS=cost` for one part.

results/studies/sharded.md holds the figures. Workers import this file, so it imports Stable-Baselines3 late.
"""

import gc
import logging
import os
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

import parts
import vecbackends
from vecbackends import ShardedVectorEnv
from vecbench.envs.factory import EnvFactory
from vecbench.model import EnvDefinition

_KILL_EVERY_S, _TRAINING_STEPS = 2, 100_000
_ROUNDS, _TURNS, _TURN_S, _SETTLE_S = 30, 16, 0.02, 0.008


@contextmanager
def _counted_restarts() -> Iterator[Callable[[], int]]:
    """It keeps no record, which would look like a leak."""
    log, counts = logging.getLogger("vecbackends"), Counter[str]()

    def count(_: logging.LogRecord) -> bool:
        counts["restarts"] += 1
        return False

    log.addFilter(count)
    try:
        yield counts.total
    finally:
        log.removeFilter(count)


def _train(seed: int, kills: bool, folder: str) -> tuple[float, list[int]]:
    """With the RL Zoo's settings. Gives the policy's return, and the length of each whole episode that it saw."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    kind: Any = partial(vecbackends.ShardedVecEnv, workers=2, restarts=1000)
    env: Any = make_vec_env("CartPole-v1", 8, seed, monitor_dir=folder, vec_env_cls=kind)
    lengths: list[int] = []
    ages, rng, killer = np.zeros(8, int), random.Random(seed), threading.Timer(0, int)

    def after_step(names: dict[str, Any], _: dict[str, Any]) -> bool:
        nonlocal killer
        ages[:] += 1
        lengths.extend(int(ages[row]) for row in np.flatnonzero(names["dones"]) if "restart" not in names["infos"][row])
        ages[names["dones"]] = 0
        if kills and not killer.is_alive():
            (killer := threading.Timer(_KILL_EVERY_S, rng.choice(env.processes).kill)).start()
        return True

    with closing(env):
        tuned: dict[str, Any] = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
        falling: dict[str, Any] = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
        model = PPO("MlpPolicy", env, seed=seed, **tuned, **falling).learn(_TRAINING_STEPS, after_step)
        killer.cancel()
    return float(np.mean(evaluate_policy(model, make_vec_env("CartPole-v1", 4, 99), 20)[0])), lengths


def training() -> parts.Rows:
    """PPO on CartPole, while a random worker gets SIGKILL after every 2 s of training."""
    import torch
    from stable_baselines3.common.monitor import load_results

    torch.set_num_threads(1)
    for seed in range(3):
        with tempfile.TemporaryDirectory() as calm, tempfile.TemporaryDirectory() as folder:
            usual = _train(seed, False, calm)[0]
            with _counted_restarts() as restarts:
                disturbed, lengths = _train(seed, True, folder)
            logged = load_results(folder)
        seen, written = Counter(lengths), Counter(logged.l[logged.r == logged.l])
        yield {
            "Seed": str(seed),
            "Return without kills": f"{usual:.0f}",
            "With": f"{disturbed:.0f}",
            "Restarts": str(restarts()),
            "Whole episodes": str(seen.total()),
            "Of those, in `monitor.csv`": str((seen & written).total()),
            "Other rows there": str(len(logged) - (seen & written).total()),
        }


class Fragile(gym.Wrapper[Any, Any, Any, Any]):
    """The actions from 2 on raise, die and hang."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self.action_space = gym.spaces.Discrete(5)

    def step(self, action: Any) -> Any:
        if action == 2:
            raise ValueError("The simulator has crashed.")
        if action == 3:
            os._exit(1)
        if action == 4:
            time.sleep(600)
        return self.env.step(action)


def _held() -> dict[str, str]:
    gc.collect()
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {
        "Processes": str(len(family)),
        "Open files": str(sum(each.num_fds() for each in family)),
        "Files in /dev/shm": str(len(list(Path("/dev/shm").iterdir()))),
        "The caller's memory": f"{family[0].memory_info().rss / 2**20:.1f} MB",
        "The others'": f"{sum(each.memory_info().rss for each in family[1:]) / 2**20:.1f} MB",
    }


def leaks() -> parts.Rows:
    """Exceptions, deaths and hangs in equal shares, in random envs."""
    ways: dict[str, Any] = {
        "`fork`, `send` and `recv`": {"start_method": "fork", "batch_size": 4},
        "`forkserver`, lock-step": {"start_method": "forkserver"},
    }
    for way, options in ways.items():
        rng = random.Random(0)
        env = ShardedVectorEnv(
            [Fragile] * 4, workers=2, restarts=2000, step_timeout=0.1, autoreset_mode="SameStep", **options
        )
        with closing(env), _counted_restarts() as restarts:
            env.reset(seed=0)
            for goal in (100, 1000):
                while restarts() < goal:
                    actions = np.zeros(4, int)
                    actions[rng.randrange(4)] = rng.randrange(5)
                    if env.batch_size:
                        env.send(actions, range(4))
                        env.recv()
                    else:
                        env.step(actions)
                yield {"Workers": way, "Restarts": f"{restarts():,}", **_held()}


def _stepper(env_id: str, front: str, restarts: int, stack: ExitStack) -> Callable[[], object]:
    env_fns, options = [EnvFactory(EnvDefinition(env_id, env_id))] * 8, {"restarts": restarts, "start_method": "fork"}
    kind: Any = vecbackends.ShardedVecEnv if front == "`ShardedVecEnv`" else ShardedVectorEnv
    env = stack.enter_context(closing(kind(env_fns, **options, **({"batch_size": 4} if "recv" in front else {}))))
    space = getattr(env, "single_action_space", env.action_space)
    space.seed(0)
    actions = np.array([space.sample() for _ in range(8)])
    if "recv" in front:
        env.async_reset()
        return lambda: env.send(actions[:4], env.recv()[4]["env_id"])
    env.reset()
    return partial(env.step, actions)


def _turn(step: Callable[[], object], seconds: float) -> np.ndarray:
    """Its time and its calls."""
    start_s, calls = time.perf_counter(), 0
    while (elapsed_s := time.perf_counter() - start_s) < seconds:
        step()
        calls += 1
    return np.array([elapsed_s, calls])


def _costs(*fronts: str) -> parts.Rows:
    """The time of a call with `restarts` over that without, while nothing fails. Each round builds both anew."""
    from scipy import stats

    rng = random.Random(0)
    for env_id in ("CartPole-v1", "HalfCheetah-v5"):
        row = {"Env": env_id}
        for front in fronts:
            ratios = []
            for _ in range(_ROUNDS):
                with ExitStack() as stack:
                    steppers = {own: _stepper(env_id, front, own, stack) for own in rng.sample([0, 9], 2)}
                    totals = dict.fromkeys(steppers, np.zeros(2))
                    for own in [*steppers, *reversed(steppers)] * _TURNS:
                        _turn(steppers[own], _SETTLE_S)  # The other's workers still poll.
                        totals[own] = totals[own] + _turn(steppers[own], _TURN_S)
                ratios.append(np.log(np.divide(*totals[9]) / np.divide(*totals[0])))
            low, high = np.expm1(stats.ttest_1samp(ratios, 0).confidence_interval())
            row[front] = f"{np.expm1(np.mean(ratios)):+.1%} ({low:+.1%} to {high:+.1%})"
        yield row


def cost() -> parts.Rows:
    """What `restarts` costs in lock-step."""
    return _costs("`ShardedVecEnv`", "`ShardedVectorEnv`")


def cost_of_recv() -> parts.Rows:
    """What `restarts` costs with a batch size of 4."""
    return _costs("`send` and `recv`")


if __name__ == "__main__":
    parts.main(training, leaks, cost, cost_of_recv)
