"""Signals to a whole job, as a scheduler sends them, and starts that must not hang."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import environment, nothing_left

pytestmark = pytest.mark.linux
both = pytest.mark.parametrize("kind", ["ShardedVectorEnv", "ShardedVecEnv"])
JOB = """
import os, select, signal, sys
import numpy as np
import vecbackends
from sharded_envs import Counting

def save(number, frame):
    print("saved by", os.getpid(), flush=True)

def handle(when):
    if when == sys.argv[2]:
        signal.signal(signal.SIGTERM, save), signal.signal(signal.SIGUSR1, save)

if __name__ == "__main__":
    handle("before")
    env = getattr(vecbackends, sys.argv[1])([Counting] * 4, workers=2)
    handle("after")
    env.reset()
    for _ in range(3):
        print(env.step(np.zeros(4, int))[1].sum(), flush=True)
        while not select.select([0], [], [], 0.05)[0]:
            pass  # A signal that came just before a blocking read would not be handled until that returned.
        input()
    env.close()
"""
UNGUARDED = """
import sys
import vecbackends
from sharded_envs import Counting

table, kind = bytes(200_000), getattr(vecbackends, sys.argv[1])
env = kind([lambda: (table, Counting())[1]] * 4, workers=2, start_method=sys.argv[2] or None)
print(env.reset() is not None)
"""


@contextmanager
def job(text, *arguments):
    Path("job.py").write_text(text)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "job.py", *arguments]
    with (
        nothing_left(within_s=30),
        subprocess.Popen(command, env=environment(), text=True, start_new_session=True, **pipes) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@both
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_script_that_handles_a_signal_goes_on_stepping_and_alone_runs_its_handler(kind, when):
    with job(JOB, kind, when) as process:
        for number in (signal.SIGTERM, signal.SIGUSR1):
            assert process.stdout.readline() == "4.0\n"
            os.killpg(process.pid, number)
            assert process.stdout.readline() == f"saved by {process.pid}\n"
            print(file=process.stdin, flush=True)
        said, errors = process.communicate("\n", timeout=60)
    assert (process.returncode, said) == (0, "4.0\n"), errors


@both
@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_without_a_handler_nothing_is_left_running(kind, name):
    number = signal.Signals[name]
    with job(JOB, kind, "never") as process:
        assert process.stdout.readline() == "4.0\n"
        os.killpg(process.pid, number)
        assert process.wait(60) == -number


@pytest.mark.parametrize(("kind", "method"), [("ShardedVecEnv", ""), ("ShardedVectorEnv", "spawn")])
def test_without_a_main_guard_a_large_factory_gives_an_error_that_names_the_guard(kind, method):
    with job(UNGUARDED, kind, method) as process:
        assert 'if __name__ == "__main__"' in process.communicate(timeout=60)[1].splitlines()[-1]


def test_forks_need_no_main_guard():
    with job(UNGUARDED, "ShardedVectorEnv", "") as process:
        assert process.communicate(timeout=60) == ("True\n", "")
