"""PettingZoo's parallel envs, on the real libraries."""

import numpy as np
import pytest
from mpe2 import simple_spread_v4

from support import BRIEF_FLAGS, invoke, measure
from vecbackends import JointEnv
from vecbench.storage import store


def test_a_joint_step_is_a_step_of_all_the_agents():
    plain, joint = simple_spread_v4.parallel_env(max_cycles=3), JointEnv(simple_spread_v4.parallel_env(max_cycles=3))
    np.testing.assert_array_equal(joint.reset(seed=1)[0], list(plain.reset(seed=1)[0].values()))
    for step in range(3):
        observations, rewards, *_ = plain.step(dict(zip(plain.agents, (1, 2, 3), strict=True)))
        rows, reward, terminated, truncated, info = joint.step(np.array([1, 2, 3]))
        np.testing.assert_array_equal(rows, list(observations.values()))
        np.testing.assert_allclose(info["rewards"], list(rewards.values()), rtol=1e-6)
        assert (reward, terminated, truncated) == (sum(rewards.values()), False, step == 2)


def test_supersuit_and_ours_do_equal_work_and_count_env_steps(tmp_path):
    env = {"id": "mpe2.simple_spread_v4:parallel_env", "kwargs": {"N": 2, "max_cycles": 5}}
    results = measure(tmp_path, envs=[env], backends=["supersuit", "sharded"], num_envs=4, workers=[1, 2], seconds=0.2)
    summary = results.summary
    assert (list(summary.status), set(summary.episode_steps)) == (["ok"] * 4, {5}), list(summary.reason)
    assert list(summary.steps) == list(4 * summary.calls)
    assert list(summary.agent_steps_per_s) == pytest.approx(list(2 * summary.steps_per_s))
    assert all("identical to a plain loop" in record.check for record in store.read(results.folder).records.values())


@pytest.mark.parametrize(
    ("env", "text"),
    [("mpe2.simple_spread_v4:env", "name parallel_env"), ("mpe2.simple_tag_v4:parallel_env", "pad_observations_v0")],
)
def test_envs_that_cannot_be_batched_get_the_remedy(env, text):
    done = invoke("run", "--env", env, "--backend", "gym-sync", *BRIEF_FLAGS)
    assert (done.exit_code, text in " ".join(done.output.split())) == (2, True), done.output
