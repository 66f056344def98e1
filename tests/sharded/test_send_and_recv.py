"""With a batch size, each env still does what it would in a plain loop, and failures are as in lockstep."""

import itertools
import signal
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import AlreadyPendingCallError, ResetNeeded
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from hypothesis import given
from hypothesis import strategies as st

from sharded_envs import ACTIONS, INFOS, Gated, Obedient, Sampling
from sharded_histories import ANY_SPACE, CHOICE, FLAT, assert_same
from support import KILLED, QUICKEST, nothing_left
from vecbackends import ShardedVectorEnv, WorkerError
from vecbackends.vectors import info_of

STEPS = 12


def as_a_row(space, observation):
    return next(iterate(batch_space(space, 1), concatenate(space, [observation], create_empty_array(space, 1))))


def plain_results(env, seed, actions, same_step):
    observation, info = env.reset(seed=seed)
    yield observation, 0.0, False, False, info
    ended = False
    for action in actions:
        if ended and not same_step:
            (observation, info), result = env.reset(), (0.0, False, False)
        else:
            observation, *result, info = env.step(action)
        if (ended := result[1] or result[2]) and same_step:
            last, (observation, after) = observation, env.reset()
            info = {"final_obs": last, "final_info": info, **after}
        yield observation, *result, info


@given(
    ANY_SPACE,
    st.sampled_from([*FLAT, spaces.Text(5)]),
    st.sampled_from([name for name in INFOS if name not in ("huge", "changing")]),
    st.integers(1, 5).flatmap(lambda count: st.tuples(st.just(count), st.integers(1, count), st.integers(1, 3))),
    st.sampled_from(["NextStep", "SameStep"]),
    st.sampled_from(["shared", "pipe"]),
)
def test_each_envs_results_are_those_of_a_plain_loop(observed, acted, info, sizes, mode, transport):
    (num_envs, batch_size, workers), make = sizes, partial(Sampling, observed, acted, info)
    acted.seed(0)
    actions = [[as_a_row(acted, acted.sample()) for _ in range(STEPS)] for _ in range(num_envs)]
    options = {"workers": workers, "autoreset_mode": mode, "transport": transport, "start_method": QUICKEST}
    seen, streams = [[] for _ in range(num_envs)], list(map(itertools.cycle, actions))
    with closing(ShardedVectorEnv([make] * num_envs, batch_size=batch_size, **options)) as env:
        env.async_reset(seed=5)
        while min(map(len, seen)) <= STEPS:
            observations, *arrays, infos = env.recv()
            ids = infos["env_id"]
            assert len(set(ids)) == batch_size
            for row, observation in enumerate(iterate(batch_space(observed, batch_size), observations)):
                own = {key: value for key, value in info_of(infos, row).items() if key != "env_id"}
                seen[ids[row]].append((observation, *(array[row].item() for array in arrays), own))
            chosen = [next(streams[index]) for index in ids]
            env.send(concatenate(acted, chosen, create_empty_array(acted, batch_size)), ids)
    for index, own in enumerate(seen):
        for ours, theirs in zip(
            own, plain_results(make(), 5 + index, actions[index], mode == "SameStep"), strict=False
        ):
            assert_same(ours[0], as_a_row(observed, theirs[0]))
            assert list(ours[1:4]) == list(theirs[1:4])
            if "final_obs" in theirs[4]:
                assert_same(ours[4].pop("final_obs"), theirs[4].pop("final_obs"))
            np.testing.assert_equal(ours[4], dict(theirs[4]))


def drive(env, calls, action=0):
    """The ids of each batch."""
    for _ in range(calls):
        ids = env.recv()[4]["env_id"]
        env.send(np.full(len(ids), action), ids)
        yield ids.tolist()


def test_a_slow_env_holds_up_no_other_and_comes_back_once_it_is_ready(tmp_path):
    env_fns = [partial(Gated, tmp_path / "open"), Obedient, Obedient]
    with closing(ShardedVectorEnv(env_fns, batch_size=1, workers=3, start_method=QUICKEST)) as env:
        env.async_reset()
        assert Counter(index for (index,) in drive(env, 100))[0] == 1  # Its first observation.
        (tmp_path / "open").touch()
        env.call("witness")  # This waits for every env's step, so all three have a result.
        assert sorted(index for (index,) in drive(env, 3)) == [0, 1, 2]


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_no_env_of_a_worker_gets_ahead_of_another(batch_size):
    with closing(ShardedVectorEnv([Obedient] * 7, batch_size=batch_size, workers=2, start_method=QUICKEST)) as env:
        env.async_reset()
        counts = Counter(itertools.chain(*drive(env, 300)))
    for shard in (range(3), range(3, 7)):
        assert 0 < max(counts[index] for index in shard) <= min(counts[index] for index in shard) + 1


