"""Measures how often the gate is right: `make calibrate`, or `make calibrate ARGS="quiet busy"` for some parts.

results/studies/accuracy.md holds the figures. It takes two hours; run nothing else meanwhile. The gate runs as users
run it, in a scratch repository, with its default settings unless a row names others.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gate_changes
import parts
from vecbench.host.budget import read_budget

WORK = 16_000
# A count of operations, not a time to burn: a step slows down with the machine, as a real env's does.
STEADY = """\
import gymnasium as gym
import numpy as np

class Env(gym.Env):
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
REGISTERED = "import gymnasium as gym\n\ndef Env():\n    return gym.make({!r})\n"
IN_WORKERS = ["--backend=sharded", "--num-envs=8", "--workers=4"]
TITLES = {
    "stall": "A stall every 400 steps",
    "ageing": "Steps that slow with age",
    "reset": "A slow reset every 3,000 steps",
    "leak": "An array kept in each step",
    "function": "One function of three slower",
}
UNCHANGED: dict[str, tuple[str, list[str]]] = {
    "CartPole": (REGISTERED.format("CartPole-v1"), []),
    "CartPole in `sharded`": (REGISTERED.format("CartPole-v1"), ["--backend=sharded"]),
    "HalfCheetah": (REGISTERED.format("HalfCheetah-v5"), []),
    "Pong": (REGISTERED.format("ale_py:ALE/Pong-v5"), []),
    **{TITLES[change]: (gate_changes.sources(change)[1], []) for change in ("stall", "ageing", "reset")},
}


def _gate(folder: Path, flags: Sequence[str], seed: int) -> dict[str, Any]:
    """The case in gate.json, and the time that the command took."""
    out, start_s = folder / f"out{seed}", time.monotonic()
    command = [sys.executable, "-m", "vecbench", "gate", "--base=HEAD", "--env=mine:Env", *flags, f"--seed={seed}"]
    variables = os.environ | {"GITHUB_STEP_SUMMARY": ""}
    done = subprocess.run([*command, f"--out={out}"], cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    (case,) = json.loads((out / "gate.json").read_text())["cases"]
    return {**case, "took_s": time.monotonic() - start_s}


def gates(sources: tuple[str, str], count: int, flags: Sequence[str] = (), at_once: int = 1) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(at_once) as pool:
        folder = Path(scratch)
        (folder / "mine.py").write_text(sources[0])
        identity = ["-c", "user.name=calibration", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for command in (["init", "-q"], ["add", "mine.py"], [*identity, "commit", "-qm", "base"]):
            subprocess.run(["git", *command], cwd=folder, check=True)
        (folder / "mine.py").write_text(sources[1])
        return list(pool.map(partial(_gate, folder, flags), range(count)))


def _row(code: str, cases: list[dict[str, Any]], culprit: str | None = None) -> dict[str, str]:
    verdicts, times_s = Counter(case["verdict"] for case in cases).most_common(), [case["took_s"] for case in cases]
    row = {
        "Code": code,
        "Verdicts": ", ".join(f"{number} `{verdict}`" for verdict, number in verdicts),
        "Median change": f"{statistics.median(case['change'] for case in cases):+.1%}",
        "Median time": f"{statistics.median(times_s):.0f} s",
        "Longest": f"{max(times_s):.0f} s",
    }
    if culprit:
        named = sum(cause["function"] == culprit for case in cases for cause in case["causes"][:1])
        row["Found"] = f"`{culprit}` first in {named}"
    elif growths := [case["growth_mb_per_million_steps"]["candidate"] for case in cases if case["verdict"] == "leak"]:
        row["Found"] = f"{min(growths):,.0f} to {max(growths):,.0f} MB a million steps"
    return row


def changed() -> parts.Rows:
    """20 gates on each change to an env that burns 1 ms a step."""
    for change, title in TITLES.items():
        code = f"{title}: {loss:.0%} loss" if (loss := gate_changes.LOSSES[change]) else title
        yield _row(code, gates(gate_changes.sources(change), 20), gate_changes.CULPRITS.get(change))


def real_cause() -> parts.Rows:
    """10 gates on a real env with one slower function."""
    yield _row("HalfCheetah, one function slower", gates(gate_changes.cheetah_sources(), 10), gate_changes.IN_CHEETAH)


def busy_cause() -> parts.Rows:
    """30 gates, three at a time, on a short step, which is the hardest to profile on a busy machine."""
    cases = gates(gate_changes.sources("function", ms=0.1), 30, at_once=3)
    yield _row(f"{TITLES['function']}, 0.1 ms a step, busy", cases, gate_changes.CULPRITS["function"])


def slower_workers() -> parts.Rows:
    """9 gates, three at a time, on each of two slower envs in 4 workers. It needs 16 cores."""
    cases = gates(gate_changes.sources("function"), 9, IN_WORKERS, at_once=3)
    yield _row(f"4 workers: {TITLES['function']}", cases, gate_changes.CULPRITS["function"])
    cases = gates(gate_changes.cheetah_sources(), 9, IN_WORKERS, at_once=3)
    yield _row("4 workers: HalfCheetah, one function slower", cases, gate_changes.IN_CHEETAH)


def quiet_workers() -> parts.Rows:
    """9 more on an unchanged env. It needs 16 cores."""
    source, _ = UNCHANGED["HalfCheetah"]
    yield _row("4 workers: HalfCheetah, unchanged", gates((source, source), 9, IN_WORKERS, at_once=3))


def small_loss() -> parts.Rows:
    """20 gates on a steady env that has lost 5%."""
    sources = STEADY.format(work=WORK), STEADY.format(work=round(WORK / 0.95))
    yield _row("5% loss, `--tolerance 0.02`", gates(sources, 20, ["--tolerance=0.02"]))


def quiet() -> parts.Rows:
    """7 gates on each unchanged env."""
    for title, (source, flags) in UNCHANGED.items():
        yield _row(f"Unchanged: {title}", gates((source, source), 7, flags))


def busy() -> parts.Rows:
    """8 more on each, two at a time, so that each runs beside busy processes."""
    for title, (source, flags) in UNCHANGED.items():
        yield _row(f"Unchanged, busy: {title}", gates((source, source), 8, flags, at_once=2))


if __name__ == "__main__":
    on_many_cores = [slower_workers, quiet_workers] if read_budget().cpus >= 16 else []
    parts.main(changed, real_cause, busy_cause, small_loss, quiet, busy, *on_many_cores)
