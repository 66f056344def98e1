"""A Gymnasium vector env as a `VecEnv` gives what `DummyVecEnv` does, or is refused."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from batched_envs import BatchedClimb, Climb
from odd_envs import Masked
from sharded_envs import Sampling
from sharded_histories import CHOICE, FLAT, IMAGE, assert_same, sb3_history
from support import measure, one
from vecbackends import GymnasiumVecEnv, ShardedVectorEnv

MODES = ["NextStep", "SameStep", "Disabled"]
CARTPOLES = [partial(gym.make, "CartPole-v1", max_episode_steps=15)] * 3


def plain(history):
    """Gymnasium's batched infos give NumPy's scalars for Python's."""
    if isinstance(history, dict):
        return {key: plain(value) for key, value in history.items()}
    return [plain(own) for own in history] if isinstance(history, list | tuple) else np.asarray(history).tolist()


@given(
    st.sampled_from([SyncVectorEnv, partial(ShardedVectorEnv, copy=False)]),
    st.sampled_from(MODES),
    st.sampled_from(FLAT),
    st.sampled_from([CHOICE, IMAGE]),
    st.sampled_from(["none", "numbers", "uneven"]),
    st.integers(1, 4),
)
def test_it_equals_dummy_vec_env(kind, mode, observed, acted, info, num_envs):
    env_fns = [partial(Sampling, observed, acted, info)] * num_envs
    ours, theirs = sb3_history(GymnasiumVecEnv(kind(env_fns, autoreset_mode=mode)), 20), DummyVecEnv(env_fns)
    theirs = sb3_history(theirs, 20)
    assert plain(ours) == plain(theirs)
    assert_same([step[:3] for step, _ in ours[1:]], [step[:3] for step, _ in theirs[1:]])


@pytest.mark.parametrize("mode", MODES)
def test_an_env_that_is_batched_by_itself_equals_its_single_envs(mode):
    ours = sb3_history(GymnasiumVecEnv(BatchedClimb(3, mode)), 20)
    assert {info.pop("gravity") for step, _ in ours[1:] for info in step[3]} == {9.8}
    assert_same([step for step, _ in ours[1:]], [step for step, _ in sb3_history(DummyVecEnv([Climb] * 3), 20)[1:]])


def test_ale_gives_the_same_in_both_modes_whatever_was_built_since():
    built = [AtariVectorEnv("breakout", 2, autoreset_mode=mode, episodic_life=True) for mode in MODES[:2]]
    first, second = (sb3_history(GymnasiumVecEnv(own), 150)[1:] for own in built)
    ends = [
        [info.get("terminal_observation") for step, _ in history for info in step[3]] for history in (first, second)
    ]
    assert sum(last is not None for last in ends[0]) >= 2
    assert_same(*ends)
    assert_same([step[:3] for step, _ in first], [step[:3] for step, _ in second])


def test_ppo_trains_on_ales_pong_with_a_seed_that_ale_could_not_take():
    with closing(VecMonitor(GymnasiumVecEnv(AtariVectorEnv("pong", 2, max_num_frames_per_episode=60)))) as env:
        model = PPO("CnnPolicy", env, n_steps=16, batch_size=32, n_epochs=1, seed=2**32 - 3).learn(32)
    assert len(model.ep_info_buffer) >= 2


