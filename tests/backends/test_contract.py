"""What the harness relies on, for every backend in the registry."""

import copy
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vecbackends import registry
from vecbackends.protocol import Job, NativeTask, Workers
from vecbench.envs.actions import ended, make_chooser
from vecbench.envs.definition import EnvDefinition
from vecbench.envs.factory import EnvFactory
from vecbench.measure.agreement import step_difference
from vecbench.measure.loop import StepLoop, Tally
from vecbench.measure.trial import trace

ALL = list(registry.locations())
OF_PYTHON_ENVS = [name for name in ALL if registry.get(name).native is None]


def build(name, num_envs=5, seed=0, length=2, env=None, **options):
    backend, limit = registry.get(name), {"max_episode_steps": length}
    job = Job(
        env_fn=EnvFactory(env or EnvDefinition("cart", "CartPole-v1", limit)),
        num_envs=num_envs,
        workers={Workers.ONE: 1, Workers.PER_ENV: num_envs, Workers.ANY: min(2, num_envs)}[backend.workers],
        seed=seed,
        start_method="fork" if backend.has_start_method else None,
        native=NativeTask("CartPole-v1", limit),
        options=options,
    )
    return closing(backend.build(job))


def count(vector, calls):
    loop = StepLoop(vector, make_chooser("random", vector, 0).for_timing(), vector.reset(), 0)
    tally = Tally(vector.num_envs, vector.resets_next_step)
    return np.sum([tally.add(loop.run(part)) for part in calls], axis=0).tolist()


@pytest.mark.parametrize("name", ALL)
def test_contract(name):
    assert registry.get(name).missing() is None
    with build(name) as vector:
        result, choose = vector.reset(), make_chooser("random", vector, 0)
        assert not ended(vector, result).any()
        starts = np.array(vector.observations(result))
        assert len(np.unique(starts, axis=0)) == 5
        ends = []
        for _ in range(3):
            before, kept = result, copy.deepcopy(result[0])
            result = vector.step(choose(result))
            assert vector.reuses_buffers or np.array_equal(before[0], kept)
            assert len(result[1]) == len(vector.infos(result)) == 5
            assert [seen in vector.observation_space for seen in vector.observations(result)] == [True] * 5
            ends.append(ended(vector, result).tolist())
        assert ends == [[False] * 5, [True] * 5, [False] * 5]
        assert list(result[1]) == [0 if vector.resets_next_step else 1] * 5
        assert not np.array_equal(vector.observations(vector.reset()), starts)
    with build(name) as same, build(name, seed=9) as other:
        assert np.array_equal(same.observations(same.reset()), starts)
        assert not np.array_equal(other.observations(other.reset()), starts)


@pytest.mark.parametrize(
    ("name", "options", "steps"),
    [
        ("dummy", {}, 300),
        ("subproc", {}, 300),
        ("envpool", {}, 300),
        ("bare", {}, 300),
        ("sharded", {}, 300),
        ("sharded", {"autoreset_mode": "NextStep"}, 200),
        ("gym-sync", {"autoreset_mode": "SameStep"}, 300),
        ("gym-async", {"autoreset_mode": "SameStep"}, 300),
        ("gym-sync", {}, 200),
        ("gym-async", {}, 200),
        ("envpool-native", {}, 200),
    ],
)
def test_a_slot_spent_on_a_reset_is_not_a_step(name, options, steps):
    with build(name, **options) as vector:
        assert count(vector, [1, 1, 98, 200]) == [5 * steps, 5 * steps // 2, 5 * steps]


@settings(max_examples=6)
@given(num_envs=st.integers(1, 3), seed=st.integers(0, 10**6), length=st.integers(1, 9))
def test_backends_of_python_envs_agree_step_for_step(num_envs, seed, length):
    env, traces = EnvDefinition("s", "synthetic", {"episode_steps": length}), []
    for name in OF_PYTHON_ENVS:
        with build(name, num_envs, seed, env=env) as vector:
            found = trace.record(vector, make_chooser("random", vector, seed), vector.reset(), 20)
        assert found["flaw"] is None
        assert [len(moments) for moments in found["envs"]] == [21] * num_envs
        traces.append(found["envs"])
    assert [step_difference(other, traces[0]) for other in traces] == [None] * len(traces)
