"""Which function is blamed, on made-up profiles."""

import pytest

from vecbench.measure.profiling import blame
from vecbench.measure.profiling.stacks import Frame, Stack


def recording(samples, repeats=1):
    """`samples` is by the path of functions. One sample stands for a microsecond of a step."""
    stacks = [
        Stack(1, 1, tuple(Frame(name, "lib.py" if name == "solve" else "mine.py", 1) for name in path.split()), count)
        for path, count in samples.items()
    ]
    total = sum(samples.values())
    return blame.Recording(stacks, total, total / repeats, total / 1e6, {"mine.py": "mine.py"}.get)


BASE = {"step move solve": 6000, "step move cost": 1000, "step look cost": 1000, "step": 1000}


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ({}, []),
        ({"step": 1030}, []),
        ({"step move solve": 8000, "step": 2000}, ["move", "step"]),
        ({"step look cost": 3000}, ["look"]),
        ({"step look cost": 2000, "step move cost": 2000}, ["cost"]),
        ({"step fresh": 500}, ["fresh"]),
        ({"step look cost": 0, "step watch cost": 2000, "step move cost": 2000}, ["cost"]),
    ],
    ids=["nothing", "noise", "a library", "a helper called more", "a slower helper", "a new function", "a rename"],
)
def test_the_functions_that_grew_come_in_order(change, blamed):
    assert [own.function for own in blame.slowdowns(recording(BASE), recording(BASE | change))] == blamed


@pytest.mark.parametrize(("repeats", "blamed"), [(1, ["step"]), (10, [])])
def test_a_second_look_at_the_same_moment_is_no_evidence(repeats, blamed):
    sides = recording(BASE, repeats), recording(BASE | {"step": 1250}, repeats)
    assert [own.function for own in blame.slowdowns(*sides)] == blamed


@pytest.mark.parametrize("drift", [0.6, 1, 1.4])
def test_a_helper_whose_speed_drifts_for_all_callers_does_not_hide_the_one_that_calls_it_more(drift):
    base = {"step move spend": 6000, "step look spend": 2500, "step collide spend": 1500}
    candidate = {path: count * drift for path, count in (base | {"step collide spend": 4500}).items()}
    assert blame.slowdowns(recording(base), recording(candidate))[0].function == "collide"
