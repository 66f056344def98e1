"""Measures the benchmark itself: `make accuracy`, or `make accuracy ARGS="twice loop"` for some parts.

docs/accuracy.md holds the figures. Run nothing else meanwhile.
"""

import itertools
import json
import math
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import parts
import vecbench
from vecbackends import registry
from vecbackends.protocol import Job, NativeTask
from vecbench import runner
from vecbench.commands import run as running
from vecbench.envs.actions import make_chooser
from vecbench.envs.definition import EnvDefinition
from vecbench.envs.factory import EnvFactory
from vecbench.measure.group import Assignment, Group
from vecbench.measure.lab import Lab
from vecbench.measure.loop import StepLoop
from vecbench.measure.preflight import preflight
from vecbench.report.pages import publish
from vecbench.report.wording import with_interval
from vecbench.results import store
from vecbench.stats import intervals

MAIN_ENVS = ["CartPole-v1", "ALE/Pong-v5", "HalfCheetah-v5"]
MAIN_BACKENDS = ["dummy", "subproc", "envpool"]
REFERENCE = Path(__file__).parents[2] / "results" / "reference"


def summary(**settings: Any) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        run = runner.new_run(None, {"cold_num_envs": [], **settings})
        return vecbench.load(running.measure(run, Path(folder))).summary


def show_speedups(rows: pd.DataFrame) -> None:
    for row in rows[rows.case_id != rows.reference].to_dict("records"):
        ratio = intervals.Estimate(row["speedup"], row["speedup_low"], row["speedup_high"])
        print(f"  {row['env']}, {row['backend']}, {row['workers']} workers: {with_interval(ratio, ratio=True)}")


