"""What a pair shows of an env's life: whole episodes, the ratio of the rates as it goes on, and growth of memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from vecbench.model import Slices

_SETTLING_SHARE = 0.25
"""Of a life. Memory that is taken so early, as for caches and buffers, is not growth."""


def holds_whole_episodes(ended: Sequence[int], turns: int, wanted: int) -> bool:
    """Whether episodes ended in the turn before the last, so that the last one holds their resets.

    `ended` counts the episodes that had ended after each number of turns, from 0 on.
    """
    return turns > 1 and ended[turns - 1] >= max(wanted, ended[turns - 2] + 1)


@dataclass(frozen=True)
class Growth:
    mb_per_million_steps: float
    steps: int
    """Over which it was seen."""


def growth(samples: Sequence[tuple[int, float]]) -> Growth | None:
    """From the memory in MB after each number of steps.

    Only memory that is never given back counts, and only the half that grew less, so a single allocation is no leak.
    """
    floors = list(accumulate((memory_mb for _, memory_mb in reversed(samples)), min))[::-1]
    points = list({steps: floor for (steps, _), floor in zip(samples, floors, strict=True)}.items())
    if len(points) < 2:
        return None
    points = [point for point in points[:-2] if point[0] >= _SETTLING_SHARE * points[-1][0]] + points[-2:]
    first, last = points[0], points[-1]
    middle = sorted(points[1:-1], key=lambda point: abs(2 * point[0] - first[0] - last[0]))[:1]
    slopes = [(end[1] - start[1]) / (end[0] - start[0]) for start, end in pairwise([first, *middle, last])]
    return Growth(1e6 * min(slopes), last[0] - first[0])


@dataclass(frozen=True)
class Life:
    """The two sides of a pair, which made the same calls in each turn. Its lists are by the number of turns."""

    base: Slices
    candidate: Slices
    num_envs: int

    @cached_property
    def calls(self) -> list[int]:
        return [0, *accumulate(self.base.calls)]

    @cached_property
    def steps(self) -> list[list[int]]:
        """Of each side."""
        return [[0, *accumulate(side.steps)] for side in (self.base, self.candidate)]

    @cached_property
    def elapsed_s(self) -> list[list[float]]:
        """Of each side."""
        return [[0, *accumulate(side.elapsed_s)] for side in (self.base, self.candidate)]

    @cached_property
    def ended(self) -> list[int]:
        """The episodes of the side that has had fewer."""
        return [0, *map(min, accumulate(self.base.episodes), accumulate(self.candidate.episodes))]

    @cached_property
    def whole(self) -> list[int]:
        """The numbers of turns that hold whole episodes, with one or more for each env."""
        return [turns for turns in range(len(self.calls)) if holds_whole_episodes(self.ended, turns, self.num_envs)]

    @property
    def stops(self) -> list[int]:
        """The numbers of turns after which a shorter pair could end."""
        return self.whole or list(range(1, len(self.calls)))

    def seconds(self, turns: int) -> float:
        """Of the slower side."""
        return max(own[turns] for own in self.elapsed_s)

    def step_s(self, turns: int = -1) -> tuple[float, float]:
        base_s, candidate_s = (
            elapsed_s[turns] / max(1, steps[turns]) for elapsed_s, steps in zip(self.elapsed_s, self.steps, strict=True)
        )
        return base_s, candidate_s

    def log_ratio(self, turns: int = -1) -> float:
        """Of the candidate's rate over the base's, from the start. Each stall counts in full."""
        base_s, candidate_s = self.step_s(turns)
        return math.log(base_s / candidate_s)

    def settled(self, within: float, least_s: float) -> int:
        """The first stop after `least_s` from which on `log_ratio` stays so close to that of the whole life."""
        found = self.stops[-1]
        for turns in reversed(self.stops):
            if self.seconds(turns) < least_s or abs(self.log_ratio(turns) - self.log_ratio()) > within:
                break
            found = turns
        return found

    def missed_by(self, other: "Life") -> float:
        """How `log_ratio` moved after the point at which a shorter pair ended."""
        turns = min([*self.stops, -1], key=lambda turns: abs(self.calls[turns] - other.calls[-1]))
        return self.log_ratio() - self.log_ratio(turns)

    def growths(self, memory_mb: Sequence[tuple[int, tuple[float, float]]]) -> tuple[Growth, Growth] | None:
        """Of the base and the candidate. Taken between episodes, since what a reset frees is no leak."""
        whole = set(self.whole)
        samples = [sample for sample in memory_mb if sample[0] in whole]
        if len(samples) < 2:
            samples = [sample for sample in memory_mb if sample[0] >= min(whole, default=0)]
        base, candidate = (
            growth([(steps[turns], both[side]) for turns, both in samples]) for side, steps in enumerate(self.steps)
        )
        return (base, candidate) if base and candidate else None
