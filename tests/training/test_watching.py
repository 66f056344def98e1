"""Watching real scripts, which sleep for known times and need no torch."""

import json
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest

from support import invoke, nothing_left
from vecbench.measure.progress import Progress
from vecbench.storage import store
from vecbench.training import launching
from vecbench.training.records import Phase, ScriptRun
from vecbench.training.watch.messages import Orders

TRAINS = """
import subprocess, sys, time
import gymnasium as gym

gym.register("Waits-v0", "vecbench:SyntheticEnv", kwargs={"step_ms": 2, "sleep": True})

def evaluate(envs):
    for _ in range(3):
        envs.step(envs.action_space.sample())

checks = gym.make_vec("Waits-v0", 1)
envs = gym.wrappers.vector.NormalizeReward(gym.make_vec("Waits-v0", 2, vectorization_mode="sync"))
envs.reset(), checks.reset()
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"], start_new_session=True)
try:
    while True:
        for _ in range(10):
            envs.step(envs.action_space.sample())
        time.sleep(0.2)
        evaluate(checks)
except KeyboardInterrupt:
    open("saved", "w").close()
"""
STEPS = "import gymnasium as gym\nenvs = gym.make_vec('CartPole-v1', 2, 'sync')\nenvs.reset()\n"
STEP = "envs.step(envs.action_space.sample())"


def explain(source, *words, budget_s=10, flags=()):
    Path("train.py").write_text(source)
    with nothing_left():
        done = invoke(
            "explain", "--budget", budget_s, "--out", "run", *flags, "--", *(words or [sys.executable, "train.py"])
        )
    return done.exit_code, " ".join(done.output.split())


@pytest.fixture
def as_a_background_job():
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_module_without_a_main_guard_is_explained_and_stopped_as_by_ctrl_c(as_a_background_job):
    code, output = explain(TRAINS, sys.executable, "-m", "train", budget_s=12, flags=["--in-place"])
    assert (code, "runs in place" in output, Path("saved").exists()) == (0, True, True), output
    (watch,) = store.read_as(ScriptRun, Path("run")).script.watches
    seen = [(env.role, env.num_envs, env.place) for env in watch.envs]
    assert seen == [("training", 2, "train.py:12"), ("evaluation", 1, "train.py:11")]
    assert (watch.calls, [name for name, _ in watch.envs[0].wrappers_s]) == (10 * watch.cycles, ["NormalizeReward"])
    for phase, least_s in ((Phase.ENV, 0.036), (Phase.LEARNING, 0.2), (Phase.EVALUATION, 0.004)):
        assert watch.spent_s(phase) / watch.cycles >= least_s
    table = pd.read_csv("run/explain.csv")
    assert table[["env_share", "inference_share", "update_share", "other_share"]].sum(axis=1)[0] == pytest.approx(1)
    before = Path("run/explain.csv").read_text()
    assert (invoke("report", "run").exit_code, Path("run/explain.csv").read_text()) == (0, before)


def test_a_script_that_never_learns_is_said_to_have_no_cycle():
    code, output = explain(f"{STEPS}while True: {STEP}", budget_s=8)
    assert (code, "No whole cycle" in output, "vecbench tune" in output) == (0, True, False), output


@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("print('loading')\n1 / 0", ["exited with code 1", "loading", "ZeroDivisionError"]),
        ("print('[bold]hello')", ["used no env of Gymnasium", "[bold]hello"]),
        (STEPS, ["SyncVectorEnv at train.py:2", "hardly stepped"]),
        (f"{STEPS}for _ in range(5): {STEP}\nprint('bye')", ["before a whole cycle", "bye"]),
    ],
)
def test_a_script_that_shows_nothing_gets_a_message_with_its_output(source, texts):
    code, output = explain(source, budget_s=60)
    assert (code, [text for text in texts if text not in output]) == (2, []), output
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["explain", "--", "train.py"], "Start it as you would"),
        (["tune", sys.executable, "train.py", "--steps", "5"], "Put -- before"),
        (["explain", "train.py"], "-- python train.py"),
        (["explain", "--", "python train.py"], "Leave out the quotes"),
        (["explain", "--", sys.executable, "-I", "-c", "pass"], "reads PYTHONPATH"),
        (["tune", "--num-envs", "4", "--", sys.executable, "train.py"], "--num-envs doesn't go with a script"),
        (["explain", "--env", "synthetic", "--in-place"], "--in-place is for a script"),
        (["explain", "--env", "synthetic", "--budget", "9"], "--budget is for a script"),
    ],
)
def test_mistakes(words, text):
    done = invoke(*words)
    assert (done.exit_code, text in " ".join(done.output.split())) == (2, True), done.output


def test_a_script_that_ignores_ctrl_c_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(launching, "GRACE_S", 0.2)
    source = f"import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n{STEPS}while True: {STEP}"
    with nothing_left(), launching.running([sys.executable, "-c", source], Orders(), tmp_path / "a", Progress()) as own:
        assert own.watch(float("inf"), lambda _: True).calls > 0


@pytest.mark.parametrize(
    ("layout", "is_safe"),
    [
        ('if __name__ == "__main__":\n    build()', True),
        ("name = __name__\nbuild()", False),
        ('build()\nif __name__ == "__main__":\n    pass', False),
    ],
    ids=["under a guard", "no guard", "before the guard"],
)
def test_it_knows_whether_workers_can_import_the_script(tmp_path, layout, is_safe):
    Path("train.py").write_text(f"def build():\n{textwrap.indent(STEPS, '    ')}    while True: {STEP}\n{layout}\n")
    with nothing_left(), launching.running([sys.executable, "train.py"], Orders(), tmp_path / "a", Progress()) as own:
        own.watch(float("inf"), lambda _: True)
    assert own.main.build.has_main_guard == is_safe


@pytest.mark.slow
def test_tune_serves_a_script_without_a_main_guard():
    Path("train.py").write_text(TRAINS.replace('"step_ms": 2', '"step_ms": 20').replace("(0.2)", "(0.1)"))
    with nothing_left():
        done = invoke("tune", "--budget", 30, "--out", "run", "--", sys.executable, "train.py")
    assert (done.exit_code, json.loads(Path("run/recommendation.json").read_text())["is_change"]) == (0, True)
    assert 'lambda: gym.make("Waits-v0")' in Path("run/change.diff").read_text(), done.output
    assert all(heat.is_interleaved for heat in store.read_as(ScriptRun, Path("run")).script.heats)
    assert invoke("report", shutil.move("run", "moved")).exit_code == 0
