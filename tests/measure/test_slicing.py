import random
from array import array
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import made_up_run
from vecbackends.process.limits import split_envs
from vecbench.measure import slicing
from vecbench.trial.loop import Calls, Tally
from vecbench.trial.probe import stall_period


@given(st.integers(1, 10_000), st.integers(0, 200))
def test_slices_share_the_calls_evenly(calls, count):
    parts = slicing.split(calls, count)
    assert sum(parts) == calls
    assert min(parts) >= max(1, max(parts) - 1)


@given(st.integers(1, 50), st.integers(1, 50))
def test_shards_hold_every_env_once(num_envs, count):
    assert [index for shard in split_envs(num_envs, count) for index in shard] == list(range(num_envs))


@given(st.lists(st.integers(1, 50), min_size=2, max_size=6), st.integers())
def test_no_trial_gets_ahead_of_another(counts, seed):
    order, done = slicing.turn_order(counts, random.Random(seed)), Counter()
    for trial in order:
        done[trial] += 1
        assert all((done[trial] - 1) / counts[trial] <= (done[other] + 1) / n for other, n in enumerate(counts))
    assert [done[trial] for trial in range(len(counts))] == counts


def test_turns_are_shuffled():
    order = slicing.turn_order([40, 40], random.Random(0))
    assert 10 < sum(order[::2]) < 30


@given(st.floats(0.001, 0.004), st.integers(0, 49))
def test_a_trial_holds_the_true_share_of_stalls_wherever_it_starts(calibrated_call_s, start):
    calls = slicing.whole_periods(round(0.17 / calibrated_call_s), period=50)
    elapsed_s = sum(0.051 if call % 50 == 49 else 0.001 for call in range(start, start + calls))
    assert calls / elapsed_s == pytest.approx(500)


def test_a_period_far_beyond_the_trial_is_not_waited_for():
    assert slicing.whole_periods(100, period=10_000) is None


@given(st.integers(2, 10_000), st.integers(1, 200), st.integers())
def test_turns_hold_every_call_and_a_slow_call_gets_no_lead_in(calls, count, seed):
    turns = slicing.turns_with_lead_ins(calls, count, random.Random(seed))
    assert sum(sum(turn.slices) for turn in turns) == calls
    assert all(turn.lead_in <= 0.3 * calls / count + 1 for turn in turns)
    assert any(turn.lead_in for turn in turns) == (calls >= 5 * count)
    assert any(len(turn.slices) > 1 for turn in turns) == (calls >= 5 * count and count > 7)


def test_lead_ins_do_not_lock_onto_a_stall_of_the_same_period_as_the_turns():
    position, timed = 0, []
    for turn in slicing.turns_with_lead_ins(500_000, 5000, random.Random(0)):
        position += turn.lead_in
        timed += range(position, position := position + sum(turn.slices))
    assert np.mean(np.array(timed) % 120 == 7) == pytest.approx(1 / 120, rel=0.05)


@given(st.floats(0, 100), st.lists(st.floats(0.01, 9), min_size=1, max_size=9))
def test_time_is_shared_out_in_full(spare_s, least_s):
    each_s = slicing.share_out(spare_s, least_s)
    assert sum(max(each_s, own) for own in least_s) == pytest.approx(max(spare_s, sum(least_s)))


def test_stall_periods_are_found_despite_noise():
    latencies, none = np.full(400, 0.001), np.array([], int)
    assert stall_period(latencies, none, 0) is None
    assert stall_period(latencies, np.array([99, 199]), reset_s=0.05) == 100
    assert stall_period(latencies, np.array([99, 199]), reset_s=1e-6) is None
    assert stall_period(latencies, np.array([99, 150]), reset_s=0.05) is None
    latencies[49::50], latencies[77] = 0.05, 0.2
    assert stall_period(latencies, none, 0) == 50


@given(st.integers(1, 8), st.lists(st.integers(1, 6), min_size=1, max_size=3))
def test_each_group_fits_and_holds_its_references(room, sizes):
    cases = made_up_run(backends=["dummy", "subproc", "envpool"], num_envs=sizes, workers=[1, 2]).plan.cases
    references = {case.peers: case for case in cases if case.backend == "dummy"}
    groups = slicing.groups(cases, references, lambda group: len(group) <= room)
    assert all(references[case.peers] in group for group in groups for case in group)
    assert all(2 <= len(group) <= max(room, 2) for group in groups)
    times = Counter(case.case_id for group in groups for case in group)
    assert all(times[case.case_id] == 1 for case in cases if case.backend != "dummy")


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.booleans(), st.integers(1, 9))
def test_counts_do_not_depend_on_where_slices_end(lengths, next_step, slices):
    flags = [flag for length in lengths for flag in [0] * (length - 1) + [1] + [0] * next_step]
    vector = SimpleNamespace(num_envs=1, resets_next_step=next_step, take_ages=lambda _: None)
    tally, totals, start = Tally(vector), np.zeros(3, int), 0
    for calls in slicing.split(len(flags), slices):
        totals += tally.add(Calls(0, 1, array("d", [1] * calls), bytes(flags[start : start + calls])))
        start += calls
    assert totals.tolist() == [sum(lengths), len(lengths), sum(lengths)]


def test_a_slice_outlasts_the_wait_that_ends_it():
    assert slicing.slice_length_s(0.08, 0, 0) == 0.08
    assert slicing.slice_length_s(0.08, 0.01, 0) == pytest.approx(0.6)
    assert slicing.slice_length_s(0.08, 5, 0) == 1
    assert slicing.slice_length_s(0.08, 0, 0.1) == pytest.approx(2.4)
