"""`tune` and its snippets, on real processes."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace

import pytest

from support import BRIEF, cli, environment, invoke, made_up_run, nothing_left, odd, one
from vecbackends import registry
from vecbackends.protocol import Api, Job
from vecbench import load
from vecbench.commands.tune.pipeline import plan_search
from vecbench.commands.tune.snippet import make_snippet
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.storage import store

NEXT_STEP = ("envpool-native", "gym-sync", "gym-async")
MINE = """
from odd_envs import Plain
import time

class Waits(Plain):
    def on_step(self, action):
        time.sleep(0.005)
"""


@pytest.mark.slow
def test_the_recommendation_fits_the_memory_and_its_snippet_trains(tmp_path):
    (tmp_path / "my-env.py").write_text(MINE)
    flags = ["--env-kwargs", '{"length": 9}', "--wrapper", "gymnasium.wrappers:FlattenObservation"]
    flags += ["--backend", "dummy,subproc", "--num-envs", "2,16", "--max-memory-mb", 1500]
    done = cli("tune", "my-env.py:Waits", *flags, "--budget", 30, "--out", "run", cwd=tmp_path)
    assert done.returncode == 0
    pick, summary = json.loads((tmp_path / "run/recommendation.json").read_text()), load(tmp_path / "run").summary
    assert (pick["status"], list(pick)) == ("ok", list(summary))
    assert pick["steps_per_s"] == one(summary, case_id=pick["case_id"]).steps_per_s
    assert "--max-memory-mb" in one(summary, backend="subproc", num_envs=16).reason
    assert (tmp_path / "run/snippet.py").read_text() in done.stdout
    assert f"Use {pick['backend']}, {pick['num_envs']} envs" in (tmp_path / "run/report.md").read_text()
    trained = subprocess.run(
        [sys.executable, tmp_path / "run/snippet.py"], cwd="/", env=environment(), capture_output=True, text=True
    )
    assert trained.returncode == 0, trained.stderr
    assert [line.split()[3] for line in trained.stdout.splitlines() if "ep_len_mean" in line] == ["9"]


def test_a_limit_that_nothing_meets_gives_no_recommendation(tmp_path):
    done = cli("tune", "synthetic", "--for", "gymnasium", "--max-memory-mb", 5, "--out", "run", cwd=tmp_path)
    assert (done.returncode, "no case can be recommended" in done.stderr) == (2, True)
    assert not (tmp_path / "run/snippet.py").exists()


def test_a_budget_too_short_for_anything_still_gives_an_answer(tmp_path):
    (tmp_path / "my-env.py").write_text(MINE)
    flags = ["--backend", "gym-sync,gym-async", "--budget", 1, "--out", "run"]
    done = cli("tune", "my-env.py:Waits", *flags, cwd=tmp_path)
    assert (done.returncode, "best so far" in done.stdout, "would settle it" in done.stdout) == (0, True, True)
    assert "Autoreset mode: next step" in (tmp_path / "run/snippet.py").read_text()
    assert "at the end of each timed turn" in (tmp_path / "run/run.json").read_text()


@pytest.fixture(scope="module")
def snippets():
    envs = [
        {
            "id": "CartPole-v1",
            "backends": "dummy,subproc,envpool,envpool-native,gym-sync,gym-async,sharded,sharded-sb3",
        },
        {"id": "ALE/Pong-v5"},
        {"id": "synthetic", "kwargs": {"obs_bytes": 3}},
        odd("Spaced", "dict", kind="dict") | {"backends": "gym-sync"},
        odd("Spaced", "multidiscrete", kind="multidiscrete"),
        odd("Plain") | {"wrappers": "gymnasium.wrappers:RecordEpisodeStatistics", "backends": "gym-sync"},
        odd("Masked") | {"actions": "mask:action_mask"},
    ]
    run = runner.new_run(None, BRIEF | {"envs": envs, "backends": "dummy", "workers": 1, "start_method": "fork"})
    with nothing_left(), Harness(run) as harness:
        preflight(harness)
        for case in run.plan.cases:
            run.record(case).resets_next_step = case.backend in NEXT_STEP
        return {(case.env, case.backend): make_snippet(harness, case, 1234) for case in run.plan.cases}


@pytest.mark.slow
def test_every_kind_of_snippet_runs_as_pasted(snippets, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert len(snippets) == 14
    for (env, backend), source in snippets.items():
        (tmp_path / "pasted.py").write_text(source.replace("seconds=2", "seconds=0.02"))
        names = runpy.run_path(str(tmp_path / "pasted.py"), run_name="__main__")
        trains = backend in ("dummy", "subproc", "envpool", "sharded-sb3") and env != "Masked"
        assert (names["model"].num_timesteps == 128) if trains else (names["env"].num_envs == 2), source
        assert ("tune measured 1,230" in capsys.readouterr().out) == (env != "Masked")
        assert f"Autoreset mode: {'next' if backend in NEXT_STEP else 'same'} step" in source
        assert env != "ALE/Pong-v5" or names["env"].observation_space.shape == (4, 84, 84)


def test_sharded_is_tried_once_with_the_trainers_front():
    for trainer, kind in ((Api.SB3, "ShardedVecEnv("), (Api.GYMNASIUM, "ShardedVectorEnv(")):
        run = plan_search("synthetic", {"num_envs": 2, "workers": 2}, trainer)
        (case,) = [case for case in run.plan.cases if case.backend.startswith("sharded")]
        assert kind in registry.get(case.backend, trainer).code(Job(None, 2)).expression


@pytest.mark.slow
def test_background_reset_is_tried_where_resets_are_slow_and_never_recommended(tmp_path):
    kwargs = {"step_ms": 1, "reset_ms": 60, "episode_steps": 30, "episode_jitter": 0.3, "sleep": True}
    flags = ["--env-kwargs", json.dumps(kwargs), "--backend", "gym-sync,sharded", "--num-envs", 4, "--workers", 2]
    cli("tune", "synthetic", *flags, "--budget", 30, "--out", "run", cwd=tmp_path)
    row = one(load(tmp_path / "run").summary, backend="sharded-background")
    assert (row.status, row.ranked) == ("ok", 0)
    assert "background_reset" not in (tmp_path / "run/snippet.py").read_text()


@pytest.mark.parametrize(("rate", "is_named"), [(1500, True), (1000, False)])
def test_background_reset_is_named_only_where_it_pays(tmp_path, rate, is_named):
    rates = {"sharded": [1000] * 3, "sharded-background": [rate] * 3}
    run = made_up_run(lambda case: rates[case.backend], "tune", backends=list(rates), workers=2)
    run.plan.cases[1] = replace(run.plan.cases[1], is_aside=True)
    store.save(run, tmp_path)
    output = invoke("report", tmp_path).output
    assert ("Use sharded," in output, "background_reset=True ran at 1.50x" in output) == (True, is_named)
