"""Rates and checks on real processes.

A bound on a time follows from what an env sleeps or burns, so no slow machine can break it. test_loop.py has the
exact times, on a fake clock, and `make accuracy` measures them for real.
"""

import json
import os

import pytest

from support import measure, odd, one
from vecbackends.process import system
from vecbench.host.systems import host
from vecbench.storage import store


def synthetic(name, **kwargs):
    return {"id": "synthetic", "name": name, "kwargs": kwargs}


@pytest.mark.slow
def test_start_up_shows_in_setup_and_not_in_the_rate(tmp_path):
    row = one(measure(tmp_path, envs=[odd("SlowStart")], backends="gym-sync", num_envs=1, cold_num_envs=1).summary)
    (record,) = store.read(tmp_path / "run").records.values()
    untimed_s = record.trials[0].phases_s
    assert (row.setup_s >= 2.5, untimed_s["construction"] >= 2, untimed_s["first step"] >= 0.5) == (True, True, True)


def test_slow_resets_are_part_of_the_rate(tmp_path):
    envs = [synthetic("reset", step_ms=1, reset_ms=50, episode_steps=50)]
    summary = measure(tmp_path, envs=envs, backends=["gym-sync", "bare"], num_envs=1, seconds=0.3).summary
    for row in summary.itertuples():
        assert (row.steps_per_s <= 501, row.step_p99_ms >= 49, row.reset_ms >= 50) == (True, True, True)


@pytest.mark.parametrize(
    ("env", "lengths", "most_per_s"),
    [
        (synthetic("even", step_ms=1, reset_ms=300, episode_steps=300, sleep=True), [300], 500),
        (odd("Stalls"), [305, 310], 510),  # The mean of two episodes, or the first alone on a busy machine.
    ],
    ids=["even steps", "stalls with another period"],
)
def test_resets_count_even_if_no_episode_ends_in_a_trial(tmp_path, env, lengths, most_per_s):
    row = one(measure(tmp_path, envs=[env], backends="gym-sync", num_envs=1, seconds=0.05).summary)
    assert (row.episodes, "episode" in row.warnings) == (0, False)
    (record,) = store.read(tmp_path / "run").records.values()
    ends = record.trials[0].episode_ends
    assert (ends.every_steps in lengths, ends.cost_s >= 0.3, row.steps_per_s < most_per_s) == (True, True, True)


@pytest.mark.slow
def test_a_budget_starts_with_a_survey_unless_rounds_or_seconds_are_given(tmp_path):
    axes = {"envs": "synthetic", "backends": ["gym-sync", "gym-async"], "num_envs": [1, 4], "budget": 12}
    run = store.read(measure(tmp_path / "a", **axes, rounds=None, seconds=None).folder)
    assert {record.trials[0].screening for record in run.records.values() if record.trials} == {True}
    even = measure(tmp_path / "b", **axes | {"budget": 8, "num_envs": 1}, rounds=1, seconds=None)
    assert even.summary.rounds.tolist() == [1, 1]
    assert store.read(even.folder).plan.workloads["synthetic"].seconds != 1


def test_each_policy_cost_is_in_the_rate_and_has_its_own_reference(tmp_path):
    summary = measure(tmp_path, envs="synthetic", backends=["gym-sync", "bare"], policy_ms=[0, 10]).summary
    slowed = summary[summary.policy_ms == 10]
    assert (slowed.steps_per_s <= 200).tolist() == [True, True]
    assert set(slowed.reference) == {one(slowed, backend="gym-sync").case_id}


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


@pytest.mark.skipif("WINEPREFIX" in os.environ, reason="Wine gives the caller's CPU time for every process.")
def test_a_trial_that_spins_is_stopped_between_its_turns(tmp_path):
    results = measure(tmp_path, envs=[odd("Spins"), odd("Plain")], backends=["gym-sync"] * 2, num_envs=1, seconds=0.4)
    assert ["uses CPU while idle" in text for text in results.summary.warnings] == [True, True, False, False]


def test_without_interleaving_a_trial_is_one_slice(tmp_path):
    results = measure(tmp_path, envs="synthetic", backends=["gym-sync"] * 2, interleave=False, seconds=0.1)
    assert [len(record.trials[0].slices.calls) for record in store.read(results.folder).records.values()] == [1, 1]
    assert results.summary.speedup.notna().all()


@pytest.mark.linux
def test_memory_counts_every_worker_and_shared_pages_once(tmp_path):
    envs = [odd("Heavy", "light"), odd("Heavy", own_mb=50), {"id": "shared_ballast:make", "name": "shared"}]
    summary = measure(
        tmp_path, envs=envs, backends="gym-async", num_envs=4, cold_num_envs=4, start_method="fork"
    ).summary
    light, heavy, shared = summary.memory_mb
    assert heavy - light == pytest.approx(200, abs=25)
    assert shared - light == pytest.approx(50, abs=20)


@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_trials_get_the_runs_threads_and_no_mpi(tmp_path, monkeypatch, threads):
    for name, value in {"OMP_NUM_THREADS": "8", "OMPI_COMM_WORLD_RANK": "0", "PMI_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    envs = [odd("Witness", folder=str(tmp_path))]
    results = measure(tmp_path, envs=envs, backends="subproc" if threads == 1 else "gym-async", threads=threads)
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert len(seen) > 4
    for process in seen:
        assert process["environ"]["OMP_NUM_THREADS"] == str(threads)
        assert set(process["blas_threads"]) == {min(threads, len(system.allowed_cpus()))}
        assert not [name for name in process["environ"] if name.startswith(("OMPI_", "PMI_"))]
    assert {process["torch_threads"] for process in seen} == ({None, 1} if threads == 1 else {None})
    run = store.read(results.folder)
    assert (run.machine.inherited_threads["OMP_NUM_THREADS"], run.plan.workloads["Witness"].threads) == ("8", threads)
    assert any("OMP_NUM_THREADS=8" in warning for warning in run.warnings)


def test_a_trial_imports_only_what_it_needs_and_each_round_has_a_new_launcher(tmp_path):
    envs = [
        odd("Witness", folder=str(tmp_path)) | {"backends": ["gym-sync"]},
        odd("Plain") | {"backends": ["envpool-native"], "id": "CartPole-v1"},
    ]
    measure(tmp_path, envs=envs, rounds=2)
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    heavy = {"torch", "pandas", "matplotlib", "scipy", "envpool", "pydantic", "rich", "typer"} | (
        {"psutil"} if host.forks_safely else set()
    )
    assert [heavy & set(process["modules"]) for process in seen] == [set()] * len(seen)
    assert len({process["hash"] for process in seen}) == 2
