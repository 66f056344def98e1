"""Real py-spy on real trials, and stand-ins for the ways in which it fails."""

import json
import os
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from support import BRIEF_FLAGS, invoke, nothing_left, one
from vecbackends.sharded import channel, pool
from vecbench import load
from vecbench.host import kernel
from vecbench.measure.profiling import flames, pyspy, stacks
from vecbench.measure.profiling.activities import WORKERS, Classifier, Sample
from vecbench.measure.profiling.stacks import Frame
from vecbench.model import Activity

SLOW_TO_IMPORT = """
import time
from odd_envs import Plain
time.sleep(3)

def hot(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(500): pass

class Env(Plain):
    def on_step(self, action):
        hot(0.004)
"""
SLOW_TO_RESET = """
import time
from odd_envs import Plain

def wait(seconds):
    time.sleep(seconds)

class Env(Plain):
    def on_step(self, action):
        wait(0.006)

    def reset(self, **keywords):
        time.sleep(0.006)
        return super().reset(**keywords)
"""


def profile(*flags):
    with nothing_left():
        done = invoke("profile", "--num-envs", 2, "--seconds", 1, *flags)
    found = Path("profiles/latest/breakdown.csv")
    return done, pd.read_csv(found) if found.exists() else None


@pytest.mark.slow
def test_the_workers_hot_function_leads_and_no_import_shows(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TO_IMPORT)
    done, shares = profile("--env", "slow:Env", "--backend", "subproc")
    assert done.exit_code == 0, done.output
    caller, workers = one(shares, role="caller"), one(shares, role="workers")
    assert (workers.threads, workers.leading_functions.startswith("hot (slow.py)")) == (2, True)
    assert (caller.env_step, caller.imports, workers.imports) == (0, 0, 0)
    assert (caller.waiting > 0, workers.env_step > 0) == (True, True)
    path = tmp_path / "profiles/latest" / caller.case_id
    assert "hot (slow.py)" in " ".join(ElementTree.parse(f"{path}.svg").getroot().itertext())
    scope = Path(f"{path}.speedscope.json").read_text()
    assert [own["name"] for own in json.loads(scope)["profiles"]] == ["caller", "worker 1", "worker 2"]
    assert ("importlib" in scope, str(tmp_path) in scope, "libc" in scope) == (False, False, True)


def test_steps_and_resets_are_told_apart_in_the_caller_and_the_workers(tmp_path):
    (tmp_path / "known.py").write_text(SLOW_TO_RESET)
    flags = ["--env", "known:Env", "--env-kwargs", '{"length": 1}', "--backend", "sharded", "--workers", 2]
    _, shares = profile(*flags, "--backend-kwargs", '{"sharded": {"isolate": false}}')
    for row in shares.to_dict("records"):
        assert (row["env_step"] > 0, row["reset"] > 0) == (True, True)
    assert shares.role.tolist() == ["caller", "workers"]


@pytest.mark.slow
def test_envpools_threads_are_accounted_for_by_cpu_time():
    _, shares = profile("--env", "ALE/Pong-v5", "--backend", "envpool-native", "--workers", 2)
    caller, workers = one(shares, role="caller"), one(shares, role="workers")
    assert (caller.waiting > 0, workers.samples, workers.threads, workers.env_step > 0) == (True, 0, 2, True)
    assert pd.read_csv("profiles/latest/threads.csv").role.tolist().count("workers") == 2


@pytest.fixture
def fake_spy(tmp_path, monkeypatch):
    def install(body):
        (path := tmp_path / "py-spy").write_text(f"#!/bin/sh\nreal={shlex.quote(pyspy.program())}\n{body}\n")
        path.chmod(0o755)
        monkeypatch.setattr(pyspy, "program", lambda: str(path) if body else None)
        flags = ["--env", "synthetic", "--backend", "gym-sync", *BRIEF_FLAGS, "--out", "run"]
        with nothing_left():
            done = invoke("run", "--profile", *flags)
        assert (done.exit_code, load("run").summary.status.tolist()) == (0, ["ok"])
        return done.output, Path("run/profiles/breakdown.csv").exists()

    return install


@pytest.mark.parametrize(
    ("body", "words", "profiled"),
    [
        ("", "pip install py-spy", False),
        ("echo 'Permission Denied: Try running again with elevated permissions' >&2; exit 1", "SYS_PTRACE", False),
        ('for last; do :; done; : > "$last"', "recorded nothing", False),
        ('"$real" "$@"; exit 1', "caller", True),
    ],
    ids=["missing", "denied", "no samples", "exits 1 after a good profile"],
)
def test_timings_survive_whatever_py_spy_does(fake_spy, body, words, profiled):
    said, found = fake_spy(body)
    assert (words in said, found, "No profile" in said) == (True, profiled, not profiled), said
    assert ("profiles/breakdown.png" in Path("run/report.md").read_text()) == profiled


@pytest.mark.slow
def test_a_profile_keeps_pythons_frames_when_py_spy_crashes_on_native_ones(fake_spy):
    fake_spy('case "$*" in *--native*) kill -SEGV $$;; esac; exec "$real" "$@"')
    done, shares = profile("--env", "synthetic", "--backend", "gym-sync")
    assert (done.exit_code, "Native frames didn't work" in done.output, len(shares)) == (0, True, 1)


def test_a_case_that_crashes_is_failed_and_not_blamed_on_py_spy():
    flags = ["--env", "odd_envs:Faulty", "--env-kwargs", '{"how": "raise"}', "--backend", "gym-sync"]
    done, shares = profile(*flags)
    assert (done.exit_code, "boom" in done.output, shares) == (1, True, None)


def test_odd_frames_are_read_whole_and_stay_text():
    raw = (
        'process 1:"a;b";process 2:"python -c x;y";thread (2): MainThread;'
        "f (/my (own) a;b/<b>.py:3);std::g(int; char) (/lib/x.so);h (<frozen importlib._bootstrap>:9) 7\ncut off"
    )
    (stack,) = stacks.parse(raw)
    assert (stack.pid, stack.thread, stack.count) == (2, 2, 7)
    assert stack.frames[:2] == (("f", "/my (own) a;b/<b>.py", 3), ("std::g(int; char)", "/lib/x.so", 0))
    picture = ElementTree.fromstring(flames.flame_graph("<i>TOP", [Sample("caller", Activity.OTHER, stack)]))
    assert all(text in " ".join(picture.itertext()) for text in ("<i>TOP", "f (<b>.py)"))


def test_trials_and_their_forks_name_the_runner_to_yama(monkeypatch):
    calls = []
    monkeypatch.setenv(kernel.TRACER_VARIABLE, "1234")
    monkeypatch.setattr(kernel.ctypes, "CDLL", lambda _: type("Libc", (), {"prctl": lambda *a: calls.append(a[:2])}))
    monkeypatch.setattr(os, "register_at_fork", lambda after_in_child: after_in_child())
    kernel.permit_tracing()
    assert [(option.to_bytes(4), pid.value) for option, pid in calls] == [(b"Yama", 1234)] * 2


@pytest.mark.parametrize(
    ("module", "words", "activity"),
    [(channel, "if not self._wait(", "waiting"), (pool, "or wait(", "waiting"), (pool, " signal()", "transport")],
)
def test_the_sharded_engines_calls_of_semaphores_are_known(module, words, activity):
    lines = Path(module.__file__).read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if words in text]
    assert Classifier([]).activity([Frame("function", module.__file__, line)], WORKERS) == activity
