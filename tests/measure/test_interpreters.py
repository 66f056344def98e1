"""Backends that run in other interpreters."""

import shutil
import sys
import venv
from pathlib import Path

import pytest

import vecbench
from support import BRIEF_FLAGS, ROOT, invoke, link_distribution, measure, one
from vecbench.errors import InputError
from vecbench.measure import runner
from vecbench.model.settings import parse
from vecbench.plan.expansion import make_plan
from vecbench.storage import store

SIM = """
from vecbench import SyntheticEnv
class Env(SyntheticEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + {bonus}, *rest
"""


def install_sim(site, version):
    (site / f"sim-{version}.dist-info").mkdir(parents=True)
    (site / f"sim-{version}.dist-info/METADATA").write_text(f"Metadata-Version: 2.1\nName: sim\nVersion: {version}\n")
    (site / "sim.py").write_text(SIM.format(bonus=version))


@pytest.fixture
def other(tmp_path):
    """An environment with Gymnasium and version 2 of a simulator, and without this project."""
    venv.create(tmp_path / "other, new", symlinks=True)
    (site,) = (tmp_path / "other, new" / "lib").glob("python*/site-packages")
    link_distribution("gymnasium", site)
    install_sim(site, 2)
    return "other, new"


def entries(backends, differing=()):
    suite = parse({"envs": "synthetic", "backends": backends, "python": "a=x,b=y", "num_envs": 2, "workers": 2})
    return [case.entry for case in make_plan(suite, 2, differing=differing).cases]


def test_which_backend_runs_where():
    assert entries("gym-sync") == ["gym-sync", "gym-sync@a", "gym-sync@b"]
    assert entries("gym-sync,sharded@a") == ["gym-sync", "sharded@a"]
    assert entries("gym-sync,sharded@a", ["a", "b"]) == ["gym-sync", "sharded@a", "bare", "bare@a"]
    with pytest.raises(InputError, match="Add --python c=PATH"):
        entries("sharded@c")


def test_an_interpreter_changes_only_its_own_cases_ids():
    plain, both = (make_plan(parse({"envs": "synthetic", **more}), 2).cases for more in ({}, {"python": "a=x"}))
    assert [case for case in both if not case.python] == plain
    assert len({case.case_id for case in both}) == 2 * len(plain)


def test_a_run_names_the_other_versions_and_measures_a_plain_loop_there(other, tmp_path, monkeypatch):
    install_sim(tmp_path / "site", 1)
    monkeypatch.syspath_prepend(tmp_path / "site")
    flags = ["--env", "sim:Env", "--python", f"new={other}", "--workers", 2, *BRIEF_FLAGS, "--out", "run"]
    done = invoke("run", *flags, "--backend", "gym-sync,gym-sync@new,dummy@new")
    assert done.exit_code == 0, done.output
    summary, said = vecbench.load("run").summary, " ".join(done.output.split())
    assert "The interpreter new has sim 2 instead of 1. A plain loop is" in said
    assert "other results in this interpreter" in one(summary, backend="gym-sync", python="new").warnings
    assert "other results" not in one(summary, backend="gym-sync", python="").warnings
    assert "in the interpreter new, not installed: stable_baselines3" in one(summary, backend="dummy").reason
    assert one(summary, backend="bare", python="new").ceiling_share == 1
    assert "The interpreter new: python 3" in Path("run/report.md").read_text()
    assert store.read(Path("run")).interpreters["new"].versions["sim"] == "2"


def test_an_env_that_only_the_other_interpreter_has(other, tmp_path):
    results = measure(tmp_path, envs="sim:Env", python={"new": Path(other)}, backends="gym-sync@new,threads@new")
    assert list(results.summary.status.unique()) == ["ok"]


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ("old", "as NAME=PATH"),
        ("a b=x", "letters, digits"),
        (["a=x", "a=y"], "Two interpreters"),
        ("a=nowhere", "no program nowhere"),
        (f"a={shutil.which('true')}", "does not run as a Python"),
    ],
)
def test_a_wrong_interpreter_is_named(python, words):
    with pytest.raises(InputError, match=words):
        runner.new_run(None, {"envs": "synthetic", "python": python})


def test_other_commands_refuse_it_rather_than_measure_in_their_own():
    Path("suite.toml").write_text(f'envs = ["synthetic"]\n[python]\nsame = "{sys.executable}"\n')
    for command in (["gate", "suite.toml", "--base", "HEAD"], ["tune", "synthetic", "--backend", "sharded@same"]):
        done = invoke(*command)
        assert (done.exit_code, "runs in one interpreter" in done.output) == (2, True), done.output


def test_without_make_rivals_only_their_cases_are_skipped(tmp_path):
    summary = vecbench.run(
        "rivals", envs="synthetic", backends="gym-sync,pufferlib@puffer", seconds=0.05, rounds=1
    ).summary
    assert set(summary[summary.backend == "pufferlib"].reason) == {
        "the interpreter puffer has not been built. Run: make rivals"
    }
    assert one(summary, backend="gym-sync").status == "ok"
    assert all(
        f"    {name})" in (ROOT / "bench/set_up_rivals.sh").read_text()
        for name in runner.new_run("rivals", {}).suite["python"]
    )
