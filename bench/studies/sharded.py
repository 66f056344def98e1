"""Measures the sharded engine: `make sharded`, or `make sharded ARGS=start_up` for one part.

results/studies/sharded.md holds the figures. Run nothing else meanwhile.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

import parts
from vecbackends import ShardedVectorEnv
from vecbackends.sharded.spinning import SPIN_S

START_UP = """
import json, sys, time
from functools import partial
import gymnasium as gym, psutil
{top}
def weigh():
    return sum(each.memory_full_info().pss for each in [psutil.Process(), *psutil.Process().children(True)]) / 2**20

if __name__ == "__main__":
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv
    from vecbackends import ShardedVecEnv
    kind = SubprocVecEnv if sys.argv[1] == "subproc" else partial(ShardedVecEnv, workers=4)
    before_mb, start_s = weigh(), time.perf_counter()
    env = {build}
    env.reset()
    print(json.dumps([time.perf_counter() - start_s, weigh() - before_mb]))
    env.close()
"""


def start_up() -> parts.Rows:
    """Four CartPole workers in a script that has imported Stable-Baselines3: median seconds and added MB of 3."""
    plain, helper = 'kind([partial(gym.make, "CartPole-v1")] * 4)', 'make_vec_env("CartPole-v1", 4, vec_env_cls=kind)'
    ways = {"Plain Gymnasium factories": ("", plain), "`make_vec_env`": ("import stable_baselines3", helper)}
    with tempfile.TemporaryDirectory() as folder:
        for way, (top, build) in ways.items():
            (script := Path(folder, "start.py")).write_text(START_UP.format(top=top, build=build))
            found: dict[str, list[list[float]]] = {"subproc": [], "sharded": []}
            for backend in [*found] * 3:
                found[backend].append(json.loads(subprocess.check_output([sys.executable, script, backend])))
            row = {"Envs made by": way}
            for heading, own in zip(("`SubprocVecEnv`", "`ShardedVecEnv`"), found.values(), strict=True):
                seconds, megabytes = map(statistics.median, zip(*own, strict=True))
                row[heading] = f"{seconds:.2g} s, {megabytes:.0f} MB"
            yield row


def soak() -> parts.Rows:
    """A million calls, some after pauses around the length of the spin. A lost wake-up would hang."""
    generator, calls = np.random.default_rng(0), 10**6
    pauses_s = generator.uniform(0, 2 * SPIN_S, calls) * (generator.random(calls) < 0.005)
    with closing(ShardedVectorEnv([partial(gym.make, "CartPole-v1")] * 2, workers=2)) as env:
        env.reset(seed=0)
        family, actions = [psutil.Process(), *psutil.Process().children(recursive=True)], np.zeros(2, int)
        for call in range(calls):
            if pauses_s[call]:
                time.sleep(pauses_s[call])
            env.step(actions)
            if call + 1 in (calls // 10, calls):
                memory_mb = sum(each.memory_info().rss for each in family) / 2**20
                descriptors = sum(each.num_fds() for each in family)
                yield {"Calls": f"{call + 1:,}", "Memory": f"{memory_mb:.1f} MB", "Open files": str(descriptors)}


if __name__ == "__main__":
    parts.main(start_up, soak)
