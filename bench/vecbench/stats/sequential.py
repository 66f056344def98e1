"""The gate's test: bounds on the median of paired ratios, looked at only at sizes planned in advance. No I/O."""

import statistics
from collections.abc import Sequence

from vecbench.model.records import Verdict
from vecbench.stats.intervals import Estimate

LOOKS = {10: 1, 20: 4, 40: 12}
"""After this many pairs, the bounds are the k-th smallest and the k-th largest ratio.

Whatever the distribution, the chance that a given bound misses the median at any of the looks is 0.49%.
"""


def verdict(ratio: Estimate, tolerance: float) -> Verdict:
    """`ratio` is the candidate's rate over the base's."""
    if ratio.high is not None and ratio.high < 1 - tolerance:
        return Verdict.REGRESSION
    if ratio.low is not None and ratio.low > 1 - tolerance:
        return Verdict.PASS
    return Verdict.INCONCLUSIVE


def look(ratios: Sequence[float], tolerance: float) -> tuple[Estimate, int]:
    """The estimate at the first look that decides, or else at the last one reached, and its number of pairs.

    Before the first look there are no bounds.
    """
    found = Estimate(statistics.median(ratios)), len(ratios)
    for pairs, rank in LOOKS.items():
        if pairs <= len(ratios):
            ordered = sorted(ratios[:pairs])
            found = Estimate(statistics.median(ordered), ordered[rank - 1], ordered[-rank]), pairs
            if verdict(found[0], tolerance) is not Verdict.INCONCLUSIVE:
                break
    return found


def is_over(ratios: Sequence[float], tolerance: float) -> bool:
    if len(ratios) < min(LOOKS):
        return False
    return len(ratios) >= max(LOOKS) or verdict(look(ratios, tolerance)[0], tolerance) is not Verdict.INCONCLUSIVE
