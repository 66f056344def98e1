"""Finds, in the profiles of two sides, the functions whose time in a step grew most."""

import linecache
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from vecbench.measure.profiling.stacks import Frame, Stack
from vecbench.model import grouped
from vecbench.model.pairs import Both, Slowdown

_MOST_FUNCTIONS = 5
_LEAST_SHARE = 0.1
"""Of the growth of the function that grew most."""
_STANDARD_ERRORS = 3
_EXCESS_SHARE, _STEADY_SHARE = 1 / 3, 0.2
"""A helper is not to blame if some callers outgrew the rest by a third of its growth, and the rest had a fifth."""


@dataclass(frozen=True)
class Recording:
    """One side's profile of a known number of steps."""

    stacks: list[Stack]
    """Of the work, in any process. Waiting for another process is left out."""
    moments: float
    """How often the profiler looked."""
    independent: float
    """How many of those count, since it may look again before the trial has moved on."""
    step_s: float
    """What those steps took on average, with no profiler."""
    own_file: Callable[[str], str | None]
    """Gives a file's path from the root of the repository, if it is the code under test."""

    def seconds(self, samples: float) -> float:
        return self.step_s * samples / self.moments

    def variance(self, samples: float) -> float:
        """Of those seconds, from the luck of sampling."""
        share = samples / self.moments % 1
        return self.step_s**2 * max(share * (1 - share), 1 / self.independent) / self.independent


@dataclass(frozen=True)
class _Charge:
    """Time that goes to the last of `frames`."""

    side: int
    """0 for the base."""
    frames: tuple[Frame, ...]
    samples: float
    seconds: float

    @property
    def callers(self) -> tuple[Frame, ...]:
        """The frames before that function's first."""
        labels = [frame.label for frame in self.frames]
        return self.frames[: labels.index(labels[-1])]


def _charges(side: int, recording: Recording) -> Iterator[_Charge]:
    """A library's time goes to the code under test that called it, and a comprehension's to its function."""
    for stack in recording.stacks:
        named = [frame for frame in stack.frames if not frame.function.endswith(("comp>", "<genexpr>"))]
        if frames := tuple(frame for frame in named if recording.own_file(frame.file)) or tuple(named):
            yield _Charge(side, frames, stack.count, recording.seconds(stack.count))


def _times(charges: Sequence[_Charge]) -> Both:
    base_s, candidate_s = (sum(charge.seconds for charge in charges if charge.side == side) for side in (0, 1))
    return base_s, candidate_s


def _luck_s(charges: Sequence[_Charge], sides: Sequence[Recording]) -> float:
    """The most growth that the luck of sampling could explain."""
    variance = sum(
        recording.variance(sum(charge.samples for charge in charges if charge.side == side))
        for side, recording in enumerate(sides)
    )
    return _STANDARD_ERRORS * math.sqrt(variance)


def _outgrowing(charges: list[_Charge]) -> list[_Charge]:
    """Those of a function's charges whose path of calls grew faster than the function did."""
    base_s, candidate_s = _times(charges)
    paths: list[list[_Charge]] = []
    one_sided: list[_Charge] = []  # They count as one, since a renamed caller has a path on each side.
    for path in grouped(charges, lambda charge: tuple(frame.label for frame in charge.frames)).values():
        if all(_times(path)):
            paths.append(path)
        else:
            one_sided += path
    faster = []
    for path in [*paths, one_sided]:
        before_s, now_s = _times(path)
        if now_s * base_s > before_s * candidate_s:
            faster += path
    return faster


def _is_only_called_more(charges: list[_Charge], sides: Sequence[Recording]) -> bool:
    """A function that had itself become slower would be so for all its callers.

    They are compared with each other, since a change in the machine's speed between the recordings moves them all.
    """
    charges = [charge for charge in charges if charge.callers]
    base_s, candidate_s = _times(charges)
    faster = _outgrowing(charges)
    before_s, now_s = _times(faster)
    if base_s - before_s <= _STEADY_SHARE * base_s:
        return False
    excess_s = now_s - before_s * (candidate_s - now_s) / (base_s - before_s)
    return excess_s > max(_EXCESS_SHARE * (candidate_s - base_s), _luck_s(faster, sides))


def _by_function(charges: list[_Charge], sides: Sequence[Recording]) -> list[list[_Charge]]:
    """A helper's time goes to its callers, if they are the ones that changed."""
    while True:
        groups = list(grouped(charges, lambda charge: charge.frames[-1].label).values())
        if not (helper := next((own for own in groups if _is_only_called_more(own, sides)), None)):
            return groups
        charges = [charge for own in groups if own is not helper for charge in own]
        charges += [replace(charge, frames=charge.callers or charge.frames) for charge in helper]


def _worst_line(charges: list[_Charge]) -> Frame:
    """Lines are matched by their text, since an edit moves them."""

    def text(frame: Frame) -> str:
        return linecache.getline(frame.file, frame.line).strip() or str(frame.line)

    growth_s, frames = defaultdict[str, float](float), {}
    for charge in charges:
        frame = charge.frames[-1]
        growth_s[text(frame)] += charge.seconds if charge.side else -charge.seconds
        if charge.side:
            frames[text(frame)] = frame
    return frames[max(frames, key=growth_s.__getitem__)]


def slowdowns(base: Recording, candidate: Recording) -> list[Slowdown]:
    """The one that grew most comes first. Growth that the luck of sampling could explain is left out."""
    found, sides = [], (base, candidate)
    for charges in _by_function([*_charges(0, base), *_charges(1, candidate)], sides):
        base_s, candidate_s = _times(charges)
        if candidate_s - base_s > _luck_s(charges, sides):
            frame = _worst_line(charges)
            file = candidate.own_file(frame.file) or frame.short_file
            found.append(Slowdown(frame.function, file, frame.line, (round(base_s, 12), round(candidate_s, 12))))
    found.sort(key=lambda own: -own.growth_s)
    return [own for own in found[:_MOST_FUNCTIONS] if own.growth_s >= _LEAST_SHARE * found[0].growth_s]