@pytest.mark.parametrize(("algorithm", "env_fns"), [(PPO, CARTPOLES), (MaskablePPO, [Masked] * 2)])
def test_training_gives_the_weights_of_dummy_vec_env(algorithm, env_fns):
    def weights(env):
        with closing(env):
            model = algorithm("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(128)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    assert torch.equal(weights(GymnasiumVecEnv(AsyncVectorEnv(env_fns))), weights(DummyVecEnv(env_fns)))


def test_gymnasiums_episode_statistics_reach_the_learner():
    recorded = wrappers.RecordEpisodeStatistics(SyncVectorEnv(CARTPOLES, autoreset_mode="SameStep"))
    monitored = DummyVecEnv([lambda make=make: Monitor(make()) for make in CARTPOLES])
    ours, theirs = (
        [(info["episode"]["r"], info["episode"]["l"]) for step, _ in own[1:] for info in step[3] if "episode" in info]
        for own in (sb3_history(GymnasiumVecEnv(recorded), 40), sb3_history(monitored, 40))
    )
    assert (ours, len(ours) > 5) == (theirs, True)


class Differences(gym.vector.VectorObservationWrapper):
    before = 0

    def observations(self, observations):
        changes, self.before = observations - self.before, observations
        return changes


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (partial(gym.make_vec, "CartPole-v1", 2, "vector_entry_point"), "CartPoleVectorEnv changes the envs"),
        (partial(BatchedClimb, 2, "NextStep", honours_masks=False), "reset_mask leaves out"),
        (partial(BatchedClimb, 2, "Disabled", honours_masks=False), "reset_mask leaves out"),
        (lambda: Differences(SyncVectorEnv(CARTPOLES)), "Differences changes the envs"),
        (partial(BatchedClimb, 2, tells_last=False), "no 'final_obs'"),
        (partial(BatchedClimb, 2, None), "no 'autoreset_mode'"),
        (partial(AtariVectorEnv, "pong", 2, batch_size=1), "Leave out batch_size"),
        (lambda: wrappers.NormalizeReward(SyncVectorEnv(CARTPOLES)), "NormalizeReward may lose its state"),
        (lambda: wrappers.DictInfoToList(SyncVectorEnv(CARTPOLES)), "Leave out DictInfoToList"),
    ],
)
def test_what_could_give_wrong_results_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        sb3_history(GymnasiumVecEnv(make()), 30)


@pytest.mark.parametrize("wrapper", [wrappers.RecordEpisodeStatistics, wrappers.NormalizeReward])
def test_gymnasiums_wrappers_forget_every_env_in_a_partial_reset(wrapper):
    env = wrapper(SyncVectorEnv([Climb] * 2))
    env.reset()
    env.step(np.zeros(2, int))
    env.reset(options={"reset_mask": np.array([True, False])})
    assert (env.episode_returns if hasattr(env, "episode_returns") else env.accumulated_reward)[1] == 0


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv, ShardedVectorEnv])
def test_the_rest_of_the_vec_env_interface(kind):
    with closing(GymnasiumVecEnv(kind([partial(Sampling, IMAGE, CHOICE, name=own) for own in (1, 2)]))) as env:
        env.set_options({"hard": True})
        env.reset()
        env.set_attr("bonuses", [4])
        assert (env.get_attr("options"), env.get_attr("bonuses", -1)) == ([{"hard": True}] * 2, [[4]])
        assert (env.env_method("plus", 10, more=100), env.has_attr("plus")) == ([111, 112], True)
        assert ([image[0, 0, 0] for image in env.get_images()], env.render().shape) == ([1, 2], (8, 6, 3))
        with pytest.raises(AttributeError, match="nothing"):
            env.get_attr("nothing")
        if kind is SyncVectorEnv:
            assert env.env_method("plus", 10, indices=1) == [12]
        else:
            with pytest.raises(NotImplementedError, match="all its envs or none"):
                env.set_attr("name", 0, indices=1)
        assert (env.get_attr("name"), env.env_is_wrapped(Monitor)) == ([1, 2], [False, False])
        env.set_options([{"hard": True}, {}])
        with pytest.raises(ValueError, match="same reset options"):
            env.reset()


@pytest.mark.slow
def test_the_ranking_takes_a_batched_env_that_suits_stable_baselines3_and_says_why_not_another(tmp_path):
    summary = measure(tmp_path, envs=["batched_envs:Climb-v0", "CartPole-v1"], backends="gym-native-sb3").summary
    assert one(summary, env="batched_envs:Climb-v0").status == "ok"
    assert (row := one(summary, env="CartPole-v1")).status == "skipped" and "reset_mask" in row.reason
