"""The forkserver that is forked from a trial, and what happens on a Python whose private parts differ."""

import json
import subprocess
import sys

import pytest

from support import measure, odd, one

SCRIPT = """
import multiprocessing, multiprocessing.forkserver, os, socket, sys
from vecbench.trial.forkserver import start_forked_forkserver

def report():
    print("colorsys" in sys.modules, flush=True)

if __name__ == "__main__":
    import colorsys
    server = multiprocessing.forkserver._forkserver
    if sys.argv[1] == "changed":
        del multiprocessing.forkserver._forkserver
    start_forked_forkserver(socket.socketpair())
    multiprocessing.forkserver._forkserver = server
    (worker := multiprocessing.get_context("forkserver").Process(target=report)).start()
    worker.join()
    os.kill(server._forkserver_pid, 9)  # In a trial, the supervisor does this.
"""


@pytest.mark.parametrize(("private_parts", "inherits"), [("as known", "True"), ("changed", "False")])
def test_workers_inherit_the_trials_imports_or_else_start_the_usual_way(tmp_path, private_parts, inherits):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert subprocess.check_output([sys.executable, "script.py", private_parts], text=True).split() == [inherits]


@pytest.mark.linux
def test_timed_workers_come_from_another_interpreter_of_the_callers_session(tmp_path):
    envs = [odd("Witness", folder=str(tmp_path))]
    results = measure(tmp_path, envs=envs, backends="gym-async", start_method="forkserver")
    seen = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert [len({process[key] for process in seen}) for key in ("address", "hash", "session")] == [2, 1, 1]
    assert one(results.summary).status == "ok"
