"""Measures the sharded engine: `make sharded`, or `make sharded ARGS=start_up` for one part.

docs/sharded.md holds the figures. Run nothing else meanwhile.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil

import parts
from vecbackends import ShardedVectorEnv
from vecbench.commands.run import pipeline as running
from vecbench.measure import runner
from vecbench.model import CaseRecord, grouped
from vecbench.plan.builtin import MAIN_ENVS
from vecbench.report.wording import with_interval
from vecbench.stats import comparison
from vecbench.storage import store

RIVALS = ["dummy", "subproc", "gym-sync", "gym-async"]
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
    kind = SubprocVecEnv if sys.argv[1] == "subproc" else partial(ShardedVecEnv, workers=4, isolate=True)
    before_mb, start_s = weigh(), time.perf_counter()
    env = {build}
    env.reset()
    print(json.dumps([time.perf_counter() - start_s, weigh() - before_mb]))
    env.close()
"""


def _compare(num_envs: int, rounds: int, rivals: list[str], more: list[str]) -> None:
    backends = [*rivals, "sharded", "sharded-sb3", *more, "bare"]
    settings = {"num_envs": num_envs, "workers": 2, "rounds": rounds, "seconds": 0.6, "cold_num_envs": []}
    run = runner.new_run(None, {"envs": MAIN_ENVS, "backends": backends, **settings})
    for case in [case for case in run.plan.cases if case.backend == "sharded"]:
        isolated = replace(case, case_id=f"{case.case_id}_isolated", copy=2, backend_options={"isolate": True})
        run.plan.cases.append(isolated)
        run.records[isolated.case_id] = CaseRecord()
    with tempfile.TemporaryDirectory() as folder:
        run = store.read(running.measure(run, Path(folder)))
    for env, cases in grouped(run.plan.cases, lambda case: case.env).items():
        trials = {"isolated" if case.copy > 1 else case.backend: run.record(case).trials for case in cases}
        ours = [name for name in trials if name not in (*rivals, "bare")]
        rates = {name: comparison.rate(own).value for name, own in trials.items() if own}
        print(f"  {env}, steps/s: {', '.join(f'{name} {rate:,.0f}' for name, rate in rates.items())}")
        best = max(set(rivals) & set(rates), key=rates.__getitem__)
        for name in ours:
            lead, share = (comparison.paired(trials[name], trials[other]) for other in (best, "bare"))
            assert lead and share, run.records
            print(
                f"    {name}: {with_interval(lead, ratio=True)} {best}; {with_interval(share, ratio=True)} bare",
                flush=True,
            )


def speed() -> None:
    """8 envs on 2 workers, in 6 interleaved rounds, against the best other backend of Python envs and the ceiling."""
    _compare(8, 6, [*RIVALS, "torchrl"], ["sharded-pipe"])


def speed_64() -> None:
    """The same for 64 envs, in 3 rounds."""
    _compare(64, 3, RIVALS, [])


def start_up() -> None:
    """Four CartPole workers in a script that has imported Stable-Baselines3: median seconds and added MB of 3."""
    plain, helper = 'kind([partial(gym.make, "CartPole-v1")] * 4)', 'make_vec_env("CartPole-v1", 4, vec_env_cls=kind)'
    ways = {"plain factories": ("", plain), "make_vec_env": ("import stable_baselines3", helper)}
    with tempfile.TemporaryDirectory() as folder:
        for way, (top, build) in ways.items():
            (script := Path(folder, "start.py")).write_text(START_UP.format(top=top, build=build))
            found: dict[str, list[list[float]]] = {"subproc": [], "sharded": []}
            for backend in [*found] * 3:
                found[backend].append(json.loads(subprocess.check_output([sys.executable, script, backend])))
            for backend, own in found.items():
                seconds, megabytes = map(statistics.median, zip(*own, strict=True))
                print(f"  {way}, {backend}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)


def soak() -> None:
    """A million calls, some after pauses around the length of the spin. A lost wake-up would hang."""
    generator, calls = np.random.default_rng(0), 10**6
    pauses_s = generator.uniform(0, 0.002, calls) * (generator.random(calls) < 0.01)
    with closing(ShardedVectorEnv([partial(gym.make, "CartPole-v1")] * 2, workers=2)) as env:
        env.reset(seed=0)
        family, actions = [psutil.Process(), *psutil.Process().children(recursive=True)], np.zeros(2, int)
        for call in range(calls):
            if pauses_s[call]:
                time.sleep(pauses_s[call])
            env.step(actions)
            if call + 1 in (calls // 10, calls):
                memory_mb = sum(each.memory_info().rss for each in family) / 2**20
                print(f"  {call + 1:,} calls: {memory_mb:.1f} MB, {sum(each.num_fds() for each in family)} descriptors")


if __name__ == "__main__":
    parts.main(speed, speed_64, start_up, soak)
