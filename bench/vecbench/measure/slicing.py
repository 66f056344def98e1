"""Who runs when, and for how many calls. Pure arithmetic."""

import random
from collections.abc import Callable, Mapping, Sequence

from vecbench.plan.cases import Case

SERIAL_SLICE_S = 0.02
PARALLEL_SLICE_S = 0.1
"""For groups with a parallel backend, after whose turn caches and cores take longer to settle."""
_MOST_STRETCH = 4


def total_calls(seconds: float, call_s: float, period: int | None) -> int:
    """Calls for a trial. Whole periods of the env's stalls hold the right share of them, wherever they start."""
    calls = max(2, round(seconds / call_s))
    if period and period <= _MOST_STRETCH * calls:
        return period * max(1, round(calls / period))
    return calls


def split(calls: int, count: int) -> list[int]:
    """`calls` as up to `count` slices whose lengths differ by at most one."""
    count = max(1, min(count, calls))
    return [calls * (index + 1) // count - calls * index // count for index in range(count)]


def turn_order(slice_counts: Sequence[int], generator: random.Random) -> list[int]:
    """Which trial takes each turn: shuffled, yet with every trial's turns spread over the whole time."""
    moments = [
        ((turn + generator.random()) / count, trial)
        for trial, count in enumerate(slice_counts)
        for turn in range(count)
    ]
    return [trial for _, trial in sorted(moments)]


def groups(
    cases: Sequence[Case],
    references: Mapping[tuple[str, int, float], Case],
    fits: Callable[[list[Case]], bool],
) -> list[list[Case]]:
    """Split cases into groups that can be alive together. Each holds the reference of every case in it."""
    found: list[list[Case]] = []
    for case in sorted(cases, key=lambda case: case.peers):
        pair = [references[case.peers]] + [case] * (case != references[case.peers])
        if found:
            joined = found[-1] + [member for member in pair if member not in found[-1]]
            # A reference that stands alone so far gains nothing from staying alone.
            if joined == pair or fits(joined):
                found[-1] = joined
                continue
        found.append(pair)
    return found
