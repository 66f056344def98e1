"""Rates of cases, and ratios between them, from their trials."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import geometric_mean

from vecbench.model import Trial, grouped
from vecbench.stats import intervals
from vecbench.stats.intervals import Error, Estimate, Sample

PROCESS_SPREAD = 0.01
"""By how much two processes of one case differ, as a standard deviation. Intervals always allow this much."""
UNSEEN_SPREAD = 0.04
"""The same for a single round, which can't show it."""


@dataclass(frozen=True)
class Level:
    """What puts the rates of one env on a common footing. `level.of` finds it."""

    factors: Mapping[tuple[int, int], float] = field(default_factory=dict)
    """By round and group, what to multiply a rate by."""
    spread: float = 0.0
    """How uncertain the level of the finals is. The rates of the survey are moved there, and so share this."""


AS_MEASURED = Level()


def counted_trials(trials: list[Trial]) -> list[Trial]:
    """A finalist is judged on fresh trials alone: those that selected it are biased in its favour."""
    return [trial for trial in trials if not trial.screening] or trials


def latency_bins(trials: list[Trial]) -> Counter[int]:
    return sum((Counter(dict(trial.latency_bins)) for trial in counted_trials(trials)), Counter[int]())


def _by_round(trials: list[Trial]) -> dict[int, list[Trial]]:
    return grouped(trials, lambda trial: trial.round)


def _factor(trial: Trial, level: Level) -> float:
    return level.factors.get((trial.round, trial.group), 1.0)


def _total_rate(trials: list[Trial], level: Level) -> float:
    steps = sum(sum(trial.slices.steps) for trial in trials)
    return steps / sum(trial.time_s() / _factor(trial, level) for trial in trials)


def rate_samples(trials: list[Trial], level: Level = AS_MEASURED) -> list[Sample]:
    samples = []
    for own in _by_round(counted_trials(trials)).values():
        blocks = [
            rate * _factor(trial, level) for trial in own if trial.blocks > 1 for rate in trial.rates(trial.blocks)
        ]
        samples.append(Sample(_total_rate(own, level), blocks))
    return samples


def _least_spread(rounds: list[Sample]) -> float:
    return PROCESS_SPREAD if len(rounds) > 1 else UNSEEN_SPREAD


def rate_error(trials: list[Trial], level: Level = AS_MEASURED) -> Error | None:
    found = intervals.error(samples := rate_samples(trials, level), _least_spread(samples))
    if found and all(trial.screening for trial in trials):
        return found + Error(level.spread**2)
    return found


def rate(trials: list[Trial], level: Level = AS_MEASURED) -> Estimate:
    """Total steps over total time."""
    return intervals.around(_total_rate(counted_trials(trials), level), rate_error(trials, level))


def _block_ratios(ours: Trial, theirs: Trial) -> list[float]:
    """Both spread their turns over the same time, so equal parts of their slices ran side by side."""
    count = min(ours.blocks, theirs.blocks)
    if count < 2:
        return []
    return [our / their for our, their in zip(ours.rates(count), theirs.rates(count), strict=True)]


def ratio_samples(ours: list[Trial], theirs: list[Trial]) -> list[Sample]:
    """Our rate over theirs within each round that both ran, from the turns that they took together if any."""
    pairs = [(our, their) for our in ours for their in theirs if our.round == their.round]
    fresh = [(our, their) for our, their in pairs if not (our.screening or their.screening)]
    samples = []
    for own in grouped(fresh or pairs, lambda pair: pair[0].round).values():
        together = [(our, their) for our, their in own if our.group == their.group]
        value = geometric_mean(our.steps_per_s / their.steps_per_s for our, their in together or own)
        samples.append(Sample(value, [ratio for pair in together for ratio in _block_ratios(*pair)]))
    return samples


def ratio_error(samples: list[Sample], share: float = 1) -> Error | None:
    """`share` is that of the time in which the two sides can differ."""
    return intervals.error(samples, share * math.sqrt(2) * _least_spread(samples))


def paired(ours: list[Trial], theirs: list[Trial]) -> Estimate | None:
    """Our rate over theirs, or None if they share no round."""
    if not (samples := ratio_samples(ours, theirs)):
        return None
    if ours is theirs:
        return intervals.around(1.0, ratio_error(samples) and Error(0))
    return intervals.around(geometric_mean(sample.value for sample in samples), ratio_error(samples))
