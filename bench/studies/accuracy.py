"""Measures the benchmark itself: `make accuracy`, or `make accuracy ARGS="twice loop"` for some parts.

results/studies/accuracy.md holds the figures. Run nothing else meanwhile.
"""

import itertools
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import parts
import simulated_rounds
import vecbench
from vecbackends import registry
from vecbackends.protocol import Job, NativeTask
from vecbench.commands.run import pipeline as running
from vecbench.commands.run.findings import publish
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory
from vecbench.measure import checks, runner
from vecbench.measure.group import Group, Round, Stage
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.model import Case, EnvDefinition
from vecbench.plan.builtin import MAIN_ENVS, TRAINING_BACKENDS
from vecbench.report.wording import with_interval
from vecbench.stats import comparison, intervals
from vecbench.stats.rows import levels
from vecbench.storage import store
from vecbench.trial.loop import StepLoop

SCRIPT_REPEATS, SCRIPT_SECONDS = 6, 0.4
REFERENCE = Path(__file__).parents[2] / "results" / "reference"


def summary(**settings: Any) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        run = runner.new_run(None, {"cold_num_envs": [], **settings})
        return vecbench.load(running.measure(run, Path(folder))).summary


def speedups(rows: pd.DataFrame) -> parts.Rows:
    for row in rows[rows.case_id != rows.reference].to_dict("records"):
        ratio = intervals.Estimate(row["speedup"], row["speedup_low"], row["speedup_high"])
        yield {"Env": row["env"], "Ratio": with_interval(ratio, ratio=True)}


def _script_rate(kwargs: dict[str, Any], num_envs: int) -> float:
    """DummyVecEnv's steps per second in a plain loop over whole episodes, with none of the harness."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    env, actions = DummyVecEnv([partial(vecbench.SyntheticEnv, **kwargs)] * num_envs), np.zeros(num_envs, int)
    env.reset()
    calls, start_s = 50 * (40 // num_envs), time.perf_counter()
    for _ in range(calls):
        env.step(actions)
    return calls * num_envs / (time.perf_counter() - start_s)


def known() -> parts.Rows:
    """Measured rates of envs that cost 2 ms a step, over 500 steps/s; and dummy's over a plain script's."""
    costs: dict[str, dict[str, Any]] = {
        "2 ms": {"step_ms": 2},
        "2 ms, jitter 0.5": {"step_ms": 2, "jitter": 0.5},
        "1 ms, 50 ms reset every 50": {"step_ms": 1, "reset_ms": 50, "episode_steps": 50},
    }
    for (name, kwargs), num_envs in itertools.product(costs.items(), (1, 8)):
        before = _script_rate(kwargs, num_envs)
        rows = summary(envs="synthetic", kwargs=kwargs, backends=["dummy", "bare"], num_envs=num_envs, workers=1)
        dummy, bare = rows.steps_per_s
        script = statistics.harmonic_mean([before, _script_rate(kwargs, num_envs)])
        shares = {"`bare`": bare / 500, "`dummy`": dummy / 500, "`dummy` over the script": dummy / script}
        yield {"Env": name, "Envs": str(num_envs)} | {heading: f"{share:.3f}" for heading, share in shares.items()}


def burning() -> parts.Rows:
    """subproc over dummy at 2 envs, on an env that burns nothing and one that burns 5 ms."""
    envs = [{"id": "synthetic", "name": f"{step_ms} ms", "kwargs": {"step_ms": step_ms}} for step_ms in (0, 5)]
    yield from speedups(summary(envs=envs, backends=["dummy", "subproc"], num_envs=2))


def _beside_a_script(harness: Harness, env: str, number: int) -> list[dict[str, Any]]:
    """One round: the harness's processes and the script's are built once, and then alternate."""
    run, command = harness.run, [sys.executable, str(Path(__file__).with_name("plain_script.py")), env]
    cases = [case for case in run.plan.cases if case.env == env]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, bufsize=1, env=Runtime.here(None, 1).environ(), **pipes) as script:
        assert script.stdin and script.stdout
        requests, replies, script_rates = script.stdin, script.stdout, []
        replies.readline()

        def stages(built: list[Case]) -> Iterator[Stage]:
            for _ in range(SCRIPT_REPEATS):
                yield Stage(built, SCRIPT_SECONDS)
                for case in random.sample(built, len(built)):
                    requests.write(f"{case.backend} {SCRIPT_SECONDS}\n")
                    steps, elapsed_s = map(float, replies.readline().split())
                    script_rates.append((case, run.record(case).trials[-1], steps / elapsed_s))

        checks.check_all(harness)
        Group(harness, Round(number, cases, "", stages, warm_up_s=0.04)).measure(cases)
    common = levels(run)[env]
    return [
        {
            "env": env,
            "round": number,
            "backend": case.backend,
            "harness": comparison.rate([trial], common).value,
            "script": script_rate,
        }
        for case, trial, script_rate in script_rates
    ]


def script() -> parts.Rows:
    """The harness's rates and speed-ups over those of a plain script, at 8 envs."""
    run = runner.new_run(None, {"envs": MAIN_ENVS, "backends": TRAINING_BACKENDS, "num_envs": 8, "workers": 2})
    with Harness(run) as harness:
        preflight(harness)
        rows = [row for number in range(4) for env in MAIN_ENVS for row in _beside_a_script(harness, env, number)]
    # Each side's repeats are averaged before they are divided, since the script's rate varies more within a repeat.
    rates = pd.DataFrame(rows).groupby(["env", "round", "backend"]).mean()
    table = (rates.harness / rates.script).unstack()

    def show(ratios: pd.Series) -> str:
        return with_interval(intervals.ratio(ratios.tolist()), ratio=True)

    for backend in TRAINING_BACKENDS:
        yield {
            "Backend": f"`{backend}`",
            **{f"Rate on {env}": show(table[backend][env]) for env in MAIN_ENVS},
            "On all three": show(table[backend]),
            "Speed-up over `dummy`": "" if backend == "dummy" else show(table[backend] / table["dummy"]),
        }


