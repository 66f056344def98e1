"""Measures what the use of other libraries' private parts gains: `make private_parts`. Run nothing else meanwhile."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import parts
from vecbackends import EnvPoolVecEnv
from vecbackends.envpool.link import PublicLink
from vecbench.report.wording import with_interval
from vecbench.stats import intervals

BUILD = """
import os, signal, socket, sys, time
from stable_baselines3.common.vec_env import SubprocVecEnv
from vecbench import SyntheticEnv
from vecbench.trial.forkserver import start_forked_forkserver

if __name__ == "__main__":
    start_s = time.perf_counter()
    if sys.argv[1] == "private":
        start_forked_forkserver(socket.socketpair()[0])
    SubprocVecEnv([SyntheticEnv] * 8, "forkserver").reset()
    print(time.perf_counter() - start_s, flush=True)
    os.killpg(0, signal.SIGKILL)  # Its own group, as a trial's supervisor would.
"""


def _row(job: str, times_s: dict[str, list[float]]) -> dict[str, str]:
    gain = intervals.ratio(
        [public / private for public, private in zip(times_s["public"], times_s["private"], strict=True)]
    )
    medians = {f"The {way} way": f"{statistics.median(own):.2g} s" for way, own in times_s.items()}
    return {"Job": job, **medians, "Gain": with_interval(gain, ratio=True)}


def forkserver() -> parts.Rows:
    """Building SubprocVecEnv with 8 envs, from a forkserver that is a fork of the trial or a new interpreter."""
    times_s: dict[str, list[float]] = {"public": [], "private": []}
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "build.py")).write_text(BUILD)
        for way in [*times_s] * 3:
            command, variables = [sys.executable, str(script), way], os.environ | {"TMPDIR": folder}
            done = subprocess.run(command, stdout=subprocess.PIPE, env=variables, start_new_session=True)
            times_s[way].append(float(done.stdout))
    yield _row("Build `subproc` with 8 envs", times_s)


def envpool() -> parts.Rows:
    """EnvPoolVecEnv on CartPole at 8 envs, through EnvPool's public methods and the C++ ones under them."""
    envs = {way: EnvPoolVecEnv("CartPole-v1", 8, seed=0) for way in ("public", "private")}
    envs["public"]._link = PublicLink(envs["public"]._pool)
    batches, times_s = np.random.default_rng(0).integers(2, size=(1000, 8)), {way: list[float]() for way in envs}
    for way in [*envs] * 30:
        envs[way].reset()
        start_s = time.perf_counter()
        for actions in batches:
            envs[way].step(actions)
        times_s[way].append(time.perf_counter() - start_s)
    yield _row("1,000 calls of `EnvPoolVecEnv` on CartPole", times_s)


if __name__ == "__main__":
    parts.main(forkserver, envpool)
