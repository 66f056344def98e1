"""Each command from start to end, with the installed wheel and Stable-Baselines3. `make test-windows` runs these."""

import subprocess
import sys
from pathlib import Path

import pytest

import vecbench
from support import ROOT, cli, doc_blocks, environment, one

pytestmark = pytest.mark.windows
STEPS = """
import time
import gymnasium as gym

envs = gym.make_vec("CartPole-v1", 2, "sync")
envs.reset()
while True:
    for _ in range(100):
        envs.step(envs.action_space.sample())
    time.sleep(0.1)
"""


def test_it_is_the_wheel_that_runs():
    assert Path(vecbench.__file__).parent.parent.name == "site-packages"


def test_run_gives_its_charts(tmp_path):
    done = cli("run", "--env", "CartPole-v1", "--num-envs", 2, "--workers", 2, "--budget", 120, cwd=tmp_path)
    results = vecbench.load("results/latest")
    assert (done.returncode, (results.folder / "overview.png").exists()) == (0, True), done.stdout + done.stderr
    assert [one(results.summary, backend=name).status for name in ("dummy", "sharded")] == ["ok", "ok"]


def test_tune_gives_a_snippet_that_runs(tmp_path):
    (path := tmp_path / "my env" / "warehouse.py").parent.mkdir()
    path.write_text(doc_blocks("your-env.md", "python")[0])
    flags = ["--actions", "mask:action_mask", "--for", "gymnasium", "--budget", 60, "--out", "run"]
    done = cli("tune", f"{path}:Warehouse", *flags, cwd=tmp_path)
    assert (done.returncode, Path("run/overview.png").exists()) == (0, True), done.stdout + done.stderr
    subprocess.run([sys.executable, tmp_path / "run/snippet.py"], cwd=ROOT, env=environment(), check=True)


def test_explain_on_an_env_and_on_a_script(tmp_path):
    flags = ["--env", "CartPole-v1", "--backend", "dummy", "--num-envs", 2, "--rounds", 1, "--seconds", 1]
    script = ["--budget", 40, "--", sys.executable, "-c", STEPS]
    for words, bound in ((flags, "no backend can make"), (script, "no backend alone can make")):
        done = cli("explain", *words, cwd=tmp_path)
        assert (done.returncode, bound in done.stdout) == (0, True), done.stdout + done.stderr


def test_doctor(tmp_path):
    done = cli("doctor", cwd=tmp_path)
    assert (done.returncode, "steal time is not known" in done.stdout) == (0, True), done.stdout + done.stderr
