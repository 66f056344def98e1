"""Measures how well `tune` picks: `make tuning`, or `make tuning ARGS="slow_build busy"` for some parts.

results/studies/accuracy.md holds the figures. Run nothing else meanwhile. Each part runs `tune` with its default flags,
and
then a sweep of all its candidates with as much time as they need.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import parts
import vecbench

SLOW_BUILD = """\
import time
from vecbench import SyntheticEnv

def make():
    time.sleep(10)  # As when a simulator starts.
    return SyntheticEnv(step_ms=2)
"""


def _tune(env: str, kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The recommendation, and its cells for the table."""
    start_s = time.monotonic()
    command = [sys.executable, "-m", "vecbench", "tune", env, "--env-kwargs", json.dumps(kwargs), "--out", "tuned"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    pick = json.loads(Path("tuned", "recommendation.json").read_text())
    doubts = [f", {text}" for text in ("the best so far", "The machine was busy") if text in done.stdout]
    named = f"`{pick['backend']}`, {pick['num_envs']} envs{''.join(doubts).lower()}"
    return pick, {"Pick": named, "Took": f"{time.monotonic() - start_s:.0f} s"}


def _compare(env: str, kwargs: dict[str, Any], rounds: int, seconds: float) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("slow_build.py").write_text(SLOW_BUILD)
        pick, cells = _tune(env, kwargs)
        sizes = vecbench.load("tuned").summary.num_envs.unique().tolist()
        axes = {"backends": ["dummy", "subproc", "sharded-sb3"], "num_envs": sizes, "cold_num_envs": []}
        timing = {"rounds": rounds, "seconds": seconds, "timeout": 600}
        sweep = vecbench.run(None, out="sweep", resume=False, envs=env, kwargs=kwargs, **axes, **timing).summary
    rates = sweep.replace({"sharded-sb3": "sharded"}).set_index(["backend", "num_envs", "workers"]).steps_per_s
    share = rates[pick["backend"], pick["num_envs"], pick["workers"]] / rates.max()
    return cells | {"Share of the sweep's best": f"{share:.0%}"}


def free() -> parts.Rows:
    """A step that costs nothing."""
    yield {"Env": "A step costs nothing"} | _compare("synthetic", {}, rounds=3, seconds=0.8)


def cheap() -> parts.Rows:
    """2 ms of CPU a step."""
    yield {"Env": "2 ms a step"} | _compare("synthetic", {"step_ms": 2}, rounds=3, seconds=0.8)


def slow() -> parts.Rows:
    """50 ms of CPU a step."""
    yield {"Env": "50 ms a step"} | _compare("synthetic", {"step_ms": 50}, rounds=2, seconds=1)


def very_slow() -> parts.Rows:
    """300 ms of CPU a step."""
    yield {"Env": "300 ms a step"} | _compare("synthetic", {"step_ms": 300}, rounds=1, seconds=1)


def slow_build() -> parts.Rows:
    """10 s to build, and 2 ms of CPU a step."""
    yield {"Env": "10 s to build"} | _compare("slow_build.py:make", {}, rounds=1, seconds=1.5)


def highway() -> parts.Rows:
    """highway-env's highway-fast-v0."""
    if find_spec("highway_env") is None:
        sys.exit("This part needs another package: pip install highway-env")
    yield {"Env": "highway-env's `highway-fast-v0`"} | _compare("highway_env:highway-fast-v0", {}, rounds=2, seconds=2)


def busy() -> parts.Rows:
    """50 ms of CPU a step, beside five processes that hog the CPUs."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as hogs:
        for _ in range(5):
            hogs.callback(hogs.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        _, cells = _tune("synthetic", {"step_ms": 50})
    yield {"Env": "50 ms a step, beside five hogs", **cells}


if __name__ == "__main__":
    parts.main(free, cheap, slow, very_slow, slow_build, highway, busy)
