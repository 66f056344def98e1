"""Both fronts give what their library's own loop gives."""

import mmap
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from odd_envs import Masked
from sharded_envs import INFOS, Reusing, Sampling
from sharded_histories import (
    ANY_SPACE,
    ARRAYS,
    CHOICE,
    FLAT,
    IMAGE,
    LAYOUTS,
    assert_same,
    gymnasium_history,
    sb3_history,
)
from support import QUICKEST, START_METHODS
from vecbackends import ShardedVecEnv, ShardedVectorEnv


@pytest.mark.parametrize("in_series", [3, 4, 6])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.slow
@pytest.mark.exhaustive
def test_twelve_envs_in_series(dtype, in_series):
    space = spaces.Box(0, 255, (3, 8), dtype)
    env_fns, options = (
        [partial(Sampling, space, space, "numbers")] * 12,
        {"in_series": in_series, "start_method": QUICKEST},
    )
    ours = ShardedVecEnv(env_fns, cast=True, **options)
    assert_same(sb3_history(ours, 100), sb3_history(DummyVecEnv(env_fns), 100))
    ours = ShardedVectorEnv(env_fns, **options)
    assert_same(gymnasium_history(ours, 100), gymnasium_history(SyncVectorEnv(env_fns), 100))


@given(
    ANY_SPACE,
    st.sampled_from([*FLAT, spaces.Text(5)]),
    st.sampled_from(list(INFOS)),
    st.integers(1, 5),
    st.sampled_from(["NextStep", "SameStep", "Disabled"]),
    LAYOUTS,
)
def test_it_equals_sync_vector_env(observed, acted, info, num_envs, mode, layout):
    env_fns = [partial(Sampling, observed, acted, info)] * num_envs
    ours = ShardedVectorEnv(env_fns, autoreset_mode=mode, start_method=QUICKEST, **layout)
    assert_same(gymnasium_history(ours, 10), gymnasium_history(SyncVectorEnv(env_fns, autoreset_mode=mode), 10))


@given(
    st.sampled_from(FLAT),
    st.sampled_from(ARRAYS),
    st.sampled_from(list(INFOS)),
    st.integers(1, 5),
    st.sampled_from([None, np.float16]),
    LAYOUTS,
)
def test_it_equals_dummy_vec_env(observed, acted, info, num_envs, dtype, layout):
    env_fns = [partial(Sampling, observed, acted, info)] * num_envs
    ours = ShardedVecEnv(env_fns, QUICKEST, cast=True, **layout)
    assert_same(sb3_history(ours, 10, dtype), sb3_history(DummyVecEnv(env_fns), 10, dtype))


@pytest.mark.parametrize("method", dict.fromkeys([*START_METHODS, "spawn"]))
@settings(max_examples=12)
@given(st.sampled_from(list(INFOS)), st.integers(1, 4), st.lists(st.integers(1, 9), max_size=4), LAYOUTS)
@pytest.mark.linux  # Without a fork, each of SubprocVecEnv's workers would import torch.
def test_it_equals_subproc_vec_env_with_any_workers_attributes_and_infos(method, info, num_envs, bonuses, layout):
    def history(env):
        env.set_attr("bonuses", list(bonuses))  # Each env takes one off in each step.
        steps = sb3_history(env, 6)[1:]
        return [(seen, rewards, dones, [*infos, *after]) for (seen, rewards, dones, infos), after in steps]

    env_fns = [partial(Sampling, IMAGE, CHOICE, info)] * num_envs
    ours, theirs = history(ShardedVecEnv(env_fns, method, **layout)), history(SubprocVecEnv(env_fns, QUICKEST))
    for our, their in zip(ours, theirs, strict=True):
        assert_same(our, their)
        assert list(map(type, our[3])) == list(map(type, their[3]))


@pytest.mark.parametrize("method", dict.fromkeys([*START_METHODS, "spawn"]))
@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "CartPole-v1"])
def test_real_envs_under_every_start_method(env_id, method):
    env_fns = [partial(gym.make, env_id, max_episode_steps=9)] * 3
    ours = ShardedVectorEnv(env_fns, workers=3, start_method=method)
    assert_same(gymnasium_history(ours, 20), gymnasium_history(SyncVectorEnv(env_fns), 20))


