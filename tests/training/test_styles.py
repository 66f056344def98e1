"""The three commands on scripts as their communities write them."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from support import FIXTURES, invoke, nothing_left
from vecbench.storage import store
from vecbench.training.records import ScriptRun

pytestmark = pytest.mark.slow
ZOO = [Path(sys.executable).with_name("rl_zoo3"), "train", "--algo", "ppo", "--env", "CartPole-v1", "-n", 10**7]
WAITING = """
import gymnasium as gym
gym.register("Waits-v0", "vecbench:SyntheticEnv", kwargs={"step_ms": 5, "sleep": True})
"""


def run(command, budget_s, *words, flags=()):
    shutil.copytree(FIXTURES / "trainers", ".", dirs_exist_ok=True)
    with nothing_left():
        done = invoke(command, "--budget", budget_s, "--out", "run", *flags, "--", *words)
    assert done.exit_code == 0, done.output
    assert all(path.read_bytes() == Path(path.name).read_bytes() for path in (FIXTURES / "trainers").glob("*.py"))
    return " ".join(done.output.split()), store.read_as(ScriptRun, Path("run")).script


def roles(script):
    return [(env.role, env.kind, env.num_envs) for env in script.watches[0].envs]


@pytest.mark.exhaustive
def test_tune_gives_a_single_file_ppo_a_diff_that_applies_and_trains(monkeypatch):
    monkeypatch.setattr("vecbench.training.schedule._HEATS", (1,))
    monkeypatch.setattr("vecbench.training.changes.more_envs._USUAL", 1)
    Path("waiting.py").write_text(WAITING)
    words = [sys.executable, "ppo.py", "--env-id", "waiting:Waits-v0", "--num-steps", "16"]
    output, script = run("tune", 120, *words, flags=["--backend", "sharded", "--workers", 4])
    pick = json.loads(Path("run/recommendation.json").read_text())
    assert (pick["num_envs"], pick["is_change"], script.watches[0].envs[0].place) == (4, True, "ppo.py:40")
    assert (pick["proof"]["outcome"], "the weights were the same" in output) == ("identical", True)
    assert callable(runpy.run_path("run/snippet.py")["make_vec_env"])
    assert "- envs = gym.vector.SyncVectorEnv(" in output
    subprocess.run(["git", "apply", "run/change.diff"], check=True)
    assert "SyncVectorEnv" not in Path("ppo.py").read_text()
    assert "iteration 1:" in subprocess.check_output([*words, "--total-timesteps", "128"], text=True)


@pytest.mark.exhaustive
def test_profile_tells_apart_the_wrappers_and_the_evaluation_of_stable_baselines3():
    """It evaluates in every cycle, since an env that is yet to step is left out."""
    source = (FIXTURES / "trainers" / "sb3_ppo.py").read_text()
    Path("train.py").write_text(source.replace("eval_freq=512", "eval_freq=128"))
    output, script = run("profile", 50, sys.executable, "train.py")
    assert roles(script) == [("training", "DummyVecEnv", 4), ("evaluation", "DummyVecEnv", 1)]
    assert all(name in Path("run/wrappers.csv").read_text() for name in ("VecNormalize", "Monitor", "HopperEnv"))
    assert script.layer_samples[-1][1] > 0
    assert any("PPO.train" in path.read_text() for path in Path("run").glob("*.speedscope.json")), output


def test_explain_on_the_zoos_console_script():
    _, script = run("explain", 36, *ZOO, "--eval-freq", 256, "--eval-episodes", 1)
    assert roles(script) == [("training", "DummyVecEnv", 8), ("evaluation", "DummyVecEnv", 1)]
    (row,) = pd.read_csv("run/explain.csv").itertuples()
    assert (row.cycles > 0, script.watches[0].calls) == (True, 32 * row.cycles)
    assert min(row.env_share, row.inference_share, row.update_share) > 0
