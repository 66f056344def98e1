"""Who runs when, and for how many calls. Pure arithmetic."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vecbench.model import Case

SERIAL_SLICE_S = 0.02
PARALLEL_SLICE_S = 0.08
"""For groups with a parallel backend, after whose turn caches and cores take longer to settle."""
LEAD_IN_SHARE = 0.2
"""The mean length of a lead-in, as a share of a slice."""
FEWEST_CALLS = 2
_STALLS_PER_SLICE, _LONGEST_SLICE_S, _ASYNCHRONOUS_CALLS = 60, 1.0, 24
_LONG_TURN_SLICES, _SLICES_PER_LONG_TURN = 4, 12
_MOST_STRETCH = 4


@dataclass(frozen=True)
class Turn:
    """Calls that a trial makes without a pause."""

    lead_in: int
    """Untimed calls, which wake its workers and fill its caches."""
    slices: list[int]
    """The calls of each timed slice. A short turn has one."""


def slice_length_s(usual_s: float, stall_s: float, asynchronous_call_s: float) -> float:
    """A slice ends by waiting for every env, which the ceiling and asynchronous backends otherwise never do.

    So it is made long enough for that wait to be a small part of it. Each argument but the first may be 0.
    """
    return max(usual_s, min(_STALLS_PER_SLICE * stall_s, _LONGEST_SLICE_S), _ASYNCHRONOUS_CALLS * asynchronous_call_s)


def whole_periods(calls: int, period: int | None) -> int | None:
    """About as many calls, in whole periods of the env's stalls, or None if a period is far longer.

    Whole periods hold the right share of stalls, wherever they start.
    """
    if period and period <= _MOST_STRETCH * calls:
        return period * max(1, round(calls / period))
    return None


def split(calls: int, count: int) -> list[int]:
    """`calls` as up to `count` slices whose lengths differ by at most one."""
    count = max(1, min(count, calls))
    return [calls * (index + 1) // count - calls * index // count for index in range(count)]


def plain_turns(calls: int, count: int) -> list[Turn]:
    """Short turns in which every call is timed."""
    return [Turn(0, [own]) for own in split(calls, count)]


def turns_with_lead_ins(calls: int, count: int, generator: random.Random) -> list[Turn]:
    """`count` slices as short turns and a few long ones, which show what the short ones lose.

    A lead-in's length is random, so that it can't lock onto a stall. A trial whose single call takes longer than
    a lead-in gets none.
    """
    slices, turns = split(calls, count), []
    lead_in = LEAD_IN_SHARE * calls / max(1, count)
    position = 0
    while position < len(slices):
        is_long = lead_in >= 1 and position % _SLICES_PER_LONG_TURN == _SLICES_PER_LONG_TURN // 2
        own = slices[position : position + (_LONG_TURN_SLICES if is_long else 1)]
        turns.append(Turn(round(generator.uniform(0.5, 1.5) * lead_in) if lead_in >= 1 else 0, own))
        position += len(own)
    return turns


def turn_order(turn_counts: Sequence[int], generator: random.Random) -> list[int]:
    """Which trial takes each turn: shuffled, yet with every trial's turns spread over the whole time."""
    moments = [
        ((turn + generator.random()) / count, trial) for trial, count in enumerate(turn_counts) for turn in range(count)
    ]
    return [trial for _, trial in sorted(moments)]


def share_out(spare_s: float, least_s: Sequence[float]) -> float:
    """The seconds that each trial may have of `spare_s`, where some can't do with less than their `least_s`."""
    waiting = sorted(least_s)
    while len(waiting) > 1 and waiting[-1] > spare_s / len(waiting):
        spare_s -= waiting.pop()
    return max(0.0, spare_s / len(waiting)) if waiting else 0.0


def groups(
    cases: Sequence[Case], references: Mapping[tuple[str, int, float], Case], fits: Callable[[list[Case]], bool]
) -> list[list[Case]]:
    """Split cases into groups that can be alive together. Each holds the reference of every case in it."""
    found: list[list[Case]] = []
    for case in sorted(cases, key=lambda case: case.peers):
        pair = [case] if case == references[case.peers] else [references[case.peers], case]
        if found:
            joined = found[-1] + [member for member in pair if member not in found[-1]]
            # A reference that stands alone so far gains nothing from staying alone.
            if joined == pair or fits(joined):
                found[-1] = joined
                continue
        found.append(pair)
    return found
