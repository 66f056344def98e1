from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import yaml

from support import invoke, made_up_run, nothing_left, one
from vecbench.commands.explain import sentences
from vecbench.commands.explain.figures import comparisons
from vecbench.training import figures, recipes
from vecbench.training.records import Learner, Training, TrainingRun

MINE = """
import subprocess, sys, time
from stable_baselines3 import A2C
from odd_envs import Plain

class Env(Plain):
    def on_step(self, action):
        time.sleep(0.02)

class Fails(A2C):
    def train(self):
        helper = [sys.executable, "-c", "print(input())"]  # As GLFW starts one, when MuJoCo is imported.
        raise ValueError(subprocess.run(helper, input="it has diverged", capture_output=True, text=True).stdout)

class Algorithm(A2C):
    def train(self):
        time.sleep(0.08)
        self.policy.predict(self._last_obs)
"""
BRIEFLY = ["--num-envs", 2, "--seconds", 0.3, "--rounds", 1, "--torch-threads", 1]


def explain(*flags, start="fork"):
    with nothing_left():
        return invoke("explain", *BRIEFLY, "--start-method", start, *flags, "--out", "run")


def test_known_costs_land_in_their_phases(tmp_path):
    """An iteration sleeps 80 ms in its envs, which two workers halve, and 80 ms in its update."""
    (tmp_path / "mine.py").write_text(MINE)
    flags = ["--env", "mine:Env", "--algo", "mine:Algorithm", "--algo-kwargs", '{"n_steps": 2}', "--seconds", 0.5]
    done = explain(*flags, "--backend", "dummy,sharded,gym-sync", "--workers", 2)
    assert done.exit_code == 0, done.output
    table = pd.read_csv("run/explain.csv")
    dummy, sharded = one(table, backend="dummy"), one(table, backend="sharded")
    assert table.filter(like="_share").sum(axis=1).tolist() == pytest.approx([1, 1])
    for row, env_s in ((dummy, 0.02), (sharded, 0.01)):  # For each step, each phase took at least its sleep.
        assert (row.env_share / row.steps_per_s >= env_s, row.update_share / row.steps_per_s >= 0.02) == (True, True)
    assert (dummy.inference_share > 0, dummy.max_speedup) == (True, pytest.approx(1 / (1 - dummy.env_share)))
    assert all(text in done.output for text in ("no backend can", "--policy-ms", "not a Stable-Baselines3 VecEnv"))
    before = Path("run/explain.csv").read_text()
    assert (invoke("report", "run").exit_code, Path("run/explain.csv").read_text()) == (0, before)


def test_a_failed_training_is_named_at_once_and_its_helpers_keep_their_streams(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    done = explain(
        "--env", "synthetic", "--algo", "mine:Fails", "--backend", "sharded", "--workers", 1, start="forkserver"
    )
    assert (done.exit_code, "in training: ValueError: it has diverged" in done.output) == (1, True), done.output


@pytest.mark.slow
def test_ppo_trains_on_envpool():
    done = explain("--env", "CartPole-v1", "--backend", "envpool")
    assert (done.exit_code, pd.read_csv("run/explain.csv").algo.tolist()) == (0, ["ppo"]), done.output


@pytest.mark.parametrize(
    ("flags", "text"), [(["--algo", "poo"], "Did you mean 'ppo'"), (["--algo-kwargs", '{"n_stepz": 2}'], "n_stepz")]
)
def test_mistakes(flags, text):
    done = explain("--env", "synthetic", "--backend", "dummy", *flags)
    assert (done.exit_code, text in done.output) == (2, True), done.output


@pytest.mark.parametrize(
    ("env_s", "update_s", "threads", "text"),
    [
        (0.1, 0.8, 2, ""),
        (0.1, 1.4, 2, "fight for"),
        (0.1, 1.4, 1, "learner takes 1.75x"),
        (0.4, 0.8, 1, "4.00x as long"),
    ],
)
def test_a_missed_prediction_names_its_cause(env_s, update_s, threads, text):
    run = made_up_run(lambda case: [10_000], backends=["dummy", "subproc"], num_envs=1024)
    run = TrainingRun(**vars(run), learner=Learner("ppo", {}, None, None, threads, "cpu"))
    for case, (env, update) in zip(run.plan.cases, [(0.1, 0.8), (env_s, update_s)], strict=True):
        phases_s = {"env": env, "inference": 0, "update": update, "other": 0}
        run.trainings[case.case_id] = [Training(0, 1000, 1, env + update, phases_s)]
    ((reference, other),) = comparisons(run)
    cause = sentences.cause(run, other, reference)
    assert (text in cause, bool(cause), figures.most_gain(reference.watch).value) == (
        True,
        bool(text),
        pytest.approx(1.125),
    )


@pytest.mark.parametrize(("algo", "family"), list(recipes.SETTINGS))
def test_the_settings_are_the_zoos(algo, family):
    known = yaml.safe_load((Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algo}.yml").read_text())
    theirs = known["atari" if family == "atari" else "CartPole-v1"]
    ours = {key: value for key, value in recipes.SETTINGS[algo, family].items() if key != "policy_kwargs"}
    assert ours == {key: float(str(theirs[key]).removeprefix("lin_")) for key in ours}