def _script_rate(kwargs: dict[str, Any], num_envs: int) -> float:
    """DummyVecEnv's steps per second in a plain loop over whole episodes, with none of the harness."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    env, actions = DummyVecEnv([partial(vecbench.SyntheticEnv, **kwargs)] * num_envs), np.zeros(num_envs, int)
    env.reset()
    calls, start_s = 50 * (40 // num_envs), time.perf_counter()
    for _ in range(calls):
        env.step(actions)
    return calls * num_envs / (time.perf_counter() - start_s)


def known() -> None:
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
        print(f"  {name}, {num_envs} envs: bare {bare / 500:.3f}, dummy {dummy / 500:.3f}; {dummy / script:.3f}")


def burning() -> None:
    """subproc over dummy at 2 envs, on an env that burns nothing and one that burns 5 ms."""
    envs = [{"id": "synthetic", "name": f"{step_ms} ms", "kwargs": {"step_ms": step_ms}} for step_ms in (0, 5)]
    show_speedups(summary(envs=envs, backends=["dummy", "subproc"], num_envs=2))


def interleaving() -> None:
    """The interleaved rate over the --no-interleave rate: 10 repeats, which alternate the mode that goes first."""
    run = runner.new_run(None, {"envs": MAIN_ENVS, "backends": MAIN_BACKENDS, "num_envs": 8, "workers": 2})
    rates = []
    with Lab(run) as lab:
        preflight(lab)
        for repeat, env in itertools.product(range(10), MAIN_ENVS):
            first = repeat % 2 == 0
            for interleave in (first, not first):
                group = Group(lab, Assignment(repeat, 0, run.plan.workloads[env].seconds, interleave))
                for case, trial in group.measure([case for case in run.plan.cases if case.env == env]):
                    run.record(case).trials.append(trial)
                    rates.append((case.backend, env, repeat, interleave, math.log(trial.steps_per_s)))
            if env == MAIN_ENVS[-1]:
                lab.launchers.close()
    frame = pd.DataFrame(rates, columns=["backend", "env", "repeat", "interleave", "log_rate"])
    for keys in (["backend", "env"], ["backend"]):
        for key, own in frame.groupby(keys):
            means = own.pivot_table("log_rate", "repeat", "interleave")
            ratios = (means[True] - means[False]).map(math.exp).tolist()
            print(f"  {key}: {with_interval(intervals.ratio(ratios), ratio=True)}")


def twice() -> None:
    """The speed-up of a backend over itself, at default settings."""
    for backend in MAIN_BACKENDS:
        show_speedups(summary(envs=MAIN_ENVS, backends=[backend, backend], num_envs=8, workers=2))


def loop() -> None:
    """What the loop costs around a step that does nothing, against the shortest call in the reference run."""
    rows = vecbench.load(REFERENCE).summary
    cartpole = EnvFactory(EnvDefinition("CartPole-v1", "CartPole-v1"))
    for name, own in rows.groupby("backend"):
        job = Job(cartpole, num_envs=2, start_method="fork", native=NativeTask("CartPole-v1"))
        with closing(registry.get(str(name)).build(job)) as vector:
            choose = make_chooser("random", vector, 0).for_timing()
            result = vector.step(choose(vector.reset()))
            vector.step = partial(next, itertools.repeat(result))
            turns = [StepLoop(vector, choose, result, 0).run(1000) for _ in range(2000)]
        cost_us = statistics.fmean(turn.end_s - turn.start_s for turn in turns) / 1000 * 1e6
        call_us = (own.num_envs / own.steps_per_s).min() * 1e6
        print(f"  {name}: {cost_us:.2f} us, {cost_us / call_us:.2%} of its shortest call of {call_us:.0f} us")


def adapter() -> None:
    """envpool over envpool-native, at 8 envs."""
    show_speedups(summary(envs=MAIN_ENVS, backends=["envpool-native", "envpool"], num_envs=8, workers=2, rounds=10))


def tuning() -> None:
    """How the case that tune picks fares in a separate sweep of all its candidates."""
    for kwargs in ({}, {"step_ms": 2}, {"step_ms": 5, "sleep": True}):
        with tempfile.TemporaryDirectory() as folder:
            command = ["tune", "synthetic", "--env-kwargs", json.dumps(kwargs), "--out", folder]
            command += ["--backend", ",".join(MAIN_BACKENDS)]
            start_s = time.monotonic()
            subprocess.run([sys.executable, "-m", "vecbench", *command], check=True, capture_output=True)
            took_s = time.monotonic() - start_s
            pick = json.loads(Path(folder, "recommendation.json").read_text())["case_id"]
            sizes = vecbench.load(folder).summary.num_envs.unique().tolist()
            trained = subprocess.run([sys.executable, Path(folder, "snippet.py")], capture_output=True)
        rates = summary(envs="synthetic", kwargs=kwargs, backends=MAIN_BACKENDS, num_envs=sizes, seconds=0.5).set_index(
            "case_id"
        )
        print(
            f"  {kwargs}: {pick} in {took_s:.0f} s, at {rates.steps_per_s[pick] / rates.steps_per_s.max():.1%} of the "
            f"sweep's best ({rates.steps_per_s.idxmax()}); the snippet exited with {trained.returncode}"
        )


def profiling() -> None:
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
        print(f"  {row['backend']}, {row['role']}: env step {row['env_step']:.0%}; {row['leading_functions']}")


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
    large.records = {case.case_id: run.records[case.case_id.rpartition("-")[0]] for case in cases}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(5):
            store.save(large, Path(folder))
        stored_s = time.perf_counter()
        publish(Path(folder))
    print(
        f"  {len(cases)} cases: planning {planned_s - start_s:.3f} s, 5 saves {stored_s - planned_s:.2f} s, report "
        f"{time.perf_counter() - stored_s:.1f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"
    )


def scale() -> None:
    """The runner's own time and memory for the default suite's cases, and for ten times as many."""
    for times in (1, 10):
        code = f"import accuracy; accuracy.scale_once({times})"
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


if __name__ == "__main__":
    parts.main(known, burning, interleaving, twice, loop, adapter, tuning, profiling, scale)
