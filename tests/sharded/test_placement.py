"""Where a sleeping worker may wake, and that its envs never see it."""

import mmap
import os
import re
import time
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from vecbackends import ShardedVectorEnv
from vecbackends.sharded import placement, spinning

pytestmark = pytest.mark.linux


class Affinity(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        return *super().step(action)[:4], {"cpus": len(os.sched_getaffinity(0)), "nice": os.nice(0)}


@pytest.fixture
def cpus(monkeypatch):
    """A made-up thread's affinity."""
    allowed = {0, 1, 2}

    def narrow(_, wanted):
        if not wanted:
            raise OSError
        allowed.clear()
        allowed.update(wanted)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed))
    monkeypatch.setattr(os, "sched_setaffinity", narrow)
    monkeypatch.setattr(placement.scheduling, "set_time_slice", lambda _: None)
    monkeypatch.setattr(placement, "_BRIEF_SLEEP_S", 0)
    return allowed


def sleep_beside(callers_cpu, sleep, *, take_turns):
    block = mmap.mmap(-1, 64)
    block[-placement.CELL_BYTES :] = np.int64(callers_cpu).tobytes()
    return placement.Placement(sleep, block, take_turns=take_turns).sleep(None)


@pytest.mark.parametrize(
    ("callers_cpu", "take_turns", "asleep"), [(1, True, {1}), (1, False, {0, 2}), (7, True, {0, 1, 2})]
)
def test_it_sleeps_on_the_cpus_that_it_should_wake_on(cpus, callers_cpu, take_turns, asleep):
    assert sleep_beside(callers_cpu, lambda _: set(cpus), take_turns=take_turns) == asleep
    assert cpus == {0, 1, 2}


def test_a_pin_from_outside_stays(cpus):
    sleep_beside(1, lambda _: os.sched_setaffinity(0, {2}), take_turns=False)
    assert cpus == {2}


def test_envs_keep_the_callers_affinity_and_priority():
    count = len(os.sched_getaffinity(0))
    with closing(ShardedVectorEnv([Affinity] * 2, workers=2)) as envs:
        envs.reset(seed=0)
        for _ in range(4):
            time.sleep(0.02)  # The workers fall asleep.
            info = envs.step(np.zeros(2, int))[4]
            assert (info["cpus"].tolist(), info["nice"].tolist()) == ([count] * 2, [os.nice(0)] * 2)
        # From Linux 6.12 on, this file may show the slice, in nanoseconds.
        state = Path(f"/proc/{envs.processes[1].pid}/sched")
        shown = re.findall(r"se\.slice\s*:\s*(\d+)", state.read_text()) if state.exists() and count > 1 else []
        assert shown in ([], ["1000000"])


def test_a_poller_that_always_loses_its_cpu_soon_stops_trying(monkeypatch):
    """As beside torch's idle threads, and with long pauses for the updates."""
    clock, yields = [0.0], []

    def lose_the_cpu():
        yields.append(clock[0])
        clock[0] += 0.0015

    monkeypatch.setattr(spinning, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(spinning.system, "yield_cpu", lose_the_cpu)
    spinner = spinning.Spinner(lambda: False, lambda _: True)
    for _ in range(10):
        for _ in range(128):
            spinner.wait(None)
            clock[0] += 0.001
        clock[0] += 3
    assert 10 <= len(yields) <= 15
