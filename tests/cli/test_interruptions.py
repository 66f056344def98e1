"""Stopping the runner at any moment loses nothing that was finished, and leaves nothing running."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from support import VECBENCH, cli, environment, measure, nothing_left
from vecbench import InputError, load
from vecbench.commands.run import pipeline as running
from vecbench.commands.run.resuming import open_run
from vecbench.measure import runner
from vecbench.storage import store

ROUNDS = 2
STAGES = ["Starting", "Trying", "Checking", "Round 1", "Round 2"]
SUITE = f"""
envs = "odd_envs:Litters"
backends = ["gym-sync", "gym-async"]
num_envs = 2
rounds = {ROUNDS}
seconds = 0.02
cold_num_envs = []
"""


@pytest.fixture(autouse=True)
def _suite(tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE)


def start(out):
    command = [*VECBENCH, "run", "suite.toml", "--out", out]
    return subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def stages(process):
    """Yields each stage as the run reaches it. All but the first are announced by a line of progress."""
    yield STAGES[0]
    for stage in STAGES[1:]:
        next(line for line in process.stderr if line.startswith(stage))
        yield stage


def trials(folder):
    return {case_id: record.trials for case_id, record in store.read(folder).records.items()}


def assert_completed(folder, before):
    assert load(folder).summary.rounds.tolist() == [ROUNDS] * 2
    for case_id, after in trials(folder).items():
        assert [trial.round for trial in after] == list(range(ROUNDS))
        assert after[: len(before.get(case_id, []))] == before.get(case_id, [])


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_gives_one_message_and_a_run_to_resume(tmp_path, number):
    with nothing_left(), start("run") as process:
        next(line for line in process.stderr if line.startswith("Round 2"))
        process.send_signal(number)
        said = process.stderr.read()
    assert (process.returncode, said.count("\n")) == (130, 1), said
    assert "vecbench run --resume --out run" in said
    assert load("run").summary.rounds.tolist() == [1, 1]
    assert (tmp_path / "run" / "summary.csv").exists()
    before = trials(tmp_path / "run")
    with pytest.raises(InputError, match="another suite or other flags"):
        open_run("suite.toml", {"num_envs": 3}, tmp_path / "run", resume=True)
    (tmp_path / "suite.toml").unlink()
    assert cli("run", "--resume", "--out", "run", cwd=tmp_path).returncode == 0
    assert_completed(tmp_path / "run", before)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_killing_the_runner_at_twenty_moments(tmp_path):
    """Each kill is timed from the start of a stage, so all stages are hit however the machine's speed changes."""
    with start("whole") as process:
        starts_s = [time.monotonic() for _ in stages(process)]
    lengths_s = [end_s - start_s for start_s, end_s in pairwise(starts_s)]
    lengths_s.append(2 * lengths_s[-1])  # The last round, and the saving that follows it.
    moments = [
        (stage, tmp_path / f"run-{number}-{quarter}", length_s * quarter / 4)
        for number, (stage, length_s) in enumerate(zip(STAGES, lengths_s, strict=True))
        for quarter in range(4)
    ]

    def resume(folder):
        before = trials(folder) if (folder / "run.json").exists() else {}
        running.measure(*open_run("suite.toml", {}, folder, resume=True))
        assert_completed(folder, before)
        return min(map(len, before.values()), default=None)

    for stage, folder, delay_s in moments:
        with nothing_left(within_s=5), start(folder) as process:
            assert stage in stages(process)
            time.sleep(delay_s)
            process.kill()
    with ThreadPoolExecutor(2) as pool:
        rounds_kept = list(pool.map(resume, [folder for _, folder, _ in moments]))
    assert rounds_kept[0] is None
    assert set(rounds_kept[-4:]) <= {1, ROUNDS}, "a kill in the last round lost the one before it"


def test_a_run_from_another_setup_is_not_resumed(tmp_path):
    run = runner.new_run("suite.toml", {})
    run.machine.versions["numpy"] = "1.0"
    store.save(run, tmp_path)
    with pytest.raises(InputError, match=r"numpy 1\.0 is now"):
        open_run(None, {}, tmp_path, resume=True)


def test_an_env_that_has_changed_since_leaves_the_run_as_it_was(tmp_path):
    (tmp_path / "mine.py").write_text("from odd_envs import Plain as make")
    run = store.read(folder := measure(tmp_path, envs="mine:make", backends="gym-sync").folder)
    run.finished = False
    store.save(run, folder)
    edits = {
        "def make(): raise OSError('it is down')": "it is down",
        "from odd_envs import Constant as make": "mine has",
    }
    for source, message in edits.items():
        (tmp_path / "mine.py").write_text(source)
        with pytest.raises(InputError, match=message):
            running.measure(*open_run(None, {}, folder, resume=True))
        assert store.read(folder) == run
