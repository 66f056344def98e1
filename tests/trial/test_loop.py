"""What the step loop charges to what, on a fake clock."""

from types import SimpleNamespace

import pytest

from vecbench.trial import loop


@pytest.fixture
def spend(monkeypatch):
    clock = SimpleNamespace(now_s=0)

    def spend(seconds):
        clock.now_s += seconds

    monkeypatch.setattr(loop, "perf_counter", lambda: clock.now_s)
    return spend


def test_the_policy_and_the_choice_of_actions_are_inside_the_rate_and_outside_the_latency(spend):
    steps_s = iter([1, 1, 50])
    vector = SimpleNamespace(step=lambda _: spend(next(steps_s)), end_flags=lambda _: b"\0", finish=lambda: spend(7))
    calls = loop.StepLoop(vector, lambda _: spend(2), None, policy=lambda: spend(10)).run(3)
    assert (list(calls.latencies_s), calls.end_s - calls.start_s) == ([1, 1, 50], 52 + 3 * (2 + 10) + 7)
