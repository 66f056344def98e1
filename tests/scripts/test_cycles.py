"""Sharing a script's time among phases, on made-up steps."""

from array import array
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecbench.commands.profile.script import merged, owner
from vecbench.measure.profiling.stacks import Frame
from vecbench.measure.scripts import cycles
from vecbench.measure.scripts.journals import Stepped
from vecbench.model.scripts import Change, Coverage, Phase, Script
from vecbench.stats import scripts
from vecbench.watch.messages import Calls, Layer, Site

TIMES_S = st.floats(1e-4, 1e-2)


def stepped(steps, per_cycle, env_s, policy_s, learning_s, *, with_torch=True):
    calls, now_s = Calls(0), 0.0
    for step in range(steps):
        now_s += env_s + (learning_s if step % per_cycle == 0 else policy_s)
        calls.ends_s.append(now_s)
        calls.spent_s.append(env_s)
    calls.updates = array("q", [step // per_cycle * with_torch for step in range(steps)])
    site = Site("train.py", (1, 0, 1, 0), None)
    return Stepped(SimpleNamespace(site=site, kind="DummyVecEnv", num_envs=4, steps_per_call=4), calls)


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
    assert scripts.stepping_share(found).value == pytest.approx(per_cycle * env_s / cycle_s, rel=1e-3)
    assert scripts.share(found, Phase.LEARNING) == pytest.approx(learning_s / cycle_s, rel=1e-3)
    assert found.between_calls_s == pytest.approx(policy_s, rel=1e-3)


@pytest.mark.parametrize(("steps", "coverage"), [(9, Coverage.NO_CYCLE), (15, Coverage.FIRST_CYCLE)])
def test_too_few_steps_are_not_called_whole_cycles(steps, coverage):
    assert watch(stepped(steps, 10, 0.001, 0.001, 1)).coverage is coverage


@pytest.mark.parametrize(("later_env_s", "is_advised"), [(0.005, True), (0.0099, False), (0.02, False)])
def test_a_change_is_advised_only_if_the_script_bears_the_prediction_out(later_env_s, is_advised):
    before = watch(stepped(200, 10, 0.01, 0.001, 0.01))
    after = watch(stepped(200, 10, later_env_s, 0.001, 0.01), is_changed=True)
    script = Script(["train"], [before, after] * 2, change=Change("other", scripts.predicted_gain(before, 0.5)))
    assert scripts.measured_gain(script).value == pytest.approx(0.119 / (10 * later_env_s + 0.019))
    assert (script.change.predicted_gain, scripts.is_advised(script)) == (pytest.approx(0.119 / 0.069), is_advised)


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
