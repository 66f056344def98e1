"""The raw measurements of a case."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

BINS_PER_E = 100
"""Latencies are counted in bins 1% wide: bin b holds calls that took exp(b / BINS_PER_E) nanoseconds."""
MOST_BLOCKS = 10


def bin_ms(number: int) -> float:
    return math.exp(number / BINS_PER_E) / 1e6


@dataclass(frozen=True)
class Slices:
    """One entry a slice in each list."""

    calls: list[int]
    steps: list[int]
    episodes: list[int]
    episode_steps: list[int]
    """The whole length of the episodes that ended in the slice."""
    elapsed_s: list[float]
    cpu_s: list[float]
    follows: list[int] = field(default_factory=list)
    """The indices of the slices that came right after the one before, in a long turn."""


@dataclass(frozen=True)
class EpisodeEnds:
    """What ends of episodes add to a trial's time, where it was too short to meet them at their true rate."""

    cost_s: float
    every_steps: float


@dataclass(frozen=True)
class Trial:
    """The turns that one case took in one stage of a round."""

    round: int
    group: int
    """Trials of one round and group took turns with each other."""
    slices: Slices
    latency_bins: list[tuple[int, int]]
    phases_s: dict[str, float]
    steal_share: float | None = 0.0
    """Of the CPU time that the group wanted, the share that the hypervisor kept. Only Linux tells."""
    other_cpus: float = 0.0
    """CPUs' worth of other programs' work meanwhile."""
    screening: bool = False
    """Used to choose finalists, which are then judged on fresh trials."""
    blocks: int = 1
    """Into how many blocks its slices may be cut to see their noise."""
    episode_ends: EpisodeEnds | None = None
    yardstick_s: float | None = None
    """What a fixed piece of work took between the turns, which tells how fast the machine was."""
    update_s: float | None = None
    """Inside PPO, what the update takes for each step. Only a reference times it."""

    def time_s(self, start: int = 0, end: int | None = None) -> float:
        """The time of some slices or of all, with the ends of episodes at their true rate."""
        elapsed_s, ends = sum(self.slices.elapsed_s[start:end]), self.episode_ends
        if ends is None:
            return elapsed_s
        met, due = sum(self.slices.episodes[start:end]), sum(self.slices.steps[start:end]) / ends.every_steps
        return max(0.0, elapsed_s - met * ends.cost_s) + due * ends.cost_s

    @property
    def steps_per_s(self) -> float:
        return sum(self.slices.steps) / self.time_s()

    def rates(self, count: int) -> list[float]:
        """Steps per second in each of `count` consecutive blocks of slices."""
        edges = [len(self.slices.steps) * index // count for index in range(count + 1)]
        # A block may hold nothing but a call that resets every env, and a rate of zero has no logarithm.
        return [max(1, sum(self.slices.steps[start:end])) / self.time_s(start, end) for start, end in pairwise(edges)]


@dataclass(frozen=True)
class ColdStart:
    """From one trial in a new interpreter, with no other alive."""

    phases_s: dict[str, float]
    memory_mb: float
