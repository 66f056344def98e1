"""Measures the backends inside real training: `make ppo`, or `make ppo ARGS=collecting` for one part.

results/studies/ppo.md holds the figures. Run nothing else meanwhile. It needs Linux.
"""

import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import parts
import vecbench
from halves import halves
from vecbench.report.wording import listed, with_interval
from vecbench.stats import intervals

ENVS = ("HalfCheetah-v5", "Hopper-v5", "ALE/Pong-v5")
BACKENDS = ("dummy", "subproc", "sharded", "envpool")
TURN_S = 0.25


class Script:
    """A run of plain_ppo.py. It is stopped between its turns, and its clock runs only during them."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        self._group, self._output, self._clock_s = process.pid, process.stdout, 0.0
        self._began_s: list[float] = []
        """When it began to collect and to learn, by turns."""
        self.weights: list[bytes] = []
        """A digest before each cycle."""

    def _hear(self, at_s: float) -> None:
        word, *digest = self._output.readline().split()
        if word in (b"collecting", b"learning"):
            self._began_s.append(at_s)
            self.weights += digest

    def wait_until_built(self) -> None:
        while not self._began_s:
            self._hear(0)
        os.killpg(self._group, signal.SIGSTOP)

    def take_turn(self) -> None:
        start_s = time.perf_counter()
        os.killpg(self._group, signal.SIGCONT)
        while select.select([self._output], [], [], max(0, start_s + TURN_S - time.perf_counter()))[0]:
            self._hear(self._clock_s + time.perf_counter() - start_s)
        os.killpg(self._group, signal.SIGSTOP)
        self._clock_s += time.perf_counter() - start_s

    def cycles_s(self) -> list[float]:
        starts_s = self._began_s[::2]
        return [end_s - start_s for start_s, end_s in pairwise(starts_s)]

    def collecting_s(self) -> list[float]:
        return [end_s - start_s for start_s, end_s in zip(self._began_s[::2], self._began_s[1::2], strict=False)]


@contextmanager
def _started(arguments: Sequence[str]) -> Iterator[Script]:
    command = [sys.executable, str(Path(__file__).with_name("plain_ppo.py")), *arguments]
    with subprocess.Popen(
        command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            (script := Script(process)).wait_until_built()
            yield script
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _train_in_turns(commands: Sequence[Sequence[str]], cycles: int) -> list[Script]:
    """Until each has made that many cycles. Those that are ahead go on, so that all cover the same minutes."""
    with ExitStack() as running:
        scripts = [running.enter_context(_started(arguments)) for arguments in commands]
        while min(len(script.cycles_s()) for script in scripts) < cycles:
            for script in random.sample(scripts, len(scripts)):
                script.take_turn()
    return scripts


def _mean(times_s: list[float]) -> float:
    """Without the first, which began before its clock did."""
    return sum(times_s[1:]) / len(times_s[1:])


def collecting() -> parts.Rows:
    """PPO's collecting on 8 HalfCheetah envs over DummyVecEnv's, in 4 builds. One epoch keeps the updates short."""
    scripts_by_name = {"Leaves torch's threads alone": (), "Calls `torch.set_num_threads(2)`": ("set-threads",)}
    for name, lines in scripts_by_name.items():
        ways = [("dummy", "1"), ("sharded", "1"), ("sharded", "1", "one-thread")]
        builds = [_train_in_turns([(ENVS[0], *way, *lines) for way in ways], 3) for _ in range(4)]
        row = {"The script": name}
        for place, heading in enumerate(("`ShardedVecEnv`", "With `OneThreadCallback` too"), 1):
            ratios = [_mean(scripts[0].collecting_s()) / _mean(scripts[place].collecting_s()) for scripts in builds]
            row[heading] = with_interval(intervals.ratio(ratios), ratio=True)
        are_same = all(len({script.weights[3] for script in scripts}) == 1 for scripts in builds)
        yield row | {"Weights after three updates": "identical" if are_same else "different"}


def accuracy() -> parts.Rows:
    """`training_speedup` against plain scripts that take turns, over two cycles or more after the first."""
    for env in ENVS:
        with tempfile.TemporaryDirectory() as folder:
            settings: dict[str, Any] = {
                "num_envs": 8,
                "workers": 2,
                "rounds": 4,
                "seconds": 0.6,
                "cold_num_envs": [],
                "train": "ppo",
            }
            rows = vecbench.run(envs=env, backends=list(BACKENDS), out=folder, **settings).summary.set_index("backend")
        dummy, *others = _train_in_turns([(env, backend, "0") for backend in BACKENDS], 3)
        for backend, script in zip(BACKENDS[1:], others, strict=True):
            ours = intervals.Estimate(*(rows[f"training_speedup{end}"][backend] for end in ("", "_low", "_high")))
            plain = _mean(dummy.cycles_s()) / _mean(script.cycles_s())
            yield {
                "Env": env,
                "Backend": f"`{backend}`",
                "`speedup`": f"{rows.speedup[backend]:.2f}x",
                "`training_speedup`": with_interval(ours, ratio=True),
                "The plain script": f"{plain:.2f}x",
                "Difference": f"{ours.value / plain - 1:+.1%}",
            }


def rounding() -> parts.Rows:
    """The numbers of envs at which a policy's output on one thread differs from that on torch's default threads."""
    import torch
    from stable_baselines3 import PPO

    from plain_script import make_env
    from vecbackends import one_torch_thread

    sizes = [*range(1, 33), 48, 64, 96, 128, 256]
    for kind, env_id in (("MlpPolicy", "CartPole-v1"), ("MlpPolicy", ENVS[0]), ("CnnPolicy", ENVS[2])):
        policy, differing = PPO(kind, env := make_env(env_id), seed=0).policy, []
        for size in sizes:
            batch = 10 * torch.rand(size, *env.observation_space.shape or ())
            with torch.no_grad():
                usual = policy(batch, deterministic=True)
                with one_torch_thread():
                    alone = policy(batch, deterministic=True)
            differing += [] if all(map(torch.equal, usual, alone)) else [size]
        same = [size for size in sizes if size not in differing]
        fewer, word = min((differing, "Differs"), (same, "Is the same only"), key=lambda pair: len(pair[0]))
        finding = (
            f"{word} at {listed(list(map(str, fewer)))}" if fewer else "Differs at all" if differing else "Is the same"
        )
        yield {"Policy": f"`{kind}` on {env_id}", "Its output, for 1 to 32, 48, 64, 96, 128 and 256 envs": finding}


if __name__ == "__main__":
    parts.main(collecting, accuracy, rounding, halves)
