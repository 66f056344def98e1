"""Rates and checks on real processes. Timed assertions have wide margins: `make accuracy` has the close ones."""

import json
import os

import pytest

from support import measure, odd, one
from vecbench.storage import store


def synthetic(name, **kwargs):
    return {"id": "synthetic", "name": name, "kwargs": kwargs}


def per_cpu_second(row):
    """Unlike the rate, this doesn't fall when the machine is busy."""
    return row.steps_per_s / row.cpu_cores


def test_start_up_shows_in_setup_and_not_in_the_rate(tmp_path):
    row = one(measure(tmp_path, envs=[odd("SlowStart")], backends="gym-sync", num_envs=1, cold_num_envs=1).summary)
    assert row.setup_s > 2.5
    assert row.steps_per_s > 200


def test_stalls_are_part_of_the_rate(tmp_path):
    envs = [synthetic("reset", step_ms=1, reset_ms=50, episode_steps=50), odd("Stalls")]
    summary = measure(tmp_path, envs=envs, backends=["gym-sync", "bare"], num_envs=1, seconds=0.5).summary
    for row in summary.itertuples():
        assert 400 < per_cpu_second(row) < 560
        assert row.step_p50_ms < 10 < 45 < row.step_p99_ms
    assert one(summary, env="reset", backend="bare").reset_ms >= 50


def test_unseen_resets_give_a_warning_only_if_they_are_costly(tmp_path):
    envs = [synthetic(str(cost), reset_ms=cost, episode_steps=10**9) for cost in (50, 0)]
    summary = measure(tmp_path, envs=envs, backends="gym-sync", seconds=0.2).summary
    assert ["leaves out resets" in text for text in summary.warnings] == [True, False]


def test_resets_count_even_if_no_episode_ends_in_a_trial(tmp_path):
    envs = [synthetic("long", step_ms=1, reset_ms=300, episode_steps=300)]
    row = one(measure(tmp_path, envs=envs, backends="gym-sync", num_envs=1, seconds=0.05).summary)
    assert (row.episodes, row.warnings) == (0, "")
    (record,) = store.read(tmp_path / "run").records.values()
    ends = record.trials[0].episode_ends
    assert (ends.every_steps, ends.cost_s >= 0.3, row.steps_per_s < 500) == (300, True, True)


def test_a_budget_goes_to_a_survey_and_finals_unless_rounds_or_seconds_are_given(tmp_path):
    axes = {"envs": "synthetic", "backends": ["gym-sync", "gym-async"], "num_envs": [1, 4], "budget": 12}
    run = store.read(measure(tmp_path / "a", **axes, rounds=None, seconds=None).folder)
    assert all(record.trials[0].screening for record in run.records.values())
    assert {case.backend for case in run.plan.cases if not run.record(case).trials[-1].screening} == set(
        axes["backends"]
    )
    even = measure(tmp_path / "b", **axes | {"budget": 8, "num_envs": 1}, rounds=1, seconds=None)
    assert even.summary.rounds.tolist() == [1, 1]
    assert store.read(even.folder).plan.workloads["synthetic"].seconds != 1


def test_dummy_wins_on_a_free_env_and_subproc_on_a_slow_one(tmp_path):
    # Waiting needs no second core, which a test can't count on. `vecbench run crossover` shows it for burning.
    envs = [synthetic("free"), synthetic("slow", step_ms=5, sleep=True)]
    summary = measure(tmp_path, envs=envs, backends=["dummy", "subproc"], num_envs=4, seconds=0.3).summary
    assert one(summary, env="free", backend="subproc").speedup < 1 < one(summary, env="slow", backend="subproc").speedup


def test_the_policy_is_inside_the_rate_and_outside_the_latency(tmp_path):
    summary = measure(tmp_path, envs="synthetic", backends=["gym-sync", "bare"], policy_ms=[0, 10], seconds=0.2).summary
    for backend in ("gym-sync", "bare"):
        row = one(summary, backend=backend, policy_ms=10)
        assert row.steps_per_s < 200 < one(summary, backend=backend, policy_ms=0).steps_per_s
        assert per_cpu_second(row) > 150
        assert row.step_p50_ms < 5
    assert (
        one(summary, backend="bare", policy_ms=10).reference == one(summary, backend="gym-sync", policy_ms=10).case_id
    )