def test_pipes_take_over_when_there_is_no_room_to_share(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(mmap, "mmap", full)
    env_fns = [partial(Sampling, IMAGE, CHOICE)] * 3
    ours = ShardedVecEnv(env_fns, QUICKEST, cast=True, workers=2)
    assert_same(sb3_history(ours, 9), sb3_history(DummyVecEnv(env_fns), 9))


def test_results_are_the_callers_to_keep_even_if_the_env_reuses_them():
    with closing(ShardedVecEnv([Reusing] * 2, QUICKEST, workers=2)) as env:
        start, (first, second, _) = env.reset(), [env.step(np.zeros(2, int)) for _ in range(3)]
    assert (start.tolist(), first[0].tolist()) == ([[0], [0]], [[1], [1]])
    assert [info["seen"][0] for info in first[3] + second[3]] == [1, 1, 2, 2]
    assert [info["terminal_observation"][0] for info in second[3]] == [2, 2]


def named(number):
    return gym.wrappers.TimeLimit(Sampling(IMAGE, CHOICE, name=number), 99)


def test_the_rest_of_the_vec_env_interface():
    def tour(env):
        with closing(env):
            env.set_options([{"own": index} for index in range(5)])
            env.reset()
            env.set_attr("label", "set", [4, 0])
            with pytest.raises(AttributeError):
                env.get_attr("label")
            seen = [env.get_attr("options"), env.get_attr("name", [4, 0, -2, 4]), env.get_attr("label", 4)]
            env.reset()
            seen += [env.env_method("plus", 10, more=100, indices=[3, 1]), env.get_attr("options"), env.metadata]
            seen += [env.env_is_wrapped(kind, [0, 4]) for kind in (gym.wrappers.TimeLimit, gym.Wrapper, Monitor)]
            return [*seen, env.has_attr("plus"), env.has_attr("minus"), env.render(), env.get_images()]

    env_fns = [partial(named, number) for number in range(5)]
    assert_same(tour(ShardedVecEnv(env_fns, QUICKEST, workers=3)), tour(DummyVecEnv(env_fns)))


def test_the_rest_of_the_vector_env_interface():
    def tour(env):
        with closing(gym.wrappers.vector.RecordEpisodeStatistics(env)) as wrapped:
            wrapped.reset(seed=[5, 6, 7], options={"shared": 1})
            env.set_attr("name", [7, 8, 9])
            seen = [env.call("plus", 1, more=10), env.get_attr("options"), env.render(), env.np_random_seed]
            infos = [wrapped.step(np.zeros(3, int))[4] for _ in range(20)]
            return [*seen, [info["episode"]["l"] for info in infos if "episode" in info]]

    env_fns = [partial(named, number) for number in range(3)]
    assert_same(tour(ShardedVectorEnv(env_fns, start_method=QUICKEST, workers=2)), tour(SyncVectorEnv(env_fns)))


@pytest.mark.parametrize(("algorithm", "env"), [(PPO, "Pendulum-v1"), (MaskablePPO, Masked)])
@pytest.mark.parametrize("stock", [DummyVecEnv, SubprocVecEnv])
@pytest.mark.slow
def test_training_gives_the_same_weights(algorithm, env, stock):
    def weights(**backend):
        with closing(make_vec_env(env, 4, seed=1, **backend)) as vec_env:
            model = algorithm("MlpPolicy", VecNormalize(vec_env), n_steps=112, n_epochs=1, seed=1).learn(896)
        assert model.ep_info_buffer
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    options = {"workers": 2, "cast": stock is DummyVecEnv}
    assert torch.equal(weights(vec_env_cls=ShardedVecEnv, vec_env_kwargs=options), weights(vec_env_cls=stock))


def test_a_class_that_comes_back_from_a_worker_is_the_callers_own_and_untouched():
    class Local(Reusing):
        level = 1

    with closing(ShardedVectorEnv([Local], context="spawn")) as env:
        Local.level = 2
        assert (type(env.get_attr("unwrapped")[0]), Local.level) == (Local, 2)


def test_envs_that_share_an_info_or_change_their_actions():
    info = {}

    class Echo(Reusing):
        action_space = spaces.Box(0, 9, (1,))

        def step(self, action):
            info["saw"] = float(action[0])
            action *= 2
            return self.seen, 0, False, False, info

    with closing(ShardedVectorEnv([Echo] * 4, workers=2, start_method=QUICKEST)) as env:
        env.reset()
        env.step_async(actions := np.arange(4, dtype=np.float32)[:, None])
        actions[:] = 7
        assert (env.step_wait()[4]["saw"].tolist(), actions.max()) == ([0, 1, 2, 3], 7)
