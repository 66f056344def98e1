"""Whole episodes, ratios and growth of memory, on made-up lives."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecbench.model import Slices
from vecbench.stats.lives import Life, growth


def life(base_s, candidate_s, period=5):
    """Each turn is one step, and each `period`-th ends an episode."""
    ones, ends = [1] * len(base_s), [int(turn % period == 0) for turn in range(1, len(base_s) + 1)]
    return Life(*(Slices(ones, ones, ends, ends, own, own) for own in (base_s, candidate_s)), 1)


def test_a_pair_may_end_only_after_the_reset_that_follows_an_episode():
    assert life([1] * 12, [1] * 12).whole == [6, 11]
    assert life([1] * 5, [1] * 5).whole == []


def test_a_late_stall_counts_in_full_and_keeps_later_pairs_long():
    whole, short = life([1] * 21, [1] * 13 + [22] + [1] * 7), life([1] * 6, [1] * 6)
    assert (math.exp(whole.log_ratio()), math.exp(whole.missed_by(short))) == pytest.approx((0.5, 0.5))
    assert (whole.settled(0.2, 0), whole.settled(1, 0), whole.settled(1, 8)) == (16, 6, 11)


@given(st.lists(st.floats(0.1, 10), min_size=6, max_size=40), st.floats(0, 0.5))
def test_the_ratio_stays_close_once_it_has_settled(times_s, within):
    own = life([1] * len(times_s), times_s)
    later = [turns for turns in own.stops if turns >= own.settled(within, 0)]
    assert len(later) == 1 or all(abs(own.log_ratio(turns) - own.log_ratio()) <= within for turns in later)


@given(st.floats(0, 5000), st.integers(0, 40), st.floats(0, 500))
def test_a_single_allocation_adds_nothing_to_growth(leak_mb, at, once_mb):
    samples = [(1000 * number, 50 + leak_mb * number / 1000 + once_mb * (number >= at)) for number in range(40)]
    assert growth(samples).mb_per_million_steps == pytest.approx(leak_mb, abs=1e-6)


def test_memory_that_a_reset_frees_is_no_growth():
    own = life([1] * 40, [1] * 40)
    base, candidate = own.growths([(turns, (50 + (turns - 1) % 5, 50 + turns / 1000)) for turns in range(1, 41)])
    assert (base.mb_per_million_steps, candidate.mb_per_million_steps) == pytest.approx((0, 1000))
