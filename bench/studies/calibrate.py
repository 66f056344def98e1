"""Measures how often the gate is right: `make calibrate`, or `make calibrate ARGS="unchanged loss"` for some parts.

results/studies/accuracy.md holds the figures. Run nothing else meanwhile. The gate runs as users run it, in a scratch
repository that holds an env and a copy of this project.
"""

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import parts
from vecbench.commands.gate.records import GateRun
from vecbench.stats import sequential
from vecbench.stats.sequential import Verdict
from vecbench.storage import store

ROOT = Path(__file__).parents[2]
WORK = 4000
# A count of operations, not a time to burn: a step slows down with the machine, as a real env's does.
ENV = """\
import gymnasium as gym
import numpy as np

class Working(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(4, np.float32), {{}}

    def step(self, action):
        self.steps += 1
        total = sum(number % 7 for number in range({work}))
        return np.full(4, total % 2, np.float32), 1.0, False, self.steps == 20, {{}}
"""
SERIAL = ["--env", "working:Working", "--backend", "gym-sync"]
PARALLEL = {
    "threaded": ["--env", "CartPole-v1", "--backend", "envpool-native", "--num-envs", "64", "--workers", "2"],
    "multi-process": ["--env", "working:Working", "--backend", "gym-async", "--num-envs", "2"],
}


@dataclass(frozen=True)
class Result:
    verdict: str
    took_s: float
    ratios: list[float]


@contextmanager
def repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for package in ("bench/vecbench", "backends/vecbackends"):
            shutil.copytree(ROOT / package, folder / package)
        (folder / "working.py").write_text(ENV.format(work=WORK))
        identity = ["-c", "user.name=calibration", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q"], ["add", "*.py"], [*identity, "commit", "-qm", "base"]):
            subprocess.run(["git", *command], cwd=folder, check=True)
        yield folder


def _gate(folder: Path, flags: list[str]) -> Result:
    variables = os.environ | {"PYTHONPATH": f"{folder / 'bench'}:{folder / 'backends'}", "GITHUB_STEP_SUMMARY": ""}
    out, start_s = Path(tempfile.mkdtemp(dir=folder)), time.monotonic()
    command = [sys.executable, "-m", "vecbench", "gate", "--base", "HEAD", *flags, f"--out={out}"]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    took_s, run = time.monotonic() - start_s, store.read_as(GateRun, out)
    ((case, twin, _),) = run.pairs()
    verdict = json.loads((out / "gate.json").read_text())["verdict"]
    return Result(verdict, took_s, run.ratios(case, twin))


def gates(label: str, count: int, flags: list[str], loss: float = 0) -> dict[str, str]:
    with repository() as folder:
        (folder / "working.py").write_text(ENV.format(work=round(WORK / (1 - loss))))
        results = [_gate(folder, [*flags, f"--seed={seed}"]) for seed in range(count)]
    ratios, times_s = [ratio for result in results for ratio in result.ratios], [result.took_s for result in results]
    verdicts = Counter(result.verdict for result in results).most_common()
    return {
        "Code": label,
        "Verdicts": ", ".join(f"{number} `{verdict}`" for verdict, number in verdicts),
        "Median change": f"{statistics.median(ratios) - 1:+.1%}",
        "Spread": f"{statistics.stdev(map(math.log, ratios)):.1%}",
        "Median time": f"{statistics.median(times_s):.0f} s",
    } | ({} if loss or "--tolerance" in flags else {"Smallest loss caught": smallest_loss_caught(results)})


def smallest_loss_caught(results: list[Result], tolerance: float = 0.1) -> str:
    """The loss that 19 in 20 gates catch, if their pairs are drawn from the recorded ones and scaled by it."""
    recorded, generator = [ratio for result in results for ratio in result.ratios], random.Random(0)
    draws = [generator.choices(recorded, k=max(sequential.LOOKS)) for _ in range(2000)]
    for percent in range(100):
        estimates = (sequential.look([r * (1 - percent / 100) for r in draw], tolerance)[0] for draw in draws)
        if statistics.fmean(sequential.verdict(e, tolerance) is Verdict.REGRESSION for e in estimates) >= 0.95:
            return f"{percent}%"
    return "none"


def unchanged() -> parts.Rows:
    """30 gates on unchanged code."""
    yield gates("Unchanged, quiet", 30, SERIAL)


def hogged() -> parts.Rows:
    """10 more beside a process that hogs a core."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            yield gates("Unchanged, beside a hog", 10, SERIAL)
        finally:
            hog.kill()


def loss() -> parts.Rows:
    """20 gates each on more work a step."""
    yield gates("20% loss, 10% tolerance", 20, SERIAL, 0.2)
    yield gates("8% loss, 3% tolerance", 20, [*SERIAL, "--tolerance", "0.03"], 0.08)


def small_loss() -> parts.Rows:
    """20 gates on a 5% loss, and 10 on unchanged code, at a tolerance of 2% and within 30 s."""
    flags = [*SERIAL, "--tolerance", "0.02", "--budget", "30"]
    yield gates("5% loss, 2% tolerance", 20, flags, 0.05)
    yield gates("Unchanged, 2% tolerance", 10, flags)


def parallel() -> parts.Rows:
    """10 gates each on an unchanged threaded and multi-process backend."""
    for kind, flags in PARALLEL.items():
        yield gates(f"Unchanged, {kind}", 10, flags)


if __name__ == "__main__":
    parts.main(unchanged, hogged, loss, small_loss, parallel)
