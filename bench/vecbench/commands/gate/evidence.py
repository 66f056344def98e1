"""What a case's pairs show so far, and how long its next pair must be."""

import math
import statistics
from functools import cached_property

from vecbench.commands.gate.records import GateRun, Pairing
from vecbench.model import Case
from vecbench.model.pairs import Length
from vecbench.stats import sequential
from vecbench.stats.intervals import Estimate
from vecbench.stats.lives import Growth, Life
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Vitals

_DEPTH = 32
"""A long pair lasts this many times `seconds`."""
_DUET_S = 1.0
_SETTLED_SHARE, _CLOSEST = 1 / 3, 0.005
"""A ratio has settled within this share of its distance from the tolerance, or within `_CLOSEST`."""
_LEAST_LEAK_MB = 0.25
"""Less may be a few pages that the allocator happened to touch."""
_GROWTH_NOISE = 0.25
"""As a share of the base's own growth."""
_STARTING = ("import", "construction", "reset", "first step")


class Evidence:
    def __init__(self, run: GateRun, case: Case, twin: Case, pairing: Pairing) -> None:
        self._run, self._case, self._pairing = run, case, pairing
        self._trials = list(zip(run.record(twin).trials, run.record(case).trials, strict=False))
        self.lives = [Life(theirs.slices, ours.slices, case.num_envs) for theirs, ours in self._trials]
        self.looks = list(sequential.RANKS.get(run.format, sequential.LOOKS))

    def _interval(self, pairs: int) -> Estimate:
        if self._run.format in sequential.RANKS:
            return sequential.ranked_interval(self.ratios[:pairs], self._run.format)
        lives = self.lives[:pairs]
        return sequential.interval([life.log_ratio() for life in lives], list(map(lives[0].missed_by, lives)))

    @property
    def ratios(self) -> list[float]:
        """The candidate's rate over the base's, in each pair."""
        return [ours.steps_per_s / theirs.steps_per_s for theirs, ours in self._trials]

    @cached_property
    def estimate(self) -> tuple[Estimate, int]:
        """With the number of pairs that it rests on. Before the first look it has no bounds."""
        found = sequential.look(self._interval, len(self.lives), self.looks, self._pairing.tolerance)
        return found or (Estimate(statistics.median(self.ratios)), len(self.lives))

    @property
    def is_over(self) -> bool:
        if len(self.lives) < self.looks[0]:
            return False
        is_decided = sequential.verdict(self.estimate[0], self._pairing.tolerance) is not Verdict.INCONCLUSIVE
        return is_decided or len(self.lives) >= self.looks[-1]

    @property
    def is_slower(self) -> bool:
        return self.is_over and sequential.verdict(self.estimate[0], self._pairing.tolerance) is Verdict.REGRESSION

    @property
    def covers_episodes(self) -> bool:
        """Earlier formats never meant to."""
        return self._run.format in sequential.RANKS or all(life.whole for life in self.lives)

    @cached_property
    def _growths(self) -> list[tuple[Growth, Growth] | None]:
        """In each long pair."""
        pairs = zip(self.lives, self._pairing.notes, strict=False)
        return [life.growths(notes.memory_mb) for life, notes in pairs if notes.is_long]

    def _is_leak(self, growths: tuple[Growth, Growth] | None, least_mb: float = _LEAST_LEAK_MB) -> bool:
        if growths is None:
            return False
        theirs, ours = growths
        excess = ours.mb_per_million_steps - (1 + _GROWTH_NOISE) * theirs.mb_per_million_steps
        return excess > max(self._pairing.leak_tolerance, 1e6 * least_mb / ours.steps)

    @property
    def leaks(self) -> bool:
        """Only if a second long pair showed it again."""
        return len(self._growths) > 1 and all(map(self._is_leak, self._growths))

    @property
    def may_leak(self) -> bool:
        """The first pair's growth is over the tolerance, however little memory that was."""
        return any(self._is_leak(growths, least_mb=0) for growths in self._growths[:1])

    def settled_turns(self, least_s: float) -> int:
        """How much of the first pair shows what all of it does."""
        distance = abs(self.lives[0].log_ratio() - math.log(1 - self._pairing.tolerance))
        return self.lives[0].settled(max(_CLOSEST, _SETTLED_SHARE * distance), least_s)

    def next_length(self, most_s: float) -> Length:
        """The first pair is long, and so is a second if that saw a leak. Others end where the first had settled."""
        seconds = self._run.plan.workloads[self._case.env].seconds
        if not self.lives or (len(self.lives) == 1 and any(map(self._is_leak, self._growths))):
            # Memory is compared between the ends of two episodes.
            return Length(_DEPTH * seconds, 2 * self._case.num_envs, most_s, is_long=True, may_duet=True)
        first, turns = self.lives[0], self.settled_turns(seconds)
        least = (seconds, first.ended[turns - 1]) if first.whole else (first.seconds(turns), 0)
        return Length(*least, most_s, may_duet=first.seconds(turns) >= _DUET_S)

    def vitals(self) -> Vitals | None:
        """Earlier formats have none."""
        if not (notes := self._pairing.notes):
            return None
        growths = self._growths[0]
        base_s, candidate_s = (
            statistics.median(sum(trial.phases_s[phase] for phase in _STARTING) for trial in side)
            for side in zip(*self._trials, strict=True)
        )
        return Vitals(
            steps=sum(life.steps[1][-1] for life in self.lives),
            episodes=sum(sum(life.candidate.episodes) for life in self.lives),
            depth=max(life.steps[1][-1] for life in self.lives) // self._case.num_envs,
            growth=growths and (growths[0].mb_per_million_steps, growths[1].mb_per_million_steps),
            peak_mb=notes[0].peak_mb,
            startup_s=(base_s, candidate_s),
            difference=next((own.difference for own in notes if own.difference), None),
        )
