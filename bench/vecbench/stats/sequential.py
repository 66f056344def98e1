"""The gate's test: bounds on the centre of paired ratios, looked at only at sizes planned in advance. No I/O."""

import math
import statistics
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum
from itertools import combinations_with_replacement

from vecbench.stats.intervals import Error, Estimate

LOOKS = (4, 6, 9, 14, 20, 28, 40)
"""The numbers of pairs after which there may be a verdict."""
_CONFIDENCE = 0.998
"""At each look. The chance that a given bound misses the true ratio at any of them is then 0.6%."""
RANKS = {1: {10: 1, 20: 4, 40: 12}, 2: {10: 1, 14: 8, 20: 29, 28: 76, 40: 193}}
"""The looks of earlier formats, and the rank of the bounds at each. Those gates stopped by them, and so are judged."""


class Verdict(StrEnum):
    """What a comparison says of a case. Only the first four come from comparing it."""

    PASS = "pass"
    REGRESSION = "regression"
    LEAK = "leak"
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    LOST = "lost"
    BROKEN = "broken"
    NO_BASELINE = "no-baseline"
    SKIPPED = "skipped"


def verdict(ratio: Estimate, tolerance: float) -> Verdict:
    """`ratio` is the candidate's rate over the base's."""
    if ratio.high is not None and ratio.high < 1 - tolerance:
        return Verdict.REGRESSION
    if ratio.low is not None and ratio.low > 1 - tolerance:
        return Verdict.PASS
    return Verdict.INCONCLUSIVE


def interval(log_ratios: Sequence[float], missed: Sequence[float]) -> Estimate:
    """Student's interval. `missed` is what each pair would have added to its log ratio by running as long as the first.

    That comes from the first pair alone, and may be its noise, so the bounds hold both with it and without.
    """
    whole = [seen + more for seen, more in zip(log_ratios, missed, strict=True)]
    reach = Error(statistics.variance(whole) / len(whole), len(whole) - 1).reach(_CONFIDENCE)
    centres = statistics.fmean(whole), statistics.fmean(log_ratios)
    return Estimate(math.exp(centres[0]), math.exp(min(centres) - reach), math.exp(max(centres) + reach))


def ranked_interval(ratios: Sequence[float], version: int) -> Estimate:
    """Format 1 ranked the ratios themselves. Format 2 ranked the means of any two, which is Wilcoxon's interval."""
    means = (math.sqrt(first * second) for first, second in combinations_with_replacement(ratios, 2))
    ordered, rank = sorted(ratios if version == 1 else means), RANKS[version][len(ratios)]
    return Estimate(statistics.median(ordered), ordered[rank - 1], ordered[-rank])


def look(
    interval_of: Callable[[int], Estimate], pairs: int, looks: Collection[int], tolerance: float
) -> tuple[Estimate, int] | None:
    """The estimate at the first look that decides, or else at the last one reached, and its number of pairs."""
    found = None
    for size in (size for size in looks if size <= pairs):
        found = interval_of(size), size
        if verdict(found[0], tolerance) is not Verdict.INCONCLUSIVE:
            break
    return found
