"""Measures how right `explain` and `tune` are about a script: `make scripts`, or `make scripts ARGS=shares`.

results/studies/scripts.md holds the figures. Run nothing else meanwhile. The scripts are those in
tests/fixtures/trainers.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

import pandas as pd

import hand_timers
import parts
from vecbench.report.wording import with_interval
from vecbench.stats import intervals
from vecbench.training.protection.sandbox import Means

TRAINERS = Path(__file__).parents[2] / "tests" / "fixtures" / "trainers"
VECBENCH = [sys.executable, "-m", "vecbench"]
ZOO = ["-m", "rl_zoo3.train", "--algo", "ppo", "--env", "CartPole-v1", "-n", "10000000"]
STYLES = {
    "PPO in one file, CartPole": ["ppo.py"],
    "Stable-Baselines3's PPO, Hopper": ["sb3_ppo.py"],
    "DQN on one env, CartPole": ["dqn.py"],
    "The RL Zoo's PPO, CartPole": [*ZOO, "--eval-freq", "-1", "-params", "vec_env_wrapper:'hand_timers.add_timers'"],
}
TIMED = {"ppo.py": ("    width = ", "envs"), "sb3_ppo.py": ("    env = VecNormalize", "env")}
TIMED["dqn.py"] = ("model.learn", "model.env")
"""For each script: the line before which its timers go, and its vector env."""
COSTLY = ["--env-id", "costly_env:Costly-v0"]


@contextmanager
def _in_a_copy() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(TRAINERS, folder, dirs_exist_ok=True)
        shutil.copy(hand_timers.__file__, folder)
        yield


def _add_timers(name: str, copy: str) -> None:
    line, env = TIMED[name]
    indent = line.removesuffix(line.lstrip())
    added = f"{indent}import hand_timers\n{indent}hand_timers.add_timers({env})\n"
    Path(copy).write_text(Path(name).read_text().replace(line, added + line))


@contextmanager
def _timed(command: list[str]) -> Iterator["Connection[Any, Any]"]:
    """The link to the timers of a command, which waits at its first step."""
    with Listener() as listener:
        variables = os.environ | {hand_timers.ADDRESS_VARIABLE: str(listener.address)}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL), listener.accept() as link:
            link.recv()
            yield link
            with suppress(OSError):
                link.send(False)


def _turn(link: "Connection[Any, Any]") -> tuple[float, float]:
    link.send(True)
    wall_s, env_s = link.recv()
    return wall_s, env_s


def _speed_ratio(first: list[str], second: list[str], pairs: int, seconds: float) -> intervals.Estimate:
    """How many times as fast the first command trains. The two take turns, and each pair is started anew."""
    samples = []
    for pair in range(pairs):
        with ExitStack() as running:
            order, ratios = (-1) ** pair, list[float]()  # They also take turns at starting first.
            links = [running.enter_context(_timed(command)) for command in (first, second)[::order]][::order]
            for link in links * 3:
                _turn(link)
            ends_s = time.monotonic() + seconds
            while time.monotonic() < ends_s:
                times_s = [_turn(links[place])[0] for place in (0, 1, 1, 0)]
                ratios.append((times_s[1] + times_s[2]) / (times_s[0] + times_s[3]))
        samples.append(intervals.Sample(statistics.geometric_mean(ratios), ratios))
    return intervals.around(statistics.geometric_mean(own.value for own in samples), intervals.error(samples))


def shares() -> parts.Rows:
    """The stepping share by `explain`, and by timers in the same run of the script."""
    with _in_a_copy():
        for name in TIMED:
            _add_timers(name, name)
        for number, (style, words) in enumerate(STYLES.items()):
            turns, start_s = [], time.monotonic()
            command = [*VECBENCH, "explain", "--out", str(number), "--", sys.executable, *words]
            with _timed(command) as link, suppress(EOFError, OSError):
                while True:
                    turns.append(_turn(link))
            wall_s, env_s = map(sum, zip(*turns[2:], strict=True))
            yield {
                "Script": style,
                "By `explain`": f"{pd.read_csv(f'{number}/explain.csv').env_share[0]:.1%}",
                "By timers in the script": f"{env_s / wall_s:.1%}",
                "`explain` took": f"{time.monotonic() - start_s:.0f} s",
            }


def overhead() -> parts.Rows:
    """A script under `explain` against the same one alone. A cheap step is the worst case."""
    with _in_a_copy():
        for style, (name, *_) in list(STYLES.items())[:2]:
            _add_timers(name, name)
            alone = [sys.executable, name]
            ratio = _speed_ratio([*VECBENCH, "explain", "--budget", "600", "--", *alone], alone, pairs=7, seconds=7)
            bounds = f"({ratio.low:.3f} to {ratio.high:.3f})"
            yield {"Script": style, "Speed while it is watched": f"{ratio.value:.3f}x {bounds}"}


def _fill(folder: Path) -> None:
    """With 20 GB in 100,000 files. They are sparse, but a copy of one would not be."""
    for number in range(100_000):
        (path := folder / f"data/{number // 500}/{number}").parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(200_000)


def _start_s(flags: list[str]) -> float:
    """From the command's start to the script's first line."""
    with tempfile.TemporaryDirectory() as folder:
        source = "import sys, time; sys.exit(f'began {time.time()}')"
        command, start_s = (
            [*VECBENCH, "explain", "--out", folder, *flags, "--", sys.executable, "-c", source],
            time.time(),
        )
        return float(subprocess.run(command, capture_output=True, text=True).stderr.split()[-1]) - start_s


def protection() -> parts.Rows:
    """Each means of protection against --in-place, in a folder of 20 GB."""
    with _in_a_copy():
        _fill(Path())
        _add_timers("ppo.py", "ppo.py")

        def explain(*flags: str) -> list[str]:
            return [*VECBENCH, "explain", "--budget", "600", *flags, "--", sys.executable, "ppo.py"]

        for means in Means:
            flags = ["--protection", means]
            added_s = statistics.median(_start_s(flags) - _start_s(["--in-place"]) for _ in range(7))
            ratio = _speed_ratio(explain(*flags), explain("--in-place"), pairs=16, seconds=3)
            speed = f"{ratio.value:.3f}x ({ratio.low:.3f} to {ratio.high:.3f})"
            yield {
                "Protection": f"`{means}`",
                "Speed of PPO on CartPole": speed,
                "Added to a start": f"{added_s:.2f} s",
            }


def gains() -> parts.Rows:
    """What `tune` predicts and confirms, and what its diff gains once it is applied."""
    scripts = {"PPO in one file, 3 ms a step": ["ppo.py", *COSTLY], "Stable-Baselines3's PPO, Hopper": ["sb3_ppo.py"]}
    for (style, words), number in zip(scripts.items(), count()):
        with _in_a_copy():
            start_s = time.monotonic()
            subprocess.run([*VECBENCH, "tune", "--out", str(number), "--", sys.executable, *words], check=True)
            took_s, found = time.monotonic() - start_s, json.loads(Path(f"{number}/recommendation.json").read_text())
            gains = [found[key] for key in ("predicted_gain", "measured_gain")]
            row = {"Script": style, "Advice": f"`{found['backend']}`" if found["is_change"] else "No change"}
            row |= {
                key: f"{own:.2f}x" if own else ""
                for key, own in zip(("Predicted", "Run both ways"), gains, strict=True)
            }
            if proof := found["proof"]:
                row["Proof"] = f"{proof['outcome']}, over {proof['steps']:,} steps"
            if (diff := Path(f"{number}/change.diff")).exists():
                _add_timers(words[0], "before.py")
                subprocess.run(["git", "apply", diff], check=True)
                _add_timers(words[0], "after.py")
                after, before = ([sys.executable, name, *words[1:]] for name in ("after.py", "before.py"))
                row["After `git apply`"] = with_interval(_speed_ratio(after, before, pairs=2, seconds=15), ratio=True)
        yield row | {"`tune` took": f"{took_s:.0f} s"}


if __name__ == "__main__":
    parts.main(shares, overhead, protection, gains)
