"""The gate's test: bounds on the centre of paired ratios, looked at only at sizes planned in advance. No I/O."""

import math
import statistics
from collections.abc import Sequence
from enum import StrEnum
from itertools import combinations_with_replacement

from vecbench.model import FORMAT
from vecbench.stats.intervals import Estimate

LOOKS = {10: 1, 14: 8, 20: 29, 28: 76, 40: 193}
"""After this many pairs, the bounds are the k-th smallest and the k-th largest mean of two log ratios.

That is Wilcoxon's signed-rank interval. It assumes only that noise is as likely to hit one side as the other.
The chance that a given bound then misses the true ratio at any of the looks is 0.47%.
"""
_LOOKS_OF_FORMAT_1 = {10: 1, 20: 4, 40: 12}
"""Those gates ranked the ratios themselves, and stopped accordingly, so they are still judged that way."""


class Verdict(StrEnum):
    """What a comparison says of a case. Only the first three come from comparing it."""

    PASS = "pass"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    LOST = "lost"
    BROKEN = "broken"
    NO_BASELINE = "no-baseline"
    SKIPPED = "skipped"


def looks(version: int) -> dict[int, int]:
    """For a run of that format."""
    return _LOOKS_OF_FORMAT_1 if version == 1 else LOOKS


def verdict(ratio: Estimate, tolerance: float) -> Verdict:
    """`ratio` is the candidate's rate over the base's."""
    if ratio.high is not None and ratio.high < 1 - tolerance:
        return Verdict.REGRESSION
    if ratio.low is not None and ratio.low > 1 - tolerance:
        return Verdict.PASS
    return Verdict.INCONCLUSIVE


def _ranked(ratios: Sequence[float], version: int) -> list[float]:
    if version == 1:
        return sorted(ratios)
    return sorted(math.sqrt(first * second) for first, second in combinations_with_replacement(ratios, 2))


def look(ratios: Sequence[float], tolerance: float, version: int = FORMAT) -> tuple[Estimate, int]:
    """The estimate at the first look that decides, or else at the last one reached, and its number of pairs.

    Before the first look there are no bounds.
    """
    found = Estimate(statistics.median(ratios)), len(ratios)
    for pairs, rank in looks(version).items():
        if pairs <= len(ratios):
            ordered = _ranked(ratios[:pairs], version)
            found = Estimate(statistics.median(ordered), ordered[rank - 1], ordered[-rank]), pairs
            if verdict(found[0], tolerance) is not Verdict.INCONCLUSIVE:
                break
    return found


def is_over(ratios: Sequence[float], tolerance: float, version: int = FORMAT) -> bool:
    if len(ratios) < min(looks(version)):
        return False
    is_decided = verdict(look(ratios, tolerance, version)[0], tolerance) is not Verdict.INCONCLUSIVE
    return is_decided or len(ratios) >= max(looks(version))
