"""What must hold on every system, and what each says about the things that it lacks."""

import ast
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from sharded_envs import ACTIONS, Obedient
from support import (
    BRIEF_FLAGS,
    FIXTURES,
    KILLED,
    ROOT,
    VECBENCH,
    cli,
    descendants_left,
    environment,
    invoke,
    measure,
    nothing_left,
    one,
)
from vecbackends import ShardedVectorEnv, WorkerError
from vecbackends.process import system
from vecbackends.sharded import observations
from vecbackends.sharded.options import Options
from vecbench import InputError, load
from vecbench.envs import burn
from vecbench.host.systems import host
from vecbench.measure.run_folder import RunFolder
from vecbench.storage import store

HANGS = """
from pathlib import Path
from odd_envs import Litters, hang

class Env(Litters):
    def on_step(self, action):
        if self.first_seed == 1:
            Path("stepping").touch()
            hang()
"""


def test_a_worker_that_is_killed_in_a_step_is_named_within_two_seconds():
    with nothing_left(), closing(ShardedVectorEnv([Obedient] * 2, workers=2, isolate=True)) as env:
        env.reset()
        pid = env.call("witness")[1]["pid"]
        env.step_async([0, ACTIONS["announce"]])
        os.kill(pid, 9)
        with pytest.raises(WorkerError, match=f"env 1 {KILLED}"):
            env.step_wait(timeout=2)
        env.close(terminate=True)


def test_a_killed_runner_leaves_no_trial_worker_or_helper():
    Path("hangs.py").write_text(HANGS)
    command = [*VECBENCH, "run", "--env", "hangs:Env", "--backend", "gym-async", *BRIEF_FLAGS]
    with nothing_left(within_s=30), subprocess.Popen(command, env=environment()) as runner:
        while runner.poll() is None and not Path("stepping").exists():
            time.sleep(0.05)
        assert len(descendants_left()) >= 6
        runner.kill()


MISSES_ONCE = """
import sys
from multiprocessing import Pipe
from vecbench.host import supervisor
from vecbench.host.systems import host

looks, real = [[]], host.descendants
type(host).descendants = lambda _, pid: looks.pop() if looks else real(pid)
(link, _), (lifeline, runners) = Pipe(), Pipe()
runners.send_bytes(b"end")
supervisor.supervise_command([sys.executable, "-c", "import time; time.sleep(20)"], link, lifeline)
"""


def test_a_supervisor_ends_a_process_that_one_look_missed():
    with nothing_left(within_s=5):
        subprocess.run([sys.executable, "-c", MISSES_ONCE], env=environment(), check=True)


def test_a_run_needs_neither_links_nor_a_console_in_utf_8(tmp_path):
    Path("suite.toml").write_text('[[envs]]\nid = "synthetic"\nname = "CON: 迷路?"\nbackends = "gym-sync"', "utf-8")
    done = cli(
        "run", "suite.toml", *BRIEF_FLAGS, cwd=tmp_path, PYTHONIOENCODING="cp437" if os.name == "nt" else "ascii"
    )
    assert done.returncode == 0, done.stderr
    if os.path.lexists("results/latest"):
        Path("results/latest").unlink()
    results = load("results/latest")
    assert (one(results.summary).env, one(results.summary).memory_mb > 10) == ("CON: 迷路?", True)
    assert b"\r" not in (results.folder / "summary.csv").read_bytes()
    assert [path.name for path in results.folder.rglob("*") if set(path.name) & set('<>:"|?*')] == []


def test_what_the_system_lacks_is_skipped_or_named_and_never_zero(tmp_path):
    methods = ["spawn", "fork"] if sys.platform == "win32" else ["spawn"]
    settings = {"backends": "gym-async", "num_envs": 1, "cold_num_envs": 1, "profile": not host.forks_safely}
    results = measure(tmp_path, envs="synthetic", start_method=methods, **settings)
    row, run = one(results.summary, start_method="spawn"), store.read(results.folder)
    assert (row.status, row.memory_kind) == ("ok", "PSS" if host.forks_safely else "RSS")
    assert (run.records[row.case_id].trials[0].steal_share is None) == (not host.forks_safely)
    assert host.forks_safely or "profiling needs Linux" in run.records[row.case_id].profile_error
    assert list(results.summary.reason[1:]) == ["this system has no start method fork. Use spawn."] * len(methods[1:])


@pytest.mark.parametrize("folder", ["format-1/run", "format-2/run", "windows"])
def test_runs_from_linux_and_from_windows_open(folder):
    done = invoke("report", FIXTURES / folder, "--out", "report")
    assert (done.exit_code, Path("report/overview.png").exists()) == (0, True), done.output


def test_a_paused_process_stands_still_and_a_group_ends_with_its_block():
    counts = "import time\nwhile True: print(end='.', flush=True); time.sleep(0.01)"

    def grows_within(seconds):
        size, deadline = log.stat().st_size, time.monotonic() + seconds
        while log.stat().st_size == size and time.monotonic() < deadline:
            time.sleep(0.01)
        return log.stat().st_size > size

    with nothing_left(within_s=30), (log := Path("log")).open("wb") as file:
        with host.group([sys.executable, "-c", counts], stdout=file) as process:
            assert grows_within(30)
            host.pause([process.pid])
            time.sleep(0.2)
            assert not grows_within(0.3)
            host.resume([process.pid])
            assert grows_within(30)
        assert process.returncode is not None


def test_first_ready_batches_keep_to_the_workers_that_the_system_can_wait_for(monkeypatch):
    monkeypatch.setattr(system, "most_pipes_in_a_wait", 60)
    options = [Options("spawn", observations.cast, batch_size=size) for size in (8, None)]
    assert [len(own.shards(128, cpus=96)) for own in options] == [60, 96]
    with pytest.raises(ValueError, match="up to 60 workers, not 64"):
        ShardedVectorEnv([Obedient] * 64, workers=64, batch_size=8)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with RunFolder(tmp_path, None, {}), pytest.raises(InputError, match="Another run"):
        RunFolder(tmp_path, None, {})
    with RunFolder(tmp_path, None, {}):
        pass
    assert list(tmp_path.iterdir()) == []


def test_burning_by_the_wall_clock_leaves_out_the_time_off_the_cpu(monkeypatch):
    readings = iter([0, 10e-6, 5000e-6, 5010e-6, 5020e-6, 5030e-6])
    monkeypatch.setattr(burn, "perf_counter", lambda: next(readings))
    burn.burn_by_wall_clock(25e-6)
    assert list(readings) == [5030e-6]


def _public_names(file, kind):
    body = ast.parse((ROOT / file).read_text()).body
    if kind:
        (body,) = [node.body for node in body if getattr(node, "name", None) == kind]
    targets = [target for node in body if isinstance(node, ast.Assign) for target in node.targets]
    names = {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return {name for name in names | {getattr(node, "name", "_") for node in body} if not name.startswith("_")}


@pytest.mark.parametrize(
    ("folder", "posix", "windows"),
    [("backends/vecbackends/process", "", ""), ("bench/vecbench/host", "Posix", "Windows")],
)
def test_windows_has_every_call_that_posix_has(folder, posix, windows):
    ours, theirs = _public_names(f"{folder}/posix.py", posix), _public_names(f"{folder}/windows.py", windows)
    assert (len(ours) > 15, ours - theirs) == (True, set())
