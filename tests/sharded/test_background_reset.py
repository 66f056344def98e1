"""Two copies of each env take turns, and the results don't depend on when the spare one is reset."""

import threading
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv

from sharded_envs import Counting, Obedient, Sampling
from sharded_histories import CHOICE, IMAGE, LAYOUTS, assert_same, gymnasium_history, sb3_history
from support import QUICKEST
from vecbackends import ShardedVecEnv, ShardedVectorEnv
from vecbackends.sharded.spares import Renewals, spare_seed


class TakingTurns(gym.Wrapper):
    """What the docs promise, with no thread and nothing done ahead."""

    def __init__(self, make):
        super().__init__(make())
        self.other, self.other_seed = make(), None

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.other_seed = spare_seed(seed)
            return self.env.reset(seed=seed)
        self.env, self.other, seed, self.other_seed = self.other, self.env, self.other_seed, None
        return self.env.reset(seed=seed)


class WaitingSampler(Sampling):
    def reset(self, **keywords):
        threading.Event().wait(0.003)
        return super().reset(**keywords)


@given(
    st.sampled_from([Sampling, WaitingSampler]),
    st.sampled_from(["none", "numbers", "nested"]),
    st.integers(1, 5),
    st.sampled_from(["NextStep", "SameStep", "sb3"]),
    LAYOUTS,
)
def test_it_equals_two_copies_that_take_turns(kind, info, num_envs, mode, layout):
    make, options = partial(kind, IMAGE, CHOICE, info), {"start_method": QUICKEST, "background_reset": True, **layout}
    plain = [partial(TakingTurns, make)] * num_envs
    if mode == "sb3":
        ours = ShardedVecEnv([make] * num_envs, cast=True, **options)
        assert_same(sb3_history(ours, 25), sb3_history(DummyVecEnv(plain), 25))
    else:
        ours = ShardedVectorEnv([make] * num_envs, autoreset_mode=mode, **options)
        assert_same(gymnasium_history(ours, 25), gymnasium_history(SyncVectorEnv(plain, autoreset_mode=mode), 25))


def test_steps_go_on_while_a_reset_waits():
    may_reset, was_released = threading.Event(), []

    class Remote(Counting):
        def reset(self, **keywords):
            if self.age:
                was_released.append(may_reset.wait(30))
            threading.Event().wait(0.2)
            return super().reset(**keywords)

    with closing(ShardedVecEnv([Remote], isolate=False, background_reset=True)) as env:
        env.reset()
        ages = [env.step(np.zeros(1, int))[0].item() for _ in range(5)]
        may_reset.set()
    assert (ages, was_released) == ([1, 2, 0, 1, 2], [True])


def test_changes_reach_both_copies_and_questions_only_the_one_in_use():
    class Counted(Counting):
        level, asked = 0, 0

        def set_level(self, level):
            self.level = level

        def ask(self):
            self.asked += 1
            return self.level, self.colour, self.asked

    with closing(ShardedVecEnv([Counted] * 2, QUICKEST, workers=2, background_reset=True)) as env:
        env.reset()
        env.env_method("set_level", 4)
        env.set_attr("colour", "red")
        before = env.env_method("ask")
        for _ in range(3):
            env.step(np.zeros(2, int))
        assert before == env.env_method("ask") == [(4, "red", 1)] * 2


def test_a_spares_error_comes_when_it_is_needed_and_both_copies_are_closed(tmp_path):
    class Once(Counting):
        def reset(self, **keywords):
            if self.age:
                self.age = 0
                raise ValueError("worn out")
            return super().reset(**keywords)

        def close(self):
            with (tmp_path / "closed").open("a") as file:
                file.write("x")

    with closing(ShardedVecEnv([Once], QUICKEST, background_reset=True)) as env:
        env.reset()
        for _ in range(5):
            env.step(np.zeros(1, int))
        with pytest.raises(ValueError, match="worn out\nRaised by env 0"):
            env.step(np.zeros(1, int))
    assert (tmp_path / "closed").read_text() == "xx"


def test_a_factory_that_returns_one_env_twice_is_refused_if_that_cannot_be_copied():
    env = Obedient()
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="same env"):
        ShardedVectorEnv([lambda: env], isolate=False, background_reset=True)


def test_workers_reset_together_unless_a_copy_has_waited_long():
    renewals = Renewals([range(2), range(2, 4)])
    assert [renewals.due([]) for _ in range(40)] == [None] * 40
    assert [renewals.due(ended) for ended in ([1], [], [0], [2], [])] == [None, None, None, [[1], [0]], None]
    later = [renewals.due([]) for _ in range(40)]
    assert (list(filter(None, later)), 5 < later.index([[0], []]) < 20) == ([[[0], []]], True)


@given(st.lists(st.sets(st.integers(0, 4)), max_size=60))
def test_every_used_copy_is_renewed_in_the_end(calls):
    shards, used = [range(2), range(2, 5)], set()
    renewals = Renewals(shards)
    for ended in calls + [set()] * 200:
        used |= ended
        for envs, rows in zip(shards, renewals.due(sorted(ended)) or ((), ()), strict=True):
            assert {envs[row] for row in rows} <= used
            used -= {envs[row] for row in rows}
    assert not used
