"""Intervals over rounds, on the log scale. No I/O."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

TIE_MARGIN = 0.03
"""A smaller difference is within what two entries of one backend show, and never makes a winner."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. One round gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low and self.low * factor, self.high and self.high * factor)


def _around(value: float, samples: Sequence[float]) -> Estimate:
    if len(samples) < 2:
        return Estimate(value)
    from scipy.special import stdtrit  # Slow to import, and many commands never get here.

    error = statistics.stdev(map(math.log, samples)) / math.sqrt(len(samples))
    factor = math.exp(float(stdtrit(len(samples) - 1, 0.975)) * error)
    return Estimate(value, value / factor, value * factor)


def rate(steps: Sequence[int], elapsed_s: Sequence[float]) -> Estimate:
    """Total steps over total time, from one entry a round."""
    return _around(sum(steps) / sum(elapsed_s), [n / t for n, t in zip(steps, elapsed_s, strict=True)])


def ratio(paired_ratios: Sequence[float]) -> Estimate:
    """The geometric mean of one ratio a round."""
    return _around(statistics.geometric_mean(paired_ratios), paired_ratios)


def is_slower(ratio_to_other: Estimate) -> bool:
    """Whether the evidence says so. If not, the two tie."""
    return ratio_to_other.high is not None and ratio_to_other.high < 1 and ratio_to_other.value < 1 - TIE_MARGIN


def quantile(counts: Mapping[int, int], share: float) -> int:
    """The smallest key that has more than `share` of the counts at or below it."""
    wanted, seen = share * sum(counts.values()), 0
    for key in sorted(counts):
        seen += counts[key]
        if seen > wanted:
            return key
    return max(counts)
