"""The search of `tune`: the best case that a trainer can use, within a time and a memory limit."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

from vecbackends import registry
from vecbackends.protocol import Api, Backend
from vecbench.errors import InputError
from vecbench.measure import background, budgeted, cold, scheduler
from vecbench.measure.harness import Harness, OutOfTimeError
from vecbench.measure.run_folder import RunFolder
from vecbench.model import Case, Run, Status, grouped
from vecbench.plan import estimates
from vecbench.stats import intervals
from vecbench.stats.figures import measured
from vecbench.stats.ranking import rank
from vecbench.stats.rows import make_rows

_REPORT_S = 6.0
_ESTIMATE_SLACK = 1.1
_SEARCH_GOAL = budgeted.SearchGoal(margin=intervals.TIE_MARGIN, speedups=False, stops_early=True)


@dataclass(frozen=True)
class Goal:
    budget_s: float
    max_memory_mb: float | None
    started_s: float
    """When the budget began, on the monotonic clock."""
    trainer: Api | None = None

    @property
    def deadline_s(self) -> float:
        """Measuring stops here, which leaves time to write the report."""
        return self.started_s + self.budget_s - min(_REPORT_S, self.budget_s / 2)

    def left_s(self) -> float:
        return self.deadline_s - time.monotonic()


def usable_backends(asked: list[str] | None, trainer: Api | None) -> list[str]:
    loaded = {name: backend for name in asked or registry.locations() if (backend := _loaded(name, trainer))}
    usable = {name: backend for name, backend in loaded.items() if backend.code and trainer in (None, backend.api)}
    if asked is None:
        usable = {name: backend for name, backend in usable.items() if not backend.resets_ahead}
        # Two names may lead to one front.
        return [names[0] for names in grouped(usable, lambda name: registry.location(name, trainer)).values()]
    for name in asked:
        if "@" in name:
            raise InputError(f"tune runs in one interpreter. Install it where {name} is to run, or use `vecbench run`.")
        if not registry.get(name).ceiling and name not in usable:
            raise InputError(f"{name} is not a backend for {trainer or 'any trainer'}. Change --backend or --for.")
    if not usable:
        raise InputError("The ceiling can't be trained on. Name another backend too.")
    return asked


def _loaded(name: str, trainer: Api | None) -> Backend | None:
    """A broken plug-in that the user didn't ask for is no reason to stop."""
    with suppress(Exception):
        return registry.get(name, trainer)
    return None


def _over_limit(harness: Harness, case: Case, goal: Goal, memory_mb: float, how: str) -> None:
    reason = f"{how} {memory_mb:,.0f} MB, over --max-memory-mb {goal.max_memory_mb:g}."
    harness.rule_out([case], Status.SKIPPED, reason)


def _respect_memory(harness: Harness, goal: Goal) -> None:
    """Rule out what can't fit in --max-memory-mb."""
    run = harness.run
    for case in run.live(run.plan.cases):
        if goal.max_memory_mb and (needed := estimates.memory_mb(run, case)) > _ESTIMATE_SLACK * goal.max_memory_mb:
            _over_limit(harness, case, goal, needed, "would need about")


def _cold_reserve_s(run: Run, goal: Goal, cases: list[Case]) -> float:
    """Time for a cold start of any of `cases`, if that is affordable. It matters more for a memory limit."""
    needed_s = 1.3 * max((estimates.setup_s(run, case, warm=False) for case in cases), default=0)
    return needed_s if needed_s < (0.4 if goal.max_memory_mb else 0.1) * goal.left_s() else 0


def _pick(run: Run) -> Case | None:
    ranking = rank(run, measured(make_rows(run)))
    return ranking.pick.case if ranking else None


def _settle(harness: Harness, goal: Goal) -> Case | None:
    """The case to recommend, started cold if time allows, and within the memory limit."""
    run = harness.run
    while (case := _pick(run)) and not run.record(case).cold_tried:
        record = run.record(case)
        if estimates.setup_s(run, case, warm=False) < goal.left_s():
            harness.deadline = goal.deadline_s
            with suppress(OutOfTimeError):
                cold.measure(harness, case)
            harness.deadline = math.inf
        record.cold_tried = True
        memory_mb = record.cold.memory_mb if record.cold else estimates.memory_mb(run, case)
        if goal.max_memory_mb and memory_mb > goal.max_memory_mb:
            _over_limit(harness, case, goal, memory_mb, "needs" if record.cold else "would need about")
        elif record.cold is None:
            record.warn(f"no time was left to measure its memory, which is about {memory_mb:,.0f} MB in all")
    return case


def search(harness: Harness, goal: Goal, folder: RunFolder) -> Case | None:
    """The case to recommend. It goes over the budget only where that is too short to measure two cases."""
    run = harness.run
    _respect_memory(harness, goal)
    budgeted.narrow(harness, goal.left_s())
    budgeted.check(harness, goal.left_s())
    aside_s = background.reserve_s(run, goal.left_s())
    phases = budgeted.Search(run, _SEARCH_GOAL, goal.deadline_s - aside_s)
    scheduler.run_rounds(harness, phases.survey(), folder.checkpoint)
    reserved_s = _cold_reserve_s(run, goal, phases.finalists(run.plan.cases))
    scheduler.run_rounds(harness, phases.finals(reserved_s), folder.checkpoint)
    if aside_s and (pick := _pick(run)):
        background.try_beside(harness, pick, min(time.monotonic() + aside_s, goal.deadline_s), folder.checkpoint)
    return _settle(harness, goal)