def test_large_actions_and_infos_cross_without_a_deadlock():
    make = partial(Sampling, CHOICE, spaces.Box(0, 1, (100_000,)), "huge")
    with closing(ShardedVectorEnv([make] * 4, batch_size=4, workers=1, transport="pipe", start_method=QUICKEST)) as env:
        env.reset()
        for index in range(4):
            env.send(np.zeros((1, 100_000), np.float32), [index])
        assert [len(own) for own in env.recv()[4]["bytes"]] == [700_000] * 4


@contextmanager
def obedient(within_s=0, **options):
    options = {"batch_size": 1, "workers": 3, "start_method": QUICKEST, "close_timeout": 0.2, **options}
    with nothing_left(within_s), closing(ShardedVectorEnv([Obedient] * 3, **options)) as env:
        env.reset()
        yield env


def order(env, *deeds):
    env.send(np.array([ACTIONS[deed] for deed in deeds]), range(len(deeds)))


def keep_the_others_busy(env):
    for _ in drive(env, 10**9):
        time.sleep(0.001)


@pytest.mark.parametrize(
    ("deed", "options", "kind", "words"),
    [
        ("kill", {}, WorkerError, f"env 2 {KILLED}"),
        pytest.param("exit with a helper", {}, WorkerError, "env 2 .*code 3", marks=pytest.mark.linux),
        ("hang", {"step_timeout": 1}, TimeoutError, "env 2 .*step_timeout"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*close_timeout")
def test_a_death_or_a_hang_is_reported_while_other_envs_keep_giving_batches(deed, options, kind, words, tmp_path):
    with obedient(within_s=30, **options) as env:
        order(env, "nothing", "nothing", deed)
        with pytest.raises(kind, match=words):
            keep_the_others_busy(env)
        (tmp_path / "helper may end").touch()
        with pytest.raises(RuntimeError, match="build a new one"):
            env.recv()


def test_time_that_the_caller_spends_elsewhere_is_no_timeout():
    with obedient(step_timeout=0.5, batch_size=3) as env:
        order(env, "nothing", "nothing", "nothing")
        time.sleep(1)
        assert env.recv()[1].tolist() == [1, 1, 1]


def test_an_envs_error_is_raised_and_a_reset_starts_afresh():
    with obedient(workers=2) as env:
        order(env, "nothing", "raise", "nothing")
        with pytest.raises(ValueError, match=r"boom\nRaised by env 1"):
            keep_the_others_busy(env)
        with pytest.raises(ResetNeeded, match="reset"):
            env.recv()
        env.async_reset()
        assert [env.recv()[4]["env_id"].tolist() for _ in range(3)] == [[0], [1], [2]]


@pytest.mark.filterwarnings("ignore:.*close_timeout")
@pytest.mark.skipif(sys.platform == "win32", reason="A worker has no signal to send its caller.")
def test_ctrl_c_in_a_wait_leaves_it_to_be_closed():
    before = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    with obedient() as env:
        order(env, "interrupt the caller")
        with pytest.raises(KeyboardInterrupt):
            env.recv()
        with pytest.raises(RuntimeError, match="build a new one"):
            env.recv()
    signal.signal(signal.SIGUSR2, before)


def test_misuse_is_refused_before_anything_is_sent():
    with obedient(batch_size=2) as env:
        for ids, words in (([0, 3], "from 0 to 2"), ([-1, 0], "from 0"), ([0.0, 1.0], "whole"), ([1, 1], "twice")):
            with pytest.raises(ValueError, match=words):
                env.send(np.zeros(2, int), ids)
        with pytest.raises(ValueError, match="Expected 2 actions"):
            env.send(np.zeros(3, int), [0, 1])
        env.send([0], [0])
        with pytest.raises(RuntimeError, match="wait for ever"):
            env.recv()
        with pytest.raises(ValueError, match="Env 0 has had an action"):
            env.send([0, 0], [1, 0])
        with pytest.raises(AlreadyPendingCallError, match="recv"):
            env.step(np.zeros(3, int))
        env.send([0], [2])
        assert sorted(env.recv()[4]["env_id"]) == [0, 2]
        assert env.step(np.zeros(3, int))[1].tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 3},
        {"batch_size": 1, "autoreset_mode": "Disabled"},
        {"batch_size": 1, "background_reset": True},
    ],
)
def test_bad_batch_sizes_are_named(options):
    with pytest.raises(ValueError, match="batch_size"):
        ShardedVectorEnv([Obedient] * 2, **options)


def test_without_a_batch_size_it_says_what_is_missing():
    with closing(ShardedVectorEnv([Obedient])) as env, pytest.raises(RuntimeError, match="need a batch_size"):
        env.recv()
