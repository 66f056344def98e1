"""Envs that are legal or nearly so, and that a harness could silently get wrong."""

import os
from pathlib import Path

import pytest

from support import count_steps, in_process, measure, odd, one
from vecbench.storage import store

DRAWS = """
import os
import numpy as np
from odd_envs import Plain

generator = np.random.default_rng()

def make():
    with open("draws.txt", "a") as file:
        print(generator.random(), file=file)
    return Plain()
"""


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("backend", ["gym-sync", "bare"])
def test_each_call_gets_unaltered_actions(backend, nested):
    with in_process(backend, odd("ScalesItsAction", nested=nested), num_envs=1) as vector:
        assert count_steps(vector, [2100])[0] > 1024  # The prepared actions came round again.


def test_an_array_as_the_reward_is_named_and_none_is_measured(tmp_path):
    envs = [odd("Rewards", "pair", reward=[1.0, 2.0]), odd("Rewards", "none", reward=None)]
    summary = measure(tmp_path, envs=envs, backends=["gym-sync", "sharded"], workers=2).summary
    for backend in ("gym-sync", "sharded"):
        assert "the reward of pair is an array of shape (2,)" in one(summary, env="pair", backend=backend).reason
        assert one(summary, env="none", backend=backend).status == "ok"


@pytest.mark.parametrize("backend", ["dummy", "subproc", "gym-sync", "gym-async", "sharded", "bare"])
def test_ends_given_as_ints_are_counted_as_bools_are(backend):
    with in_process(backend, odd("EndsWithAnInt")) as vector:
        assert count_steps(vector, [5 * (20 + vector.resets_next_step)]) == [200, 10, 200]


def test_an_env_that_pins_its_workers_to_one_cpu_gets_a_warning(tmp_path):
    summary = measure(tmp_path, envs=[odd("pinned"), odd("Plain")], backends="gym-async").summary
    assert ["affinity" in text for text in summary.warnings] == [len(os.sched_getaffinity(0)) > 1, False]


def test_trials_and_their_workers_share_no_generator_made_at_import(tmp_path):
    Path("draws.py").write_text(DRAWS)
    results = measure(tmp_path, envs=["draws:make", "CartPole-v1"], backends=["gym-async", "bare"], workers=2)
    draws = Path("draws.txt").read_text().split()
    assert len(set(draws)) == len(draws) > 6
    assert [facts.forkable for facts in store.read(results.folder).facts.values()] == [False, True]
