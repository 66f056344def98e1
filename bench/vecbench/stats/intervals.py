"""Intervals on the log scale, from measurements on two levels: rounds, and blocks of time within a round."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

TIE_MARGIN = 0.03
"""A smaller difference is within what two entries of one backend show, and never makes a winner."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. A single measurement gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        return Estimate(rising(self.value), *(bound and rising(bound) for bound in (self.low, self.high)))

    def times(self, factor: float) -> "Estimate":
        return self.mapped(lambda value: value * factor)

    @property
    def reach(self) -> float | None:
        """How far the interval extends above the value, as a share of it."""
        return None if self.high is None else self.high / self.value - 1


@dataclass(frozen=True)
class Error:
    """The variance of an estimate's logarithm, and the degrees of freedom behind it."""

    variance: float
    freedom: float = math.inf

    def __add__(self, other: "Error") -> "Error":
        """Two independent errors together, by the formula of Welch and Satterthwaite."""
        variance = self.variance + other.variance
        weight = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return Error(variance, variance**2 / weight if weight else math.inf)

    def reach(self, confidence: float = 0.95) -> float:
        """Half the width of Student's interval, on the log scale."""
        from scipy.special import stdtrit  # Slow to import, and many commands never get here.

        return float(stdtrit(min(self.freedom, 1e6), (1 + confidence) / 2)) * math.sqrt(self.variance)


@dataclass(frozen=True)
class Sample:
    """What one round measured, and what each of its blocks did."""

    value: float
    blocks: Sequence[float] = ()


def error(rounds: Sequence[Sample], least_spread: float = 0) -> Error | None:
    """Of the mean over rounds, or None if nothing was measured twice.

    Each round has new processes and a time of its own, so the error is Student's, from how the rounds differ. A few
    can agree by chance, so it is never less than the noise that their blocks show, with `least_spread` added.
    """
    count, split = len(rounds), [each.blocks for each in rounds if len(each.blocks) > 1]
    errors = []
    if count > 1:
        errors.append(Error(statistics.variance(math.log(each.value) for each in rounds) / count, count - 1))
    if split:
        within = statistics.fmean(statistics.variance(map(math.log, blocks)) / len(blocks) for blocks in split)
        errors.append(Error(within / count, sum(len(blocks) - 1 for blocks in split)) + Error(least_spread**2 / count))
    return max(errors, key=Error.reach, default=None)


def around(value: float, found: Error | None) -> Estimate:
    if found is None:
        return Estimate(value)
    factor = math.exp(found.reach())
    return Estimate(value, value / factor, value * factor)


def ratio(paired_ratios: Sequence[float]) -> Estimate:
    """The geometric mean of one ratio a round."""
    return around(statistics.geometric_mean(paired_ratios), error([Sample(value) for value in paired_ratios]))


def is_slower(ratio_to_other: Estimate) -> bool:
    """Whether the evidence says so. If not, the two tie."""
    return ratio_to_other.high is not None and ratio_to_other.high < 1 and ratio_to_other.value < 1 - TIE_MARGIN


def is_faster(ratio_to_other: Estimate) -> bool:
    return ratio_to_other.low is not None and ratio_to_other.low > 1 and ratio_to_other.value > 1 + TIE_MARGIN


def quantile(counts: Mapping[int, int], share: float) -> int:
    """The smallest key that has more than `share` of the counts at or below it."""
    wanted, seen = share * sum(counts.values()), 0
    for key in sorted(counts):
        seen += counts[key]
        if seen > wanted:
            return key
    return max(counts)
