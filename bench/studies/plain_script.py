"""Times vector envs as a user's own script would. It imports nothing of the harness.

`accuracy.py` starts it with an env's id. For each line that names a backend and some seconds, it steps that
backend without a pause, and prints its steps and the time that they took.
"""

import itertools
import sys
import time
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

NUM_ENVS, WORKERS, WARM_UP_S = 8, 2, 0.2


def make_env(env_id: str) -> gym.Env[Any, Any]:
    if not env_id.startswith("ALE/"):
        return gym.make(env_id)
    import ale_py

    gym.register_envs(ale_py)
    env = gym.make(env_id, frameskip=1, obs_type="grayscale", repeat_action_probability=0.0)
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 4)


def build(env_id: str) -> dict[str, Any]:
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    from vecbackends import EnvPoolVecEnv, ShardedVectorEnv

    env_fns: list[Any] = [partial(make_env, env_id)] * NUM_ENVS
    options: dict[str, Any] = {"use_fire_reset": False} if env_id.startswith("ALE/") else {}
    return {
        "subproc": SubprocVecEnv(env_fns),
        "sharded": ShardedVectorEnv(env_fns, workers=WORKERS, autoreset_mode="SameStep", start_method="forkserver"),
        "dummy": DummyVecEnv(env_fns),
        "envpool": EnvPoolVecEnv(env_id.removeprefix("ALE/"), NUM_ENVS, num_threads=WORKERS, **options),
    }


def step_for(env: Any, actions: Any, seconds: float) -> tuple[int, float]:
    calls, start_s = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - start_s) < seconds:
        env.step(next(actions))
        calls += 1
    return calls * NUM_ENVS, elapsed_s


def main() -> None:
    envs = build(sys.argv[1])
    space = envs["dummy"].action_space
    actions = itertools.cycle([np.array([space.sample() for _ in range(NUM_ENVS)]) for _ in range(1000)])
    for env in envs.values():
        env.reset()
    print("ready", flush=True)
    for line in sys.stdin:
        backend, seconds = line.split()
        step_for(envs[backend], actions, WARM_UP_S)
        print(*step_for(envs[backend], actions, float(seconds)), flush=True)
    for env in envs.values():
        env.close()


if __name__ == "__main__":
    main()
