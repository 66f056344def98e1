"""ALE's vector env in place of Gymnasium's Atari envs."""

from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import pytest

from vecbackends import ale_vector_env

gym.register_envs(ale_py)


def pong(wrapper=gym.wrappers.RecordEpisodeStatistics, **settings):
    env = gym.wrappers.AtariPreprocessing(gym.make("PongNoFrameskip-v4"), noop_max=0, **settings)
    return wrapper(gym.wrappers.FrameStackObservation(env, 4))


def harder(env):
    env.unwrapped.ale.setDifficulty(1)
    return env


def test_it_gives_the_same_frames_and_rewards():
    ours, theirs = ale_vector_env([pong]), gym.vector.SyncVectorEnv([pong])
    ours.reset(seed=0), theirs.reset(seed=0)
    assert (type(ours), ours.action_space) == (gym.wrappers.vector.RecordEpisodeStatistics, theirs.action_space)
    for actions in np.random.default_rng(0).integers(6, size=(100, 1)):
        (frames, rewards, *_), (wanted, wanted_rewards, *_) = ours.step(actions), theirs.step(actions)
        assert np.array_equal(frames[:, -1], wanted[:, -1]) and rewards == wanted_rewards


@pytest.mark.parametrize(
    ("env_fn", "text"),
    [
        (partial(pong, scale_obs=True), "scale_obs"),
        (partial(pong, gym.wrappers.NormalizeReward), "nothing else"),
        (partial(pong, harder), "difficulty"),
    ],
)
def test_other_work_is_refused(env_fn, text):
    with pytest.raises(ValueError, match=text):
        ale_vector_env([env_fn])
