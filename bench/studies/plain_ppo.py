"""Trains PPO as a user's own script would, without end. It imports nothing of the harness.

`ppo.py` starts it with an env's id, a backend, the number of epochs or 0 for the usual, and the names of any lines to
add. It prints a word when it starts to collect and to learn, and with the first a digest of its weights.
"""

import hashlib
import sys
from functools import partial
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

from plain_script import NUM_ENVS, WORKERS, make_env
from vecbackends import OneThreadCallback, ShardedVecEnv

ATARI = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4, "clip_range": 0.1, "ent_coef": 0.01}


class Announcer(BaseCallback):
    def _on_rollout_start(self) -> None:
        weights = torch.nn.utils.parameters_to_vector(self.model.policy.parameters()).detach().numpy()
        print("collecting", hashlib.sha1(weights.tobytes()).hexdigest(), flush=True)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        print("learning", flush=True)


def build(env_id: str, backend: str) -> Any:
    if backend == "envpool":
        from vecbackends import EnvPoolVecEnv

        options: dict[str, Any] = {"use_fire_reset": False} if env_id.startswith("ALE/") else {}
        return EnvPoolVecEnv(env_id.removeprefix("ALE/"), NUM_ENVS, num_threads=WORKERS, **options)
    kinds: dict[str, Any] = {
        "dummy": DummyVecEnv,
        "subproc": SubprocVecEnv,
        "sharded": partial(ShardedVecEnv, cast=True),
    }
    return kinds[backend]([partial(make_env, env_id)] * NUM_ENVS)


def main(env_id: str, backend: str, epochs: str, *lines: str) -> None:
    if "set-threads" in lines:
        torch.set_num_threads(torch.get_num_threads())
    env, is_atari = VecMonitor(build(env_id, backend)), env_id.startswith("ALE/")
    settings: dict[str, Any] = (ATARI if is_atari else {}) | ({"n_epochs": int(epochs)} if int(epochs) else {})
    model = PPO("CnnPolicy" if is_atari else "MlpPolicy", env if is_atari else VecNormalize(env), seed=0, **settings)
    model.set_logger(Logger(None, []))
    model.learn(10**9, callback=[Announcer(), *([OneThreadCallback()] if "one-thread" in lines else [])])


if __name__ == "__main__":
    main(*sys.argv[1:])
