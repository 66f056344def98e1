import os
import pty
import subprocess

import pytest

import vecbench
from support import BRIEF, BRIEF_FLAGS, VECBENCH, cli, invoke, nothing_left
from vecbackends import registry


def test_run_then_report(tmp_path):
    flags = ["--env", "CartPole-v1", "--backend", "gym-sync,gym-async", "--backend", "bare", *BRIEF_FLAGS]
    done = cli("run", *flags, "--rounds", 2, cwd=tmp_path)
    assert done.returncode == 0
    assert "Fastest: gym-" in done.stdout or "Tie between gym-" in done.stdout
    assert ("Round 2 of 2" in done.stderr, " left)" in done.stderr, "\x1b" in done.stderr) == (True, True, False)
    folder = tmp_path / "results" / "latest"
    summary = vecbench.load(folder).summary
    figures = summary[summary.backend != "bare"].select_dtypes("number").filter(regex="^(?!.*ing_speedup)")
    assert (
        (figures > 0)
        .drop(columns=["policy_ms", "agent_steps_per_s", "vector_wrappers_ms", "compile_s"])
        .fillna(False)
        .all()
        .all()
    )
    derived = {path: path.read_bytes() for path in folder.iterdir() if path.name != "run.json"}
    assert len(derived) == 13
    for path in derived:
        path.unlink()
    assert cli("report", folder, cwd=tmp_path).returncode == 0
    assert {path: path.read_bytes() for path in derived} == derived


def test_the_python_api(tmp_path):
    results = vecbench.run(envs="synthetic", backends=["gym-sync"] * 2, out=tmp_path / "run", **BRIEF)
    assert results.summary.backend.tolist() == ["gym-sync"] * 2
    assert results.summary.equals(vecbench.load(tmp_path / "run").summary)
    assert (results.folder / "overview.png").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["run", "--env", "CartPol-v1"], 2, "Did you mean 'CartPole-v1'"),
        (["run", "--backend", "subprocess"], 2, "Did you mean 'subproc'"),
        (["run", "--env", "synthetic", "--env-kwargs", "{a: 1}"], 2, "--env-kwargs is not JSON"),
        (["run", "--resume"], 2, "no run to resume"),
        (["run", "--env", "synthetic", "--backend", "gym-sync", "--out", "/proc/none"], 2, "Can't write"),
        (["report", "nowhere"], 2, "holds no run.json"),
        (["tune", "synthetic", "--budget", 0], 2, "--budget"),
        (["run", "--budget", "soon"], 2, "budget: "),
        (["run", "--env", "synthetic", "--backend", "envpool", "--out", "run"], 2, "Nothing was measured"),
        (["run", "--env", "odd_envs:Masked", "--backend", "gym-sync", "--out", "run"], 1, "--actions"),
    ],
)
def test_exit_codes(tmp_path, arguments, code, text):
    with nothing_left():
        done = invoke(*arguments)
    assert (done.exit_code, text in done.output) == (code, True), done.output
    assert not (tmp_path / "results").exists()


def test_a_dry_run_estimates_and_writes_nothing(tmp_path):
    done = cli("run", "--env", "synthetic", "--backend", "gym-async", "--num-envs", "2,4", "--dry-run", cwd=tmp_path)
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("2 cases to measure", "Estimated time", "Estimated peak memory"))
    assert list(tmp_path.iterdir()) == []


def test_list_and_doctor(tmp_path):
    listed = cli("list", cwd=tmp_path).stdout
    assert all(name in listed for name in (*registry.locations(), "atari", "synthetic", "crossover"))
    examined = cli("doctor", cwd=tmp_path, SLURM_CPUS_PER_TASK="1", OMP_NUM_THREADS="8").stdout
    assert all(text in examined for text in ("CPU budget", "Noise", "parallelism", "gymnasium", "OMP_NUM_THREADS=8"))


@pytest.mark.slow
def test_verify_covers_every_backend(tmp_path):
    done = cli("verify", "--env", "CartPole-v1", "--start-method", "fork", cwd=tmp_path)
    assert done.returncode == 0
    of_python_envs = sum(registry.get(name).native is None for name in registry.locations())
    of_python_envs -= len(
        ["pufferlib", "pufferlib-serial", "pufferlib-async", "tianshou", "supersuit"]
    )  # They are skipped.
    assert done.stdout.count("identical to a plain loop") == of_python_envs >= 10
    assert done.stdout.count("of the Python env") == 4


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*VECBENCH, "run", "--env", "synthetic", "--backend", "gym-sync", *BRIEF_FLAGS]
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8"}
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # How Linux says that the other side has closed.
            while True:
                shown += screen.read(4096)
    assert all(text in shown.decode() for text in ("━", "Round 1 of 1", " left"))
