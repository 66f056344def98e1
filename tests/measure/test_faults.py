"""Whatever an env does, the other cases run. `measure` also asserts that nothing is left behind."""

import os
import socket
import subprocess
import sys
import venv
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from support import BRIEF, KILLED, START_METHODS, cli, measure, nothing_left, odd, one
from vecbackends.process import system
from vecbench import InputError, load
from vecbench.host.systems import host
from vecbench.measure import runner, scheduler
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.storage import store

# Without a fork, each of Stable-Baselines3's processes would import torch.
SERIAL, *BACKENDS = ["dummy", "subproc", "gym-async", "bare"] if host.forks_safely else ["gym-sync", "gym-async"]
CASES = 6 if host.forks_safely else 2
CRASHED = "an access violation" if sys.platform == "win32" else "SIGSEGV"
FAULTS = {"raise": "ValueError: boom", "exit": "exited with code 3", "kill": KILLED, "segfault": CRASHED}


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    envs = [odd("Faulty", how, how=how) for how in FAULTS]
    envs += [odd("Faulty", "late", how="raise", at=300) | {"seconds": 1}]
    envs += [odd(name) for name in ("raises_in_workers", "LambdaInfo", "Litters", "Plain")]
    folder = tmp_path_factory.mktemp("crashes")
    return measure(folder, envs=envs, backends=[SERIAL, *BACKENDS], workers=2, start_method=START_METHODS, timeout=30)


@pytest.mark.parametrize(("env", "cause"), [*FAULTS.items(), ("late", "ValueError: boom")])
def test_a_crash_is_named_and_keeps_its_log(crashes, env, cause):
    rows = crashes.summary[crashes.summary.env == env]
    assert len(rows) == CASES
    for row in rows.itertuples():
        assert (row.status, cause in row.reason) == ("failed", True), (row.backend, row.start_method, row.reason)
        assert np.isnan(row.fps)
        log = (crashes.folder / "logs" / f"{row.case_id}.log").read_text()
        assert cause in log
        assert env in ("exit", "kill") or "on_step" in log


def test_the_other_cases_still_run(crashes):
    rows = crashes.summary[crashes.summary.env.isin(["Plain", "Litters"])]
    assert rows.status.tolist() == ["ok"] * 2 * CASES


@pytest.mark.parametrize(
    ("env", "cause", "working"),
    [("LambdaInfo", "local object", [SERIAL, "bare"]), ("raises_in_workers", "licence", [SERIAL])],
)
def test_faults_that_only_workers_meet(crashes, env, cause, working):
    for row in crashes.summary[crashes.summary.env == env].itertuples():
        expected = ("ok", False) if row.backend in working else ("failed", True)
        assert (row.status, cause in row.reason) == expected, (row.backend, row.start_method, row.reason)


WORKERS_RAISE = """
import multiprocessing, resource
from vecbench.trial import workers

def fail(can_write):
    if not can_write:  # Leaves what another process sees while this one is between opening a file and writing it.
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    raise OSError("no licence")

workers.watch(lambda error: None)
for can_write in (False, True, False):
    worker = multiprocessing.get_context("fork").Process(target=fail, args=[can_write])
    worker.start()
    worker.join()
print(workers.cause_of_death())
"""


@pytest.mark.linux
def test_a_workers_error_is_read_whole_while_others_write_theirs():
    done = subprocess.run([sys.executable, "-c", WORKERS_RAISE], capture_output=True, text=True, check=True)
    assert done.stdout == "a worker raised OSError: no licence\n"


def test_hangs_name_their_phase(tmp_path):
    envs = [odd("hangs_when_built"), odd("Faulty", how="hang"), odd("HangsWhenClosed"), odd("Plain")]
    results = measure(tmp_path, envs=envs, backends=["gym-sync", "gym-async"], timeout=3)
    for row in results.summary.itertuples():
        if phase := {"hangs_when_built": "construction", "Faulty": "step"}.get(row.env):
            assert (row.status, phase in row.reason) == ("timeout", True), row.reason
            assert "in hang" in (results.folder / "logs" / f"{row.case_id}.log").read_text()
        else:
            assert (row.status, "close() hung" in row.warnings) == ("ok", row.env == "HangsWhenClosed")


