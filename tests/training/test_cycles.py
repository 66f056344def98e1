"""Sharing a script's time among phases, on made-up steps."""

import tracemalloc
from array import array
from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecbench.commands.profile.profile_script import merged, owner
from vecbench.measure.profiling.stacks import Frame
from vecbench.training import cycles, figures
from vecbench.training.journals import Journals, Stepped
from vecbench.training.records import Coverage, Phase
from vecbench.training.watch.journal import Journal
from vecbench.training.watch.messages import Build, Calls, Layer, Orders, Process, Site

TIMES_S = st.floats(1e-4, 1e-2)


def stepped(steps, per_cycle, env_s, policy_s, learning_s, *, with_torch=True):
    calls, now_s = Calls(0), 0.0
    for step in range(steps):
        now_s += env_s + (learning_s if step % per_cycle == 0 else policy_s)
        calls.ends_s.append(now_s)
        calls.spent_s.append(env_s)
    calls.updates = array("q", [step // per_cycle * with_torch for step in range(steps)])
    site = Site("train.py", (1, 0, 1, 0), None)
    return Stepped(SimpleNamespace(site=site, stack=(site,), kind="DummyVecEnv", num_envs=4, steps_per_call=4), calls)


def watch(env, **keywords):
    return cycles.summarise([env], env, **keywords)


@given(st.integers(4, 30), st.integers(5, 40), st.floats(0, 1), TIMES_S, TIMES_S, st.floats(0.2, 5), st.booleans())
def test_the_share_is_that_of_a_whole_cycle_wherever_the_script_is_stopped(
    count, per_cycle, part, env_s, policy_s, learning_s, with_torch
):
    steps = count * per_cycle + 1 + int(part * (per_cycle - 1))
    found = watch(stepped(steps, per_cycle, env_s, policy_s, learning_s, with_torch=with_torch))
    cycle_s = per_cycle * env_s + (per_cycle - 1) * policy_s + learning_s
    assert (found.coverage, found.cycles, found.calls) == (Coverage.CYCLES, count - 1, (count - 1) * per_cycle)
    assert figures.stepping_share(found).value == pytest.approx(per_cycle * env_s / cycle_s, rel=1e-3)
    assert figures.share(found, Phase.LEARNING) == pytest.approx(learning_s / cycle_s, rel=1e-3)
    assert found.between_calls_s == pytest.approx(policy_s, rel=1e-3)


@given(st.integers(3, 400), st.integers(2, 60), st.integers(1, 90))
def test_condensing_the_steps_changes_no_figure(steps, per_cycle, batch):
    whole, env = stepped(steps, per_cycle, 0.002, 0.001, 0.5), stepped(0, 1, 0, 0, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cycles, "_MOST_KEPT_STEPS", 20)
        for start in range(0, steps, batch):
            env.add(Calls(0, *(own[start : start + batch] for own in astuple(whole.calls)[1:4])))
            cycles.condense([env])
            assert len(env.calls.ends_s) <= 20
    found, expected = watch(env), watch(whole)
    assert (found.coverage, found.cycles, found.calls) == (expected.coverage, expected.cycles, expected.calls)
    assert [found.spent_s(own) for own in Phase] == pytest.approx([expected.spent_s(own) for own in Phase], abs=1e-4)
    assert (found.envs[0].calls, found.envs[0].spent_s) == (steps, pytest.approx(0.002 * steps))


def test_ten_million_calls_take_no_more_memory_than_one_million(tmp_path):
    journal, journals, peaks = Journal(tmp_path, Orders()), Journals(tmp_path), []
    build = Build(0, 0, Process(0, {}, [], True, False), (Site("train.py", (1, 0, 1, 0), None),), "X", "sb3", 1, 1)
    journal._write([build])
    tracemalloc.start()
    try:
        for start in range(0, 10**7, batch := 10**5):
            steps = np.arange(start, start + batch)
            columns = (steps * 1e-5, np.full(batch, 5e-6), steps // 1000)
            journal._write([Calls(0, *(array(code, own.tobytes()) for code, own in zip("ddq", columns, strict=True)))])
            cycles.condense(envs := journals.read())
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert (watch(envs[0]).cycles, list(tmp_path.iterdir())) == (10**4 - 2, [])
    assert peaks[-1] < 1.1 * peaks[9]


@pytest.mark.parametrize(("steps", "coverage"), [(9, Coverage.NO_CYCLE), (15, Coverage.FIRST_CYCLE)])
def test_too_few_steps_are_not_called_whole_cycles(steps, coverage):
    assert watch(stepped(steps, 10, 0.001, 0.001, 1)).coverage is coverage


def test_wrappers_that_share_an_inherited_step_are_told_apart():
    inherited, own = ("gymnasium/core.py", "ObservationWrapper.step"), ("mine.py", "Env.step")
    layers = [Layer("Resize", (inherited,)), Layer("Grey", (inherited,)), Layer("Env", (own,))]
    shared, inner = (Frame(function, file, 1) for file, function in (inherited, own))
    stacks = [[], [shared], [shared, shared], [shared, shared, inner]]
    assert [owner(frames, layers) for frames in stacks] == [None, 0, 1, 2]


def test_an_env_of_the_script_is_known_in_the_caller_and_as_a_workers_copy():
    monitor, files = Layer("Monitor", (("monitor.py", "Monitor.step"),)), ["train.py", "<dynamic-code>"]
    layers = merged([[monitor, Layer("Env", ((file, "Env.step"),))] for file in files])
    stacks = [[Frame("Monitor.step", "monitor.py", 1), Frame("Env.step", file, 1)] for file in files]
    assert [owner(frames, layers) for frames in stacks] == [1, 1]
