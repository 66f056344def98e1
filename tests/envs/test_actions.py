import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odd_envs import Plain
from vecbackends.adapters.bare import BareVector
from vecbackends.protocol import Job
from vecbench import InputError, SyntheticEnv
from vecbench.envs.actions import make_chooser


def vector(space, mask=None, num_envs=2):
    def make():
        env = Plain()
        env.action_space, env.info = space, lambda: {"mask": mask}
        return env

    return BareVector(Job(make, num_envs))


def choices(actions, built, seed=0, count=200):
    choose, result = make_chooser(actions, built, seed), built.reset()
    return np.array([choose(result) for _ in range(count)])


@pytest.mark.parametrize(
    "space",
    [
        gym.spaces.Discrete(3, start=-1),
        gym.spaces.Box(-0.1, 0.3, (2,), np.float64),
        gym.spaces.Box(-np.inf, np.inf, (2,)),
        gym.spaces.Box(0, 5, (2,), np.int32),
        gym.spaces.MultiBinary(4),
    ],
)
def test_random_actions_are_legal_and_belong_to_the_envs_seed(space):
    both = choices("random", vector(space))
    assert all(action in space for action in both[:, 0])
    assert not np.array_equal(both[:, 0], both[:, 1])
    assert np.array_equal(both[:, 1], choices("random", vector(space, num_envs=1), seed=1)[:, 0])
    timed = make_chooser("random", vector(space), 0).for_timing()
    assert np.array_equal([timed(None) for _ in range(200)], both)


@given(st.lists(st.booleans(), min_size=1, max_size=6).filter(any), st.integers(-2, 2))
def test_a_mask_gives_every_legal_action_and_no_other(mask, start):
    seen = choices("mask:mask", vector(gym.spaces.Discrete(len(mask), start=start), np.array(mask, np.int8)))
    assert set(seen.ravel()) == set(np.flatnonzero(mask) + start)


@pytest.mark.parametrize("mask", [np.array([0, 1, 1, 0, 1]), (np.array([0, 1]), np.array([1, 0, 1]))])
def test_multidiscrete_masks_may_be_joined_or_apart(mask):
    seen = choices("mask:mask", vector(gym.spaces.MultiDiscrete([2, 3]), mask))
    assert set(map(tuple, seen.reshape(-1, 2))) == {(1, 0), (1, 2)}


@pytest.mark.parametrize(
    ("actions", "space", "mask", "message"),
    [
        ("mask:other", gym.spaces.Discrete(2), [1, 1], "which holds: mask"),
        ("mask:mask", gym.spaces.Discrete(3), [1, 1], "has 2 entries"),
        ("mask:mask", gym.spaces.Discrete(2), [0, 0], "allows no action"),
        ("mask:mask", gym.spaces.Box(0, 1), [1], "module:callable"),
        ("odd_envs:hang", gym.spaces.Discrete(2), None, "must take"),
    ],
)
def test_unusable_masks_and_policies_are_explained(actions, space, mask, message):
    with pytest.raises((InputError, RuntimeError), match=message):
        choices(actions, vector(space, mask))


def test_the_synthetic_envs_jitter_keeps_its_mean_cost():
    env, costs = SyntheticEnv(step_ms=2, jitter=0.5, obs_bytes=100), []
    env._spend = costs.append
    assert env.reset(seed=0)[0].nbytes == 100
    for _ in range(5000):
        env.step(0)
    assert (np.mean(costs), np.std(costs)) == pytest.approx((0.002, 0.001), rel=0.05)
