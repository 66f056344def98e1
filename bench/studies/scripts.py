"""Measures how right `explain` and `tune` are about a script: `make scripts`, or `make scripts ARGS=shares`.

results/studies/scripts.md holds the figures. Run nothing else meanwhile. The scripts are those in
tests/fixtures/trainers. One needs `pip install highway-env`, and one `make rivals`.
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
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import hand_timers
import parts
from vecbench.report.wording import with_interval
from vecbench.stats import intervals
from vecbench.training.protection.sandbox import Means

TRAINERS = Path(__file__).parents[2] / "tests" / "fixtures" / "trainers"
VECBENCH = [sys.executable, "-m", "vecbench"]
ZOO = ["-m", "rl_zoo3.train", "--algo", "ppo", "--env", "CartPole-v1", "-n", "10000000", "--eval-freq", "-1"]
ZOO += ["-params", "vec_env_wrapper:'hand_timers.add_timers'"]
TIANSHOU = str(Path(__file__).parents[2] / ".venv" / "rivals" / "pandas2" / "bin" / "python")
CALLS_A_TURN, _BEST_RUNS = 128, 20


class Trainer(NamedTuple):
    """`timers` are the arguments of `add_timers`, which goes before the `line`. `calls` make whole cycles."""

    file: str
    line: str
    timers: str
    calls: int = 0
    python: str = sys.executable


PPO, SB3_PPO = "PPO in one file, CartPole", "Stable-Baselines3's PPO, Hopper"
CHEETAHS = ["PPO in CleanRL's style, 4 HalfCheetahs", "Stable-Baselines3's PPO, 8 HalfCheetahs"]
HIGHWAY = "Stable-Baselines3's PPO, 6 highway-envs"
ANY_KIND = {
    "Stable-Baselines3's PPO, one CartPole": Trainer("one_env_ppo.py", "model.learn", "model.env", 4096),
    "DQN on a plain CartPole": Trainer("plain_dqn.py", "for step in", "env", 20_480),
    "Tianshou's DQN, 8 CartPoles": Trainer("tianshou_dqn.py", "    network =", "envs", 2048, TIANSHOU),
    "TorchRL's PPO, 4 CartPoles": Trainer("torchrl_ppo.py", "    logits =", "envs, 'step_and_maybe_reset'", 1024),
    "SuperSuit and PPO, 8 simple_spreads": Trainer("supersuit_ppo.py", "    model = PPO", "env", 768),
}
STYLES = {
    PPO: Trainer("ppo.py", "    width = ", "envs"),
    SB3_PPO: Trainer("sb3_ppo.py", "    env = VecNormalize", "env, 'step_wait'"),
    CHEETAHS[0]: Trainer("ppo_continuous.py", "    (inputs,)", "envs", 4096),
    CHEETAHS[1]: Trainer("sb3_defaults.py", "    model = PPO", "env", 2048),
    HIGHWAY: Trainer("sb3_highway.py", "    model = PPO", "env", 128),
    **ANY_KIND,
}


@contextmanager
def _in_a_copy() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(TRAINERS, folder, dirs_exist_ok=True)
        shutil.copy(hand_timers.__file__, folder)
        yield


def _add_timers(trainer: Trainer, copy: str | None = None) -> None:
    line, indent = trainer.line, trainer.line.removesuffix(trainer.line.lstrip())
    added = f"{indent}import hand_timers\n{indent}hand_timers.add_timers({trainer.timers})\n"
    Path(copy or trainer.file).write_text(Path(trainer.file).read_text().replace(line, added + line, 1))


@contextmanager
def _timed(command: list[str]) -> Iterator["Connection[Any, Any]"]:
    """The link to the timers of a command, which waits at its first step."""
    with Listener() as listener:
        variables = os.environ | {hand_timers.ADDRESS_VARIABLE: str(listener.address)}
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL), listener.accept() as link:
            link.recv()
            yield link
            with suppress(OSError, EOFError):
                _stop(link)


def _turn(link: "Connection[Any, Any]", calls: int = CALLS_A_TURN) -> tuple[float, float]:
    link.send(calls)
    wall_s, env_s = link.recv()
    return wall_s, env_s


def _stop(link: "Connection[Any, Any]") -> int:
    """Gives a checksum of its weights."""
    link.send(0)
    return int(link.recv())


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


def _by_its_own_clock(trainer: Trainer, diff: Path, pairs: int = 3) -> tuple[intervals.Estimate, bool]:
    """The gain of a diff over whole cycles, and whether the weights were then the same. Each pair is started anew."""
    _add_timers(trainer, "before.py")
    subprocess.run(["git", "apply", diff], check=True)
    _add_timers(trainer, "after.py")
    ratios, same, calls = [], True, trainer.calls // 16
    for _ in range(pairs):
        with _timed([trainer.python, "before.py"]) as before, _timed([trainer.python, "after.py"]) as after:
            turns_s = [[_turn(link, calls)[0] for link in (before, after)] for _ in range(17)]
            before_s, after_s = map(sum, zip(*turns_s[1:], strict=True))
            ratios.append(before_s / after_s)
            same &= _stop(before) == _stop(after)
    return intervals.ratio(ratios), same


def shares() -> parts.Rows:
    """The stepping share by `explain`, and by timers in the same run of the script."""
    with _in_a_copy():
        commands = {"The RL Zoo's PPO, CartPole": [sys.executable, *ZOO]}
        for style in (PPO, SB3_PPO, *ANY_KIND):
            _add_timers(STYLES[style])
            commands[style] = [STYLES[style].python, STYLES[style].file]
        for number, (style, words) in enumerate(commands.items()):
            turns, start_s = [], time.monotonic()
            with (
                _timed([*VECBENCH, "explain", "--out", str(number), "--", *words]) as link,
                suppress(EOFError, OSError),
            ):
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
        for style in (PPO, SB3_PPO):
            _add_timers(STYLES[style])
            alone = [sys.executable, STYLES[style].file]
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
        _add_timers(STYLES[PPO])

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


def _tune(trainer: Trainer, *arguments: str) -> tuple[dict[str, Any], float]:
    """Its recommendation.json, and how long it took."""
    start_s = time.monotonic()
    shutil.rmtree("run", ignore_errors=True)
    subprocess.run([*VECBENCH, "tune", "--out", "run", "--", trainer.python, trainer.file, *arguments], check=True)
    return json.loads(Path("run/recommendation.json").read_text()), time.monotonic() - start_s


def _gain(found: dict[str, Any]) -> str:
    return with_interval(
        intervals.Estimate(*(found[f"measured_gain{end}"] for end in ("", "_low", "_high"))), ratio=True
    )


def _advice(style: str) -> dict[str, str]:
    found, took_s = _tune(trainer := STYLES[style])
    row = {"Script": style, "`change.diff`": ", ".join(found["changes"]) or "none"}
    if found["is_change"]:
        gain, same = _by_its_own_clock(trainer, Path("run/change.diff"))
        is_seeded = "seed" in Path(trainer.file).read_text()
        row |= {"By `tune`": _gain(found), "After `git apply`": with_interval(gain, ratio=True)}
        row["Weights"] = "identical" if same else "differ" if is_seeded else "no seed"
    offers = [f"{Path(own['diff']).stem} {own['measured_gain']:.2f}x" for own in found["offers"]]
    return row | {"Offers": ", ".join(offers), "`tune` took": f"{took_s:.0f} s"}


def gains() -> parts.Rows:
    """What `tune` advises with its defaults, and what its diff gains once it is applied."""
    for style in (*CHEETAHS, HIGHWAY, *ANY_KIND):
        with _in_a_copy():
            yield _advice(style)


def false_advice() -> parts.Rows:
    """A script that has every switch already, and the best backend and threads."""
    with _in_a_copy():
        source = Path("ppo.py").read_text().replace("lr=2.5e-4", "lr=2.5e-4, foreach=True")
        Path("ppo.py").write_text(source.replace("Categorical(logits", "Categorical(validate_args=False, logits"))
        runs = [_tune(STYLES[PPO], "--num-envs", "8", "--env-id", "CartPole-v1") for _ in range(_BEST_RUNS)]
    yield {
        "Runs": str(len(runs)),
        "With a diff": str(sum(found["is_change"] for found, _ in runs)),
        "With an offer": str(sum(bool(found["offers"]) for found, _ in runs)),
        "With finals": str(sum(found["measured_gain"] is not None for found, _ in runs)),
        "Longest": f"{max(took_s for _, took_s in runs):.0f} s",
    }


if __name__ == "__main__":
    parts.main(shares, overhead, protection, gains, false_advice)
