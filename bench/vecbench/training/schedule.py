"""Shares the budget of `tune` among its heats, from what the script's first run took."""

import time
from dataclasses import dataclass

from vecbench.model.machine import Budget
from vecbench.training.changes import kinds
from vecbench.training.changes.change import Change
from vecbench.training.changes.kinds import Combination
from vecbench.training.heats import Course
from vecbench.training.records import Coverage, Phase
from vecbench.training.runs import FirstRun

_SURVEY_SHARE, _WHAT_IF_SHARE, _MEMORY_SHARE = 0.45, 0.3, 0.6
_LEAST_SHARE, _MOST_SHARE = 1 / 80, 1 / 30
"""Of the budget: how long a script is timed in one heat."""
_SHORT_CYCLE_S, _FEWEST_RUNGS, _HEATS = 1.0, 4, (5, 4, 3)
_PATIENCE_S, _WORKER_MB = 30.0, 400.0


@dataclass(frozen=True)
class Final:
    size: int
    """How many of the finalists take part."""
    seconds: float
    learns: bool


class Schedule:
    def __init__(self, first: FirstRun, budget: Budget, timeout_s: float | None, max_memory_mb: float | None) -> None:
        self._patience_s, self.max_memory_mb = timeout_s or _PATIENCE_S, max_memory_mb
        self._first, self._budget, watch = first, budget, first.watch
        self.ends_s, self.least_s = first.request.ends_s, min(3.0, _LEAST_SHARE * first.request.budget_s)
        self.may_share = first.request.means is not None
        """Without protection, copies of the script would write to the same files at once."""
        self._cycle_s = watch.wall_s / max(1, watch.cycles)
        self._learning_s = watch.spent_s(Phase.LEARNING) / max(1, watch.cycles)
        self._skips_first_cycle = (
            watch.coverage is Coverage.CYCLES and self._cycle_s < _SHORT_CYCLE_S and bool(watch.updates_per_step)
        )

    def _left_s(self) -> float:
        return self.ends_s - time.monotonic()

    def _fit(self, count: int, workers_mb: float = 0) -> bool:
        memory_share = (count * self._first.memory_mb + workers_mb) / self._budget.memory_mb
        return self.may_share and max(memory_share, count * self._first.torch.gpu_memory_share) < _MEMORY_SHARE

    def fit_together(self, contenders: list[Combination]) -> bool:
        """With the unchanged script. A worker that is no fork imports that script, and so torch."""
        backends = [change.described.backend for own in contenders for change in own if change.described.backend]
        workers = sum(own.workers for own in backends if own.start_method not in (None, "fork"))
        return self._fit(len(contenders) + 1, workers * min(_WORKER_MB, self._first.memory_mb))

    def course(self, seconds: float, ends_s: float, *, learns: bool, transcribes: bool) -> Course:
        sees_updates = learns and self._first.watch.updates_per_step
        learning_s = min(seconds, self._learning_s) / 2 if sees_updates else 0
        return Course(seconds, learning_s, self._skips_first_cycle, ends_s, self._patience_s, transcribes)

    def _heat_s(self, contenders: int, seconds: float, *, learns: bool) -> float:
        count, until_update_s = contenders + 1, self._first.until_update_s
        starts = max(1.0, count / self._budget.cpus) if self._fit(count) else count
        if self._skips_first_cycle:
            seconds += until_update_s
        elif learns:
            seconds = max(seconds, until_update_s + min(seconds, self._learning_s) / 2)
        return starts * self._first.start_s + count * 1.1 * seconds

    def survey(self, changes: list[Change]) -> tuple[list[Combination], bool]:
        """The contenders that there is time for, and whether they go on until they learn."""

        def affordable(rungs: list[Combination], learns: bool) -> list[Combination]:
            limit_s = _SURVEY_SHARE * self._left_s()
            return [
                own for count, own in enumerate(rungs, 1) if self._heat_s(count, self.least_s, learns=learns) < limit_s
            ]

        rungs = kinds.ladder(changes)
        needs_updates = any(change.needs_weights for change in changes)
        if needs_updates and len(found := affordable(rungs, True)) >= min(len(rungs), _FEWEST_RUNGS):
            return found, True
        rungs = kinds.ladder(change for change in changes if not change.needs_weights)
        return affordable(rungs, False) or rungs[:2], False

    def survey_seconds(self, contenders: int, *, learns: bool) -> float:
        is_cheap = self._heat_s(contenders, 2 * self.least_s, learns=learns) < _SURVEY_SHARE * self._left_s()
        return self.least_s * (2 if is_cheap else 1)

    def survey_ends_s(self) -> float:
        return time.monotonic() + 0.7 * self._left_s()

    def what_if_ends_s(self, change: Change, *, has_finals: bool) -> float | None:
        """None if there is no time for it. Its cycle may grow with the envs."""
        growth = (change.num_envs or 1) / self._first.build.num_envs
        limit_s = (_WHAT_IF_SHARE if has_finals else 0.9) * self._left_s()
        needed_s = self._heat_s(1, max(self.least_s, 0.7 * growth * self._cycle_s), learns=True)
        return min(self.ends_s, time.monotonic() + 1.3 * limit_s) if needed_s < limit_s else None

    def finals(self, finalists: int, *, needs_weights: bool) -> list[Final]:
        """Three heats or more, if they fit. To make them fit, only the first has the offers, or reaches an update."""
        most_s, left_s = max(self.least_s, _MOST_SHARE * self._first.request.budget_s), self._left_s()
        learns = needs_weights or self._first.until_update_s < most_s
        lengths_s = [most_s * 0.85**step for step in range(20) if most_s * 0.85**step >= self.least_s]
        for later_size, later_learns in ((finalists, learns), (1, learns), (1, False)):
            for count in _HEATS:
                for seconds in lengths_s:
                    heats = [
                        Final(finalists, seconds, learns),
                        *[Final(later_size, seconds, later_learns)] * (count - 1),
                    ]
                    if sum(self._heat_s(own.size, seconds, learns=own.learns) for own in heats) < left_s:
                        return heats
        fitting = (own for own in lengths_s if self._heat_s(finalists, own, learns=needs_weights) < left_s)
        longest_s = next(fitting, None)
        return [Final(finalists if longest_s else 1, longest_s or self.least_s, needs_weights)]
