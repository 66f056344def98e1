"""The two-level intervals, and the corrections that make a rate what a steady script would see."""

from dataclasses import replace

import numpy as np
import pytest

from support import noisy_trial, trial
from vecbench.model import EpisodeEnds, Slices
from vecbench.stats import comparison, level


@pytest.mark.parametrize(("rounds", "process_spread"), [(1, comparison.UNSEEN_SPREAD), (3, 0), (6, 0.01), (6, 0.1)])
def test_intervals_cover_both_noise_and_differences_between_processes(rounds, process_spread):
    generator, covered = np.random.default_rng(0), []
    for _ in range(400):
        ours, theirs = (
            [
                replace(noisy_trial(generator, 1000 * generator.lognormal(0, process_spread), 1.6, 0.1), round=number)
                for number in range(rounds)
            ]
            for _ in range(2)
        )
        found = comparison.paired(ours, theirs)
        covered.append(found.low < 1 < found.high)
    assert 0.92 <= np.mean(covered) < 0.998


def with_slow_starts(slowness, generator):
    """Turns of 100 steps a slice at 1,000 steps/s. Every other one is long."""
    follows = [index for index in range(200) if index % 5 in (2, 3, 4)]
    times_s = [0.1 * generator.normal(1, 0.03) * (1 if index in follows else slowness) for index in range(200)]
    slices = Slices([100] * 200, [100] * 200, [0] * 200, [0] * 200, times_s, times_s, follows)
    return replace(trial(0, 1), slices=slices, blocks=10)


@pytest.mark.parametrize("slowness", [1, 1.3])
def test_long_turns_remove_what_short_ones_lose(slowness):
    trials = [with_slow_starts(slowness, np.random.default_rng(0))]
    assert comparison.rate(trials).value == pytest.approx(1000 / (0.6 + 0.4 * slowness), rel=0.01)
    assert comparison.rate(trials, level.of([trials])).value == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize("met", [0, 1, 2])
def test_resets_count_at_their_true_rate_however_many_a_trial_met(met):
    """A step takes 1 ms, and a reset of 500 ms comes every 2,000 steps."""
    slices = Slices([1000], [1000], [met], [2000 * met], [1 + 0.5 * met], [1.0])
    assert replace(trial(0, 1), slices=slices, episode_ends=EpisodeEnds(0.5, 2000)).steps_per_s == pytest.approx(800)
