"""What `tune` concludes from made-up heats."""

import math
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecbench.commands.tune import script_findings, script_sentences
from vecbench.training import choosing, gains
from vecbench.training.changes.change import Change
from vecbench.training.records import (
    UNCHANGED,
    Backend,
    Contender,
    Coverage,
    Described,
    HeatResult,
    Lap,
    Outcome,
    Phase,
    Proof,
    Script,
    Stretch,
    Watch,
)

# A cycle of 100 steps and 10 updates takes 3 s to step, 1 s for the policy and 6 s to learn.
TIMES_S = {Phase.ENV: 3.0, Phase.COLLECTING: 1.0, Phase.LEARNING: 6.0}
WATCH = Watch([], Coverage.CYCLES, 1, [Stretch(100, dict.fromkeys(Phase, 0.0) | TIMES_S)], 1, 0, 0.1)
CHANGES = {
    "switch": Change("switch", Described("A switch", [Phase.LEARNING], ""), None),
    "thread": Change("thread", Described("One thread", [Phase.ENV], ""), None, "threads"),
    "threads": Change("threads", Described("Other threads", [*TIMES_S], ""), None, "threads"),
    "workers": Change(
        "workers", Described("Workers", [Phase.ENV], "", backend=Backend("x", 2, "fork")), None, "backend"
    ),
}


def laps(env=1.0, learning=1.0, steps=100, updates=10, wobble=lambda: 1):
    whole = {Phase.ENV: 0.03 * env * steps, Phase.COLLECTING: 0.01 * steps, Phase.LEARNING: 0.6 * learning * updates}
    return [
        Lap(steps, updates, {phase: own * factor for phase, own in whole.items()})
        for factor in [wobble() for _ in range(5)]
    ]


def contender(*names, outcome=Outcome.IDENTICAL, **more):
    return Contender(list(names), proof=Proof(outcome, 1, 1, 1, True, [], []), **more)


def script_with(finalist, *pairs):
    heats = [HeatResult(True, True, {UNCHANGED: before, finalist.key: after}) for before, after in pairs]
    described = {name: own.described for name, own in CHANGES.items()}
    return Script([], [WATCH], changes=described, finalists=[finalist], heats=heats)


@given(st.floats(0.1, 3), st.floats(0.1, 3), st.integers(1, 500), st.integers(1, 50))
def test_the_gain_is_that_of_whole_cycles_wherever_a_heat_ends(env, learning, steps, updates):
    script = script_with(own := contender("workers"), (laps(1, 1, steps, updates), laps(env, learning, steps, updates)))
    assert gains.measured_gain(script, own).value == pytest.approx(10 / (3 * env + 1 + 6 * learning))


def test_an_update_that_is_timed_once_counts_in_every_heat():
    collecting = (laps(updates=0), laps(0.5, updates=0))
    script = script_with(own := contender("workers"), (laps(), laps(0.5, 0.5)), collecting, collecting)
    assert gains.measured_gain(script, own).value == pytest.approx(10 / 5.5)


def test_more_envs_may_make_fewer_updates_a_step():
    own = contender("workers", outcome=Outcome.OTHER_LEARNING, updates_per_step=0.05)
    script = script_with(own, (laps(), laps()))
    assert (gains.value(script, own), gains.advice(script), gains.offers(script)) == (
        pytest.approx(10 / 7),
        None,
        [own],
    )


@pytest.mark.parametrize("heats", [1, 2, 3, 5])
def test_equal_scripts_are_rarely_told_apart(heats):
    generator, wrong = random.Random(heats), 0

    def run():
        process = math.exp(generator.gauss(0, 0.02))
        return laps(wobble=lambda: process * math.exp(generator.gauss(0, 0.03)))

    for _ in range(200):
        wrong += bool(gains.advice(script_with(contender("workers"), *[(run(), run()) for _ in range(heats)])))
    assert wrong <= 8


def surveyed(threads_learning=0.7, thread_outcome=Outcome.IDENTICAL, workers_outcome=Outcome.IDENTICAL, envs=(1, 0.5)):
    script = script_with(contender("switch", "thread", "workers"))
    script.survey = [
        contender("switch"),
        contender("switch", "thread", outcome=thread_outcome),
        contender("switch", "thread", "workers", outcome=workers_outcome),
        contender("switch", "threads", outcome=Outcome.SAME_TASK),
    ]
    times = [laps(1, 0.9), *(laps(env, 0.9) for env in envs), laps(1, threads_learning)]
    script.heats = [HeatResult(False, True, {UNCHANGED: laps()} | {own.key: times.pop(0) for own in script.survey})]
    return script


@pytest.mark.parametrize(
    ("parts", "finalists"),
    [
        ({}, [["switch", "thread", "workers"], ["switch", "threads", "workers"]]),
        ({"threads_learning": 0.9}, [["switch", "thread", "workers"]]),
        ({"threads_learning": 0.9, "thread_outcome": Outcome.SAME_TASK}, [["switch", "workers"]]),
        ({"threads_learning": 0.9, "workers_outcome": Outcome.TIED}, [["switch"]]),
        ({"threads_learning": 0.9, "envs": (0.95, 0.9)}, [["switch", "thread", "workers"]]),  # Under 2% each.
        ({"threads_learning": 0.9, "envs": (1, 0.95)}, [["switch"]]),
    ],
)
def test_only_identical_changes_go_into_the_first_finalist(parts, finalists):
    assert choosing.finalists(surveyed(**parts), CHANGES) == finalists


def test_threads_that_only_serve_the_workers_are_not_shown_as_a_loss():
    script = surveyed(envs=(1.05, 0.5))
    shown = [script_findings._part_in_advice(script, name) for name in ("switch", "thread", "workers")]
    assert shown == ["1.06x", "too little to see alone", "1.21x"]


def test_the_phase_that_lost_a_predicted_gain_is_named():
    script = surveyed()
    (own,) = script.finalists
    own.predicted_gain = gains.gain_of(script, gains.predicted_ratios(script, own.changes))
    script.heats.append(HeatResult(True, True, {UNCHANGED: laps(), own.key: laps(0.55, 1.1)}))
    (text,) = script_sentences.shortfall(script, own)
    assert "promised 1.27x" in text and "in learning, which took 110% of its old time rather than 90%" in text


@pytest.mark.parametrize(("env", "is_open"), [(0.85, True), (0.3, False), (1.0, False)])
def test_an_open_answer_names_a_budget(env, is_open):
    run = SimpleNamespace(script=script_with(contender("workers"), (laps(), laps(env))), elapsed_s=200)
    found = script_sentences.what_would_settle_it(Path("run"), run)
    assert found == ["That is still open. To settle it: vecbench tune --resume --out run --budget 420"] * is_open
