"""Envs raise, die and hang at random points, also in a restart. Each must match its twin in a plain loop."""

import os
import random
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from faulty_envs import Faulty, PlainTwin, Telling, kill_worker
from sharded_histories import CHOICE, FLAT, IMAGE
from support import QUICKEST, nothing_left
from vecbackends import ShardedVecEnv, ShardedVectorEnv
from vecbackends.vectors import info_of

NUM_ENVS, CALLS, FIRST_SEED = 6, 60, 5
SEEDS = range(int(os.environ.get("FAULT_SEEDS", 2 if QUICKEST == "fork" else 1)))
TEXTS = [spaces.Text(9), spaces.Dict(a=spaces.Text(9), b=IMAGE), spaces.Tuple([CHOICE, spaces.Text(3)])]


def schedules(rng):
    """Of three workers, the first meets every fault. In the second, one env raises. The third is sound."""
    faults = [{} for _ in range(NUM_ENVS)]
    kinds = ["raise", "die"] * 3
    kinds[rng.randrange(6)] = "hang"
    for kind, event, most in zip(kinds, ["step", "step", "step", "reset", "build", "build"], [20] * 3 + [6, 4, 4]):  # noqa: B905
        faults[rng.randrange(2)][event, rng.randint(1 + (event == "build" or kind == "hang"), most)] = kind
    faults[rng.choice([2, 3])] = {("step", rng.randint(1, 20)): "raise", ("reset", rng.randint(1, 4)): "raise"}
    return faults


def follow_sb3(env, twins, rng, between):
    env.seed(FIRST_SEED)
    rows = partial(iterate, batch_space(env.observation_space, NUM_ENVS))
    for twin, *start in zip(twins, rows(env.reset()), env.reset_infos, strict=True):
        twin.begin(*start)
    for _ in range(CALLS):
        between()
        actions = np.array([rng.randrange(3) for _ in twins])
        observations, rewards, dones, infos = env.step(actions)
        for row, (twin, observation, info) in enumerate(zip(twins, rows(observations), infos, strict=True)):
            terminated = dones[row] and not info["TimeLimit.truncated"]
            last = info["terminal_observation"] if dones[row] else observation
            twin.step(actions[row], last, rewards[row], terminated, dones[row], info)
            if dones[row]:
                twin.begin(observation, env.reset_infos[row])


def take(env, twins, ids, actions, result):
    observations, rewards, terminated, truncated, infos = result
    rows = iterate(batch_space(env.single_observation_space, len(ids)), observations)
    for row, (index, observation) in enumerate(zip(ids, rows, strict=True)):
        twin, info, ended = twins[index], info_of(infos, row), terminated[row] or truncated[row]
        if twin.has_ended:
            assert (rewards[row], ended) == (0, False)
            twin.begin(observation, info)
        elif "final_obs" in info:
            twin.step(actions[index], info["final_obs"], rewards[row], terminated[row], ended, info["final_info"])
            twin.begin(observation, info)
        else:
            twin.step(actions[index], observation, rewards[row], terminated[row], ended, info)


def follow_lockstep(env, twins, rng, between):
    def reset(**keywords):
        observations, infos = env.reset(**keywords)
        for row, observation in enumerate(iterate(env.observation_space, observations)):
            if twins[row].has_ended:
                twins[row].begin(observation, info_of(infos, row))

    reset(seed=FIRST_SEED)
    for _ in range(CALLS):
        between()
        actions = np.array([rng.randrange(3) for _ in twins])
        take(env, twins, range(NUM_ENVS), actions, result := env.step(actions))
        if env.autoreset_mode.value == "Disabled" and (ended := result[2] | result[3]).any():
            reset(options={"reset_mask": ended})


def follow_send_and_recv(env, twins, rng, between):
    env.async_reset(seed=FIRST_SEED)
    actions = np.zeros(NUM_ENVS, int)
    while min(twin.steps for twin in twins) < CALLS / 2:
        ids = (result := env.recv())[4]["env_id"]
        take(env, twins, ids, actions, result)
        actions[ids] = [rng.randrange(3) for _ in ids]
        env.send(actions[ids], ids)


FRONTS = {
    "sb3": (ShardedVecEnv, follow_sb3),
    **{
        mode: (partial(ShardedVectorEnv, autoreset_mode=mode), follow_lockstep)
        for mode in ("NextStep", "SameStep", "Disabled")
    },
    **{
        f"recv, {mode}": (partial(ShardedVectorEnv, autoreset_mode=mode, batch_size=2), follow_send_and_recv)
        for mode in ("NextStep", "SameStep")
    },
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("front", FRONTS)
def test_each_env_matches_a_plain_loop_through_its_restarts(front, seed, caplog):
    rng, (kind, follow) = random.Random(f"{front} {seed}"), FRONTS[front]
    make, faults = partial(Telling, rng.choice(FLAT if front == "sb3" else FLAT + TEXTS * 2)), schedules(rng)
    env_fns = [partial(Faulty, make, index, own) for index, own in enumerate(faults)]
    twins = [PlainTwin(make, FIRST_SEED + index) for index in range(NUM_ENVS)]
    options = {"transport": ["shared", "pipe"][seed % 2], "start_method": QUICKEST, "step_timeout": 2}

    def set_level():
        arguments = ("level", rng.randrange(100))
        env.env_method("set_wrapper_attr", *arguments) if front == "sb3" else env.set_attr(*arguments)
        for twin in twins:
            twin.set_level(arguments[1])

    def between():
        if rng.random() < 0.02:
            kill_worker(env, 0)
            if rng.random() < 0.5:
                set_level()

    with nothing_left(), closing(env := kind(env_fns, workers=3, restarts=30, **options)):
        set_level()
        follow(env, twins, rng, between)
    is_affected = [index < 2 or bool(own) for index, own in enumerate(faults)]
    assert [bool(twin.reasons) and not may for twin, may in zip(twins, is_affected, strict=True)] == [False] * NUM_ENVS
    assert "ValueError: boom" in twins[2].reasons + twins[3].reasons
    assert twins[0].reasons + twins[1].reasons
    assert len(caplog.records) >= 3