@pytest.mark.slow
@pytest.mark.linux
def test_a_lock_held_at_import_stops_fork_only(tmp_path):
    methods = ["fork", "forkserver", "spawn"]
    summary = measure(tmp_path, envs="locked_env:Locked", backends="gym-async", start_method=methods, timeout=4).summary
    assert summary.status.tolist() == ["timeout", "ok", "ok"]
    assert "--start-method spawn" in summary.reason[0]


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.exhaustive
def test_forty_cycles_under_a_low_descriptor_limit(tmp_path):
    (tmp_path / "suite.toml").write_text(
        f'envs = "synthetic"\nbackends = {["gym-async"] * 40}\n'
        "num_envs = 2\nrounds = 1\nseconds = 0.02\ncold_num_envs = []"
    )
    done = cli("run", "suite.toml", "--out", "run", cwd=tmp_path, prefix=["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"])
    assert done.returncode == 0
    assert load(tmp_path / "run").summary.speedup.notna().sum() == 40
    assert len(next(iter(store.read(tmp_path / "run").records.values())).trials) > 1  # The reference, in each group.


def test_sizes_that_cannot_fit_in_memory_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"over the limit of [\d,]+ MB"):
        measure(tmp_path, envs=[odd("Heavy", own_mb=300)], backends="gym-sync", num_envs=16_000)


@pytest.mark.parametrize("how", [pytest.param("taskset", marks=pytest.mark.linux), "slurm"])
def test_a_small_budget_is_found_and_larger_cases_are_flagged(tmp_path, how):
    limit = {"prefix": ["taskset", "-c", str(min(system.allowed_cpus()))]}
    flags = ["--env", "synthetic", "--backend", "bare", "--workers", "1,2", "--num-envs", 2, "--rounds", 1]
    cli(
        "run",
        *flags,
        "--seconds",
        0.05,
        "--out",
        "run",
        cwd=tmp_path,
        **limit if how == "taskset" else {"SLURM_CPUS_PER_TASK": "1"},
    )
    assert store.read(tmp_path / "run").machine.budget.cpus == 1
    assert ["oversubscribed" in text for text in load(tmp_path / "run").summary.warnings] == [False, True]


@pytest.mark.linux
def test_trials_run_in_an_interpreter_that_lacks_this_project(tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (site,) = (tmp_path / "other" / "lib").glob("python*/site-packages")
    ours = Path(gymnasium.__file__).parent.parent
    for name in ("numpy", "numpy.libs", "gymnasium", "cloudpickle", "farama_notifications", "typing_extensions.py"):
        (site / name).symlink_to(ours / name)
    run = runner.new_run(None, BRIEF | {"envs": "CartPole-v1", "backends": "gym-async", "start_method": "spawn"})
    with nothing_left(), Harness(run, runtime_of=lambda _: Runtime(str(tmp_path / "other/bin/python"), ())) as harness:
        preflight(harness)
        scheduler.run_rounds(harness, scheduler.planned_rounds(run), lambda _: None)
    (record,) = run.records.values()
    assert (record.failure, len(record.trials)) == (None, 1)


def test_a_run_holds_no_home_path_or_host_name(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if sys.platform == "win32" else "HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text("def make(): raise OSError(__file__)")
    results = measure(tmp_path, envs=[f"{tmp_path}/mine.py:make"], backends="gym-sync")
    assert one(results.summary).reason == f"in construction: OSError: <home>{os.sep}mine.py."
    for path in (results.folder / "run.json", *results.folder.glob("logs/*")):
        assert str(tmp_path) not in path.read_text()
        assert f'"{socket.gethostname()}"' not in path.read_text()