def test_five_envs_on_two_workers_are_all_stepped(tmp_path):
    envs = [odd("Witness", folder=str(tmp_path))]
    row = one(measure(tmp_path, envs=envs, backends="bare", num_envs=5, workers=2, seed=100).summary)
    assert row.steps == 5 * row.calls
    stepped = {path.name: json.loads(path.read_text())["seed"] for path in tmp_path.glob("*.json")}
    assert {seed for seed in stepped.values() if seed >= 100} == set(range(100, 105))
    assert len({name.partition("-")[0] for name, seed in stepped.items() if seed > 100}) == 2


def test_wrong_backends_are_invalid_and_odd_envs_are_measured(plugins, tmp_path):
    envs = [odd(name) for name in ("Plain", "Constant", "Unseeded", "GlobalGenerator")]
    envs[0]["backends"] = ["constant", "overwriting", "deaf", "short", "absent", "honest", "gym-sync"]
    envs[2]["backends"] = ["gym-async", "constant"]
    options = {"gym-sync": {"copy": False}}  # Reuses its buffer too, but says so.
    summary = measure(tmp_path, envs=envs, backends="gym-async", backend_kwargs=options).summary
    reasons = {"constant": "constant", "overwriting": "overwrites", "deaf": "reward", "short": "1 results for 2"}
    for row in summary.itertuples():
        if row.backend in reasons:
            assert (row.status, reasons[row.backend] in row.reason) == ("invalid", True), row.reason
        elif row.backend == "absent":
            assert (row.status, "pip install it" in row.reason) == ("skipped", True)
        else:
            assert row.status == "ok", (row.env, row.backend, row.reason)
    assert summary[summary.status != "ok"].fps.isna().all()
    assert one(summary, backend="gym-sync").reference == one(summary, backend="honest").case_id


def test_a_trial_that_spins_is_stopped_between_its_turns(tmp_path):
    results = measure(tmp_path, envs=[odd("Spins"), odd("Plain")], backends=["gym-sync"] * 2, num_envs=1, seconds=0.4)
    assert ["uses CPU while idle" in text for text in results.summary.warnings] == [True, True, False, False]


def test_without_interleaving_a_trial_is_one_slice(tmp_path):
    results = measure(tmp_path, envs="synthetic", backends=["gym-sync"] * 2, interleave=False, seconds=0.1)
    assert [len(record.trials[0].slices.calls) for record in store.read(results.folder).records.values()] == [1, 1]
    assert results.summary.speedup.notna().all()


def test_memory_counts_every_worker_and_shared_pages_once(tmp_path):
    envs = [odd("Heavy", "light"), odd("Heavy", own_mb=50), {"id": "shared_ballast:make", "name": "shared"}]
    summary = measure(
        tmp_path, envs=envs, backends="gym-async", num_envs=4, cold_num_envs=4, start_method="fork"
    ).summary
    light, heavy, shared = summary.memory_mb
    assert heavy - light == pytest.approx(200, abs=25)
    assert shared - light == pytest.approx(50, abs=20)


@pytest.mark.parametrize("threads", [1, 2])
def test_trials_get_the_runs_threads_and_no_mpi(tmp_path, monkeypatch, threads):
    for name, value in {"OMP_NUM_THREADS": "8", "OMPI_COMM_WORLD_RANK": "0", "PMI_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    envs = [odd("Witness", folder=str(tmp_path))]
    results = measure(tmp_path, envs=envs, backends="subproc" if threads == 1 else "gym-async", threads=threads)
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert len(seen) > 4
    for process in seen:
        assert process["environ"]["OMP_NUM_THREADS"] == str(threads)
        assert set(process["blas_threads"]) == {min(threads, len(os.sched_getaffinity(0)))}
        assert not [name for name in process["environ"] if name.startswith(("OMPI_", "PMI_"))]
    assert {process["torch_threads"] for process in seen} == ({None, 1} if threads == 1 else {None})
    run = store.read(results.folder)
    assert (run.machine.inherited_threads["OMP_NUM_THREADS"], run.plan.workloads["Witness"].threads) == ("8", threads)
    assert any("OMP_NUM_THREADS=8" in warning for warning in run.warnings)


def test_a_trial_imports_only_what_it_needs_and_each_round_has_a_new_launcher(tmp_path):
    envs = [odd("Witness", folder=str(tmp_path)) | {"backends": ["gym-sync"]}, odd("Plain") | {"backends": ["dummy"]}]
    measure(tmp_path, envs=envs, rounds=2)
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    heavy = {"torch", "pandas", "matplotlib", "scipy", "envpool", "pydantic", "rich", "typer", "psutil"}
    assert [heavy & set(process["modules"]) for process in seen] == [set()] * len(seen)
    assert len({process["hash"] for process in seen}) == 2
