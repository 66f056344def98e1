"""An episode that terminates on its last allowed step is a termination, as under DummyVecEnv."""

from contextlib import closing

import envpool
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_atari_env, make_vec_env

from vecbackends import EnvPoolVecEnv


def endings(env, steps, act):
    """Each episode's length, last info and last reward."""
    with closing(env):
        env.reset()
        found, ages = [], np.zeros(env.num_envs, int)
        for _ in range(steps):
            _, rewards, dones, infos = env.step(act(env))
            ages += 1
            found += [(int(ages[index]), infos[index], rewards[index]) for index in dones.nonzero()[0]]
            ages[dones] = 0
        return found


def at_random(seed):
    generator = np.random.default_rng(seed)
    return lambda env: generator.integers(env.action_space.n, size=env.num_envs)


def has_fallen(observation):
    return abs(observation[2]) > gym.make("CartPole-v1").unwrapped.theta_threshold_radians


@pytest.mark.parametrize(
    "build",
    [
        lambda: EnvPoolVecEnv("CartPole-v1", 16, max_episode_steps=9, seed=0),
        lambda: make_vec_env("CartPole-v1", 16, 0, env_kwargs={"max_episode_steps": 9}),
        lambda: make_vec_env(
            "CartPole-v1", 16, 0, env_kwargs={"max_episode_steps": 9}, vec_env_cls=EnvPoolVecEnv.from_env_fns
        ),
    ],
    ids=["EnvPoolVecEnv", "DummyVecEnv", "from_env_fns"],
)
def test_a_pole_that_falls_on_the_last_step(build):
    found = endings(build(), 300, at_random(0))
    last = {
        (info["TimeLimit.truncated"], has_fallen(info["terminal_observation"])) for age, info, _ in found if age == 9
    }
    assert (last, max(age for age, *_ in found)) == ({(True, False), (False, True)}, 9)


@given(
    st.sampled_from(["CartPole-v1", "Hopper-v5", "LunarLander-v3", "FrozenLake-v1", "FetchReach-v4"]),
    st.integers(1, 30),
    st.integers(0, 99),
)
def test_the_episodes_are_those_of_envpools_own_limit(task, limit, seed):
    options = {"max_episode_steps": limit, "seed": seed}
    with closing(EnvPoolVecEnv(task, 1, **options)) as ours, closing(envpool.make_gymnasium(task, **options)) as pool:
        ours.reset(), pool.reset(), ours.action_space.seed(seed)
        for _ in range(40):
            actions = np.array([ours.action_space.sample()])
            (observations, rewards, dones, _), their = ours.step(actions), pool.step(actions)
            assert (rewards, dones) == (their[1], their[2] | their[3])
            np.testing.assert_equal(observations, pool.step(actions)[0] if dones[0] else their[0])


def first_end(env, action):
    age, info, _ = endings(env, 200, lambda _: np.array([action]))[0]
    return age, info["TimeLimit.truncated"]


@pytest.mark.parametrize("episodic_life", [False, True])
def test_a_game_or_a_life_that_ends_on_the_last_step(episodic_life):
    def breakout(**options):
        return first_end(EnvPoolVecEnv("Breakout-v5", 1, seed=0, episodic_life=episodic_life, **options), 1)

    age, _ = breakout()
    assert [breakout(max_episode_steps=limit) for limit in (age - 1, age)] == [(age - 1, True), (age, False)]


def test_a_life_that_ends_on_the_last_step_under_the_atari_wrappers():
    def breakout(steps):
        options = {"env_kwargs": {"max_episode_steps": 4 * steps}, "wrapper_kwargs": {"noop_max": 1}}
        return first_end(make_atari_env("BreakoutNoFrameskip-v4", vec_env_cls=EnvPoolVecEnv.from_env_fns, **options), 1)

    age, _ = breakout(1000)
    opening = 2
    assert [breakout(opening + limit) for limit in (age - 1, age)] == [(age - 1, True), (age, False)]


@pytest.mark.parametrize(("limit", "truncated"), [(4, True), (5, False)])
def test_a_minigrid_goal_that_is_reached_on_the_last_step(limit, truncated):
    moves = iter([2, 2, 1, 2, 2])
    env = EnvPoolVecEnv("MiniGrid-Empty-5x5-v0", 1, max_episode_steps=limit)
    ((age, info, _),) = endings(env, limit, lambda _: np.array([next(moves)]))
    assert (age, info["TimeLimit.truncated"]) == (limit, truncated)
