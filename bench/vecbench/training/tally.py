"""The time of each phase over any number of steps, in a bounded number of stretches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise

import numpy as np

from vecbench.training.records import Coverage, Phase, Stretch

_MOST_STRETCHES = 10
Phases = dict[Phase, np.ndarray]
"""The time of each phase in each step."""
Counted = tuple[int, Stretch]
"""A stretch, with its number of cycles or of steps."""


def _cut(phases_s: Phases, edges: Sequence[int] | np.ndarray) -> list[Counted]:
    """From the first edge to the last, at others that are evenly spread."""
    gaps = len(edges) - 1
    count = min(_MOST_STRETCHES, gaps)
    found = []
    for first, last in pairwise(gaps * index // count for index in range(count + 1 if count > 0 else 0)):
        start, end = int(edges[first]), int(edges[last])
        times_s = {str(phase): round(float(own[start:end].sum()), 7) for phase, own in phases_s.items()}
        found.append((last - first, Stretch(end - start, times_s)))
    return found


def _joined(parts: Sequence[Counted]) -> Counted:
    stretches = [stretch for _, stretch in parts]
    times_s = {str(phase): round(sum(own.phases_s[phase] for own in stretches), 7) for phase in Phase}
    return sum(count for count, _ in parts), Stretch(sum(own.calls for own in stretches), times_s)


def _few(parts: list[Counted]) -> list[Counted]:
    if len(parts) <= _MOST_STRETCHES:
        return parts
    *starts, total = accumulate((count for count, _ in parts), initial=0)
    groups = groupby(zip(starts, parts, strict=True), lambda pair: _MOST_STRETCHES * pair[0] // total)
    return [_joined([part for _, part in group]) for _, group in groups]


@dataclass(frozen=True)
class Tally:
    first_cycle: Stretch | None = None
    cycles: list[Counted] = field(default_factory=list)
    """The whole ones after the first."""
    unfinished: list[Counted] = field(default_factory=list)
    between_calls_s: float = 0.0
    """The median, in the largest batch of steps so far."""
    largest_batch: int = 0

    def plus(self, phases_s: Phases, cycle_starts: np.ndarray) -> "Tally":
        """With the steps that come next."""
        steps, first_cycle, cycles = len(phases_s[Phase.ENV]), self.first_cycle, self.cycles
        end = int(cycle_starts[0]) if len(cycle_starts) else steps
        start = 0 if self.largest_batch else max(0, min(1, end - 1))  # The first step's time holds the first reset's.
        unfinished = self.unfinished + _cut(phases_s, range(start, end + 1))
        if len(cycle_starts):
            _, finished = _joined(unfinished)
            cycles = [*cycles, *([(1, finished)] if first_cycle else []), *_cut(phases_s, cycle_starts)]
            first_cycle, unfinished = first_cycle or finished, _cut(phases_s, range(cycle_starts[-1], steps + 1))
        between_s = self.between_calls_s
        if steps > self.largest_batch:
            covered = slice(cycle_starts[0], cycle_starts[-1]) if len(cycle_starts) > 1 else slice(start, end)
            between_s = float(np.median(sum(own[covered] for phase, own in phases_s.items() if phase is not Phase.ENV)))
        return Tally(first_cycle, _few(cycles), _few(unfinished), between_s, max(steps, self.largest_batch))

    def best(self) -> tuple[Coverage, int, list[Stretch]]:
        """What the figures are from, with its cycles. The first holds warm-up, and often steps with no policy."""
        if self.cycles:
            return Coverage.CYCLES, sum(count for count, _ in self.cycles), [stretch for _, stretch in self.cycles]
        if self.first_cycle:
            return Coverage.FIRST_CYCLE, 1, [self.first_cycle]
        return Coverage.NO_CYCLE, 0, [stretch for _, stretch in self.unfinished]