def twice() -> parts.Rows:
    """How often a backend's speed-up over itself has 1 in its interval, in the turns of a default run."""
    copies = 10
    for backend in ("dummy", "sharded"):
        for name, rounds, seconds in (("as in the survey", 1, 1.6), ("as in the finals", 6, 0.4)):
            covered, reaches = [], []
            for env in ("CartPole-v1", "HalfCheetah-v5"):
                settings = {"num_envs": 8, "workers": 2, "rounds": rounds, "seconds": seconds, "cold_num_envs": []}
                run = runner.new_run(None, {"envs": env, "backends": [backend] * copies, **settings})
                with tempfile.TemporaryDirectory() as folder:
                    running.measure(run, Path(folder))
                for first, second in itertools.combinations(run.records.values(), 2):
                    found = comparison.paired(first.trials, second.trials)
                    assert found and found.low and found.high and found.reach
                    covered.append(found.low < 1 < found.high)
                    reaches.append(found.reach)
            yield {
                "Backend": f"`{backend}`",
                "Timed": name,
                "Intervals that hold 1": f"{statistics.fmean(covered):.0%}",
                "Median interval": f"±{statistics.median(reaches):.1%}",
            }


def coverage() -> parts.Rows:
    """How often the interval of a speed-up holds the truth, in 2,000 simulations for each cell."""
    for spread in (0.01, 0.05, 0.1):
        shares = {f"{rounds} rounds": simulated_rounds.coverage(rounds, spread, 2000) for rounds in (2, 3, 4, 6, 12)}
        yield {"Processes differ by": f"{spread:.0%}"} | {heading: f"{share:.1%}" for heading, share in shares.items()}


