"""What the harness relies on, for every backend in the registry."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vecbench
from support import BRIEF_FLAGS, ROOT, count_steps, invoke
from vecbackends import registry
from vecbackends.protocol import Job, NativeTask, Workers
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory
from vecbench.measure.agreement import step_difference
from vecbench.model import EnvDefinition
from vecbench.testing.contract import build_small
from vecbench.trial import trace

ELSEWHERE = ("pufferlib", "pufferlib-serial", "pufferlib-async", "tianshou", "gymnax", "supersuit", "gym-native-sb3")
"""These need other interpreters or other envs. Each has a file of tests that provides them."""
ALL = [name for name in registry.locations() if name not in ELSEWHERE]
SLOW_TO_START = dict.fromkeys(["ray", "torchrl", "torchrl-serial", "torchrl-async"], pytest.mark.slow)
# Ray takes seconds to start, so `verify` compares it once instead.
OF_PYTHON_ENVS = [name for name in ALL if registry.get(name).native is None and name != "ray"]
OF_PYTHON_ENVS.remove("sharded-background")  # Its later episodes are other ones: see test_background_reset.py.


def build(name, num_envs, seed, env):
    backend = registry.get(name)
    workers = {Workers.ONE: 1, Workers.PER_ENV: num_envs, Workers.ANY: min(2, num_envs)}[backend.workers]
    return closing(backend.build(Job(EnvFactory(env), num_envs, workers, seed, "fork")))


@pytest.mark.parametrize("name", [pytest.param(name, marks=SLOW_TO_START.get(name, ())) for name in ALL])
def test_contract(name):
    vecbench.check_backend(name)


def test_the_workers_of_threads_are_no_processes():
    with closing(build_small("threads")) as vector:
        assert vector.raw.processes == []


@pytest.mark.parametrize(("name", "rule"), [("overwriting", "reused buffer"), ("short", "each env gives")])
def test_the_contract_names_the_rule_that_is_broken(plugins, name, rule):
    with pytest.raises(AssertionError, match=rule):
        vecbench.check_backend(name)


@pytest.mark.slow
def test_the_example_plug_in_installs_and_appears_everywhere(tmp_path, monkeypatch, request):
    source = ROOT / "examples" / "thread-backend"
    assert sum(len(path.read_text().splitlines()) for path in source.glob("*.*")) < 60
    flags = ["--quiet", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, source], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    registry.locations.cache_clear()
    request.addfinalizer(registry.locations.cache_clear)
    vecbench.check_backend("my-threads")
    job = ["--env", "CartPole-v1", "--backend", "my-threads"]
    assert "Envs on a thread pool" in invoke("list").output
    assert "identical to a plain loop" in invoke("verify", *job).output
    assert invoke("run", *job, *BRIEF_FLAGS, "--workers", 2, "--out", "run").exit_code == 0
    assert ">my-threads, 2 envs on 2 workers<" in (tmp_path / "run/overview.svg").read_text()


@pytest.mark.parametrize(
    ("name", "real_steps"),
    [("envpool-async", 400), ("sharded-async", 400), pytest.param("torchrl-async", 600, marks=pytest.mark.slow)],
)
def test_asynchronous_envs_are_counted_by_their_own_steps_and_rest_between_slices(name, real_steps):
    limit = {"max_episode_steps": 2}
    make = EnvFactory(EnvDefinition("CartPole-v1", "CartPole-v1", limit))
    job = Job(make, 6, 2, 0, "fork", {"batch_size": 2}, NativeTask("CartPole-v1", limit))
    with closing(registry.get(name).build(job)) as vector:
        steps, episodes, lengths = count_steps(vector, [1, 1, 98, 200])
        assert (steps, episodes) == (pytest.approx(real_steps, abs=8), pytest.approx(real_steps / 2, abs=6))
        assert lengths == 2 * episodes
        resting = np.concatenate([vector.env_ids(result) for result in (vector._latest, *vector._received)])
        assert sorted(resting) == list(range(6))


@pytest.mark.parametrize(
    ("name", "options", "steps"),
    [
        ("dummy", {}, 300),
        ("subproc", {}, 300),
        ("envpool", {}, 300),
        ("bare", {}, 300),
        ("sharded", {}, 300),
        ("sharded-background", {}, 300),
        ("sharded-async", {}, 200),
        ("threads", {}, 300),
        ("sharded", {"autoreset_mode": "NextStep"}, 200),
        ("gym-sync", {"autoreset_mode": "SameStep"}, 300),
        ("gym-async", {"autoreset_mode": "SameStep"}, 300),
        ("gym-sync", {}, 200),
        ("gym-async", {}, 200),
        ("envpool-native", {}, 200),
        ("gym-native", {}, 200),
        pytest.param("ale", {}, 200, marks=pytest.mark.slow),
        pytest.param("ale-sb3", {}, 300, marks=pytest.mark.slow),
        pytest.param("torchrl", {}, 300, marks=pytest.mark.slow),
    ],
)
def test_a_slot_spent_on_a_reset_is_not_a_step(name, options, steps):
    with closing(build_small(name, **options)) as vector:
        assert count_steps(vector, [1, 1, 98, 200]) == [5 * steps, 5 * steps // 2, 5 * steps]


@pytest.mark.slow
@settings(max_examples=6)
@given(num_envs=st.integers(1, 3), seed=st.integers(0, 10**6), length=st.integers(1, 9))
def test_backends_of_python_envs_agree_step_for_step(num_envs, seed, length):
    env, traces = EnvDefinition("s", "synthetic", {"episode_steps": length}), []
    for name in OF_PYTHON_ENVS:
        with build(name, num_envs, seed, env) as vector:
            found = trace.record(vector, make_chooser("random", vector, seed), vector.reset(), 20)
        assert [len(moments) for moments in found] == [21] * num_envs, found
        traces.append(found)
    assert [step_difference(other, traces[0]) for other in traces] == [None] * len(traces)
