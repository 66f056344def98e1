"""Checks that agents learn on EnvPool as they do on DummyVecEnv: `make learning`.

results/studies/envpool.md holds the figures.
"""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import ale_py
import gymnasium as gym
import pandas as pd
import torch
from gymnasium.vector.utils import batch_space
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import DummyVecEnv

import parts
from vecbackends import EnvPoolVecEnv
from vecbench.report.wording import number
from vecbench.training import recipes


def _describe(episodes: Any) -> str:
    means = [f"{number(episodes[key].mean())} ± {number(2 * episodes[key].sem())}" for key in "rl"]
    return ", ".join([f"{len(episodes):,}", *means])


def cartpole() -> parts.Rows:
    """PPO for 25,000 steps with 5 seeds, each judged on 10 episodes of Gymnasium's own env."""
    torch.set_num_threads(1)
    backends: dict[str, Any] = {"dummy": DummyVecEnv, "envpool": lambda fns: EnvPoolVecEnv("CartPole-v1", len(fns))}
    returns: dict[str, list[float]] = {name: [] for name in backends}
    for name, backend in backends.items():
        for seed in range(5):
            with closing(make_vec_env("CartPole-v1", 8, vec_env_cls=backend)) as env:
                model = PPO("MlpPolicy", env, seed=seed, **recipes.SETTINGS["ppo", "classic"]).learn(25_000)
            mean: Any = evaluate_policy(model, make_vec_env("CartPole-v1", 10, seed=99), 10)[0]
            returns[name].append(round(mean))
    cells = {f"`{name}`": ", ".join(map(str, own)) for name, own in returns.items()}
    yield {"Job": "PPO on CartPole, 25,000 steps: return on Gymnasium's env, 5 seeds", **cells}
    if statistics.fmean(returns["envpool"]) < 0.8 * statistics.fmean(returns["dummy"]):
        sys.exit("PPO learnt less on EnvPool.")


def _random_play(job: str, make: Callable[..., Any], env_id: str, episodes: int) -> dict[str, str]:
    backends: dict[str, Any] = {"dummy": DummyVecEnv, "envpool": EnvPoolVecEnv.from_env_fns}
    row = {"Job": job}
    for name, backend in backends.items():
        played: list[list[dict[str, float]]] = [[] for _ in range(8)]
        with closing(make(env_id, 8, seed=0, vec_env_cls=backend)) as env:
            actions = batch_space(env.action_space, 8)
            actions.seed(0)
            env.reset()
            while min(map(len, played)) < episodes // 8:  # As many from each env, or short ones would count too often.
                for own, info in zip(played, env.step(actions.sample())[3], strict=True):
                    own.extend([info["episode"]] if "episode" in info else [])
        row[f"`{name}`"] = _describe(pd.DataFrame([episode for own in played for episode in own[: episodes // 8]]))
    return row


def breakout() -> parts.Rows:
    """400 games of random play on each side."""
    gym.register_envs(ale_py)
    yield _random_play("Random play on Breakout: games, score, frames", make_atari_env, "BreakoutNoFrameskip-v4", 400)


def no_common_start() -> parts.Rows:
    """Random play on the envs that draw other random numbers in EnvPool."""
    for env_id, episodes in {
        "LunarLander-v3": 2000,
        "BipedalWalker-v3": 160,
        "FrozenLake-v1": 8000,
        "CliffWalkingSlippery-v1": 40,
    }.items():
        yield _random_play(f"Random play on {env_id}: episodes, return, length", make_vec_env, env_id, episodes)


def zoo() -> parts.Rows:
    """Brief trainings through the launcher, whose models the Zoo's own enjoy script then loads."""
    jobs = [
        ("a2c", "HalfCheetah-v4", ["-n", "12000", "-params", "n_envs:4"]),
        ("ppo", "BreakoutNoFrameskip-v4", ["-n", "4096", "-params", "n_epochs:1"]),
    ]
    for algo, env, flags in jobs:
        shapes, row = set(), {"Job": f"Zoo, {algo.upper()} on {env}, {flags[1]} steps: episodes, return, length"}
        for backend in ("dummy", "envpool"):
            with tempfile.TemporaryDirectory() as logs:
                job = ["--algo", algo, "--env", env, "-f", logs, "--seed", "0"]
                for module, more in (
                    ("vecbackends.zoo", ["--vec-env", backend, "--eval-freq", "-1", *flags]),
                    ("rl_zoo3.enjoy", ["--no-render", "-n", "10"]),
                ):
                    done = subprocess.run([sys.executable, "-m", module, *job, *more], capture_output=True, text=True)
                    if done.returncode or (module == "vecbackends.zoo" and "ep_rew_mean" not in done.stdout):
                        sys.exit(done.stdout + done.stderr)
                folder = Path(logs, algo, f"{env}_1")
                shapes.add((A2C if algo == "a2c" else PPO).load(folder / f"{env}.zip").observation_space.shape)
                episodes: Any = load_results(str(folder))
            row[f"`{backend}`"] = _describe(episodes)
        yield row
        if len(shapes) > 1:
            sys.exit("The observation shapes differ.")


if __name__ == "__main__":
    parts.main(cartpole, breakout, no_common_start, zoo)