def loop() -> parts.Rows:
    """What the loop costs around a step that does nothing."""
    cartpole = EnvFactory(EnvDefinition("CartPole-v1", "CartPole-v1"))
    for name in (*TRAINING_BACKENDS, "bare"):
        job = Job(cartpole, num_envs=2, start_method="fork", native=NativeTask("CartPole-v1"))
        with closing(registry.get(name).build(job)) as vector:
            choose = make_chooser("random", vector, 0).for_timing()
            result = vector.step(choose(vector.reset()))
            vector.step = partial(next, itertools.repeat(result))
            turns = [StepLoop(vector, choose, result).run(1000) for _ in range(2000)]
        cost_us = statistics.fmean(turn.end_s - turn.start_s for turn in turns) / 1000 * 1e6
        yield {"Backend": f"`{name}`", "The loop's cost for each call": f"{cost_us:.2f} µs"}


def adapter() -> parts.Rows:
    """envpool over envpool-native, at 8 envs."""
    yield from speedups(
        summary(envs=MAIN_ENVS, backends=["envpool-native", "envpool"], num_envs=8, workers=2, rounds=10)
    )


def profiling() -> parts.Rows:
    """What a profile finds in a function that burns 30% of each step."""
    burner = "def {}(s):\n    end = perf_counter() + s\n    while perf_counter() < end: sum(range(99))\n"
    source = f"""from time import perf_counter
from vecbench import SyntheticEnv
{burner.format("known")}{burner.format("rest")}
class Env(SyntheticEnv):
    def step(self, action):
        known(0.0012)
        rest(0.0028)
        return super().step(action)
"""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "burner.py").write_text(source)
        flags = ["--env", "burner:Env", "--backend", "dummy,subproc,sharded", "--num-envs", "2", "--out", "out"]
        subprocess.run(
            [sys.executable, "-m", "vecbench", "profile", *flags], cwd=folder, check=True, capture_output=True
        )
        shares = pd.read_csv(Path(folder, "out", "breakdown.csv"))
    for row in shares[shares.env_step > 0].to_dict("records"):
        found = re.search(r"known \(burner.py\) (\d+%)", row["leading_functions"])
        cells = {"In the env": f"{row['env_step']:.0%}", "In that function": found[1] if found else "not seen"}
        yield {"Backend": f"`{row['backend']}`", "Process": row["role"], **cells}


def scale_once(times: int) -> None:
    """Plan, store and report the reference run with its envs repeated. Meant for a process of its own."""
    run, start_s = store.read(REFERENCE), time.perf_counter()
    envs = [{"id": name, "name": f"{name} {copy}"} for copy in range(times) for name in run.plan.workloads]
    large = runner.new_run(None, {**run.suite, "envs": envs})
    planned_s = time.perf_counter()
    large.facts = {env["name"]: run.facts[env["id"]] for env in envs}
    # This machine's budget may give other cases than the reference has, so they are copied too.
    cases = [replace(c, env=f"{c.env} {k}", case_id=f"{c.case_id}-{k}") for k in range(times) for c in run.plan.cases]
    large.plan = replace(large.plan, cases=cases)
    large.interfaces = run.interfaces
    large.records = {case.case_id: run.records[case.case_id.rpartition("-")[0]] for case in cases}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(5):
            store.save(large, Path(folder))
        stored_s = time.perf_counter()
        publish(Path(folder))
    times_s = {
        "Planning": planned_s - start_s,
        "Five saves": stored_s - planned_s,
        "Report": time.perf_counter() - stored_s,
    }
    row = {"Cases": str(len(cases))} | {heading: f"{seconds:.2g} s" for heading, seconds in times_s.items()}
    print(json.dumps(row | {"Peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"}))


def scale() -> parts.Rows:
    """The runner's own time and memory for the default suite's cases, and for at least 570."""
    for times in (1, 13):
        code = f"import accuracy; accuracy.scale_once({times})"
        yield json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent))


if __name__ == "__main__":
    parts.main(known, burning, script, coverage, twice, loop, adapter, profiling, scale)
