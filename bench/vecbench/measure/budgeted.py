"""Spends a time budget where the answer is open.

A survey times every case briefly. A run-off, in the same processes, gives more turns to the settings that could
be their backend's best. The finals then measure each backend's best setting afresh, in new processes, so that the
luck that chose it is not in its figures.
"""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from vecbench.measure import checks, slicing
from vecbench.measure.group import Round, Stage
from vecbench.measure.harness import Harness
from vecbench.model import Case, Run, Status, grouped
from vecbench.plan import estimates
from vecbench.stats import selection

CASE_S = 4.0
"""Seconds of turns for each case, where no budget is given."""
_SURVEY_SHARE, _RUN_OFF_SHARE, _MOST_RUN_OFF = 0.4, 0.2, 2.0
"""The survey's share of the time, the run-off's share of that, and how many times as long as the survey it may be."""
_CHECKS_SHARE, _LEAST_WORK_SHARE = 0.15, 0.6
"""The most of the time for checks in processes of their own, and for the least that all cases need."""
_SETUP_SHARE, _MOST_SETUP_SHARE = 0.15, 0.6
"""Of a phase's time, how much goes to building anew for further rounds: as a rule, and to reach enough rounds."""
_ONE_BUILD_SHARE = 0.33
"""Where one round's set-up takes more of the time, there is no second."""
_ENOUGH_FINALS, _MOST_ROUNDS, _ROUNDS_PER_LAUNCHER = 6, 24, 3
"""With fewer rounds, Student's interval is very wide, however long each is."""
_LOOKS = (3, 6, 12)
"""The rounds of the finals after which a search may stop early."""
_LEAST_SECONDS, _WARM_UP_S, _OVERRUN = 0.05, 0.04, 1.3
TURN_COST = 1.05 + slicing.LEAD_IN_SHARE
"""Seconds on the clock for each timed one."""


@dataclass(frozen=True)
class SearchGoal:
    margin: float = 0.0
    """A backend's cheapest setting stands for it if it measures within this of its fastest."""
    speedups: bool = True
    """Whether each finalist's reference goes to the finals too."""
    stops_early: bool = False
    """Whether to stop once the ranking is settled."""


def has_choice(cases: list[Case]) -> bool:
    """Whether some backend has several settings. If none has, there is nothing to survey."""
    return any(len(own) > 1 for own in selection.by_backend([case for case in cases if not case.ceiling]))


def _by_env(cases: list[Case]) -> list[list[Case]]:
    return list(grouped(cases, lambda case: case.env).values())


def round_setup_s(run: Run, cases: list[Case], rounds_per_launcher: int = 1) -> float:
    """All of a round's time that is not turns."""
    return estimates.launchers_s(run) / rounds_per_launcher + sum(
        estimates.group_setup_s(run, own) for own in _by_env(cases)
    )


def _least_turns_s(run: Run, case: Case) -> float:
    return max(_LEAST_SECONDS, slicing.FEWEST_CALLS * estimates.call_s(run, case))


def least_round_s(run: Run, cases: list[Case]) -> float:
    return round_setup_s(run, cases) + sum(_least_turns_s(run, case) for case in cases)


def usual_s(run: Run) -> float:
    """The time that the cases get where no budget is given."""
    cases = run.live(run.plan.cases)
    turns_s = sum(max(CASE_S, 5 * _least_turns_s(run, case)) for case in cases)
    return checks.estimate_s(run) + 3 * round_setup_s(run, cases) + turns_s


def within(run: Run, cases: list[Case], available_s: float) -> list[Case]:
    """The cases that one brief round can take in that time, cheapest first.

    Each backend's cheapest case comes before any other, and each env keeps two cases whatever the time, so that
    there is an answer.
    """

    def cost_s(case: Case) -> float:
        return estimates.setup_s(run, case, warm=True) + 3 * estimates.call_s(run, case)

    by_cost = sorted(cases, key=cost_s)
    firsts = {own[0].case_id for own in selection.by_backend(by_cost) if not own[0].ceiling}
    ordered = sorted(by_cost, key=lambda case: case.case_id not in firsts)
    needed = {case.case_id for own in _by_env(ordered) for case in own[:2]}
    ordered.sort(key=lambda case: case.case_id not in needed)
    fitting, too_many = len(needed), len(ordered) + 1
    while too_many - fitting > 1:
        middle = (fitting + too_many) // 2
        if least_round_s(run, ordered[:middle]) <= available_s:
            fitting = middle
        else:
            too_many = middle
    return ordered[:fitting]


def narrow(harness: Harness, available_s: float) -> None:
    """Skip the cases that are too slow to build or to step for the time, and note what budget they would need."""
    run = harness.run
    unmeasured = [case for case in run.live(run.plan.cases) if not run.record(case).trials]
    kept = {case.case_id for case in within(run, unmeasured, _LEAST_WORK_SHARE * available_s)}
    if left_out := [case for case in unmeasured if case.case_id not in kept]:
        spent_s = max(0.0, (run.plan.budget_s or 0) - available_s)
        run.full_budget_s = math.ceil((spent_s + 1.2 * least_round_s(run, unmeasured) / _LEAST_WORK_SHARE) / 10) * 10
        reason = f"there was no time to try it. --budget {run.full_budget_s:g} would cover every case."
        harness.rule_out(left_out, Status.SKIPPED, reason)


def check(harness: Harness, available_s: float) -> None:
    """Check the backends in processes of their own, if that is affordable. Their timed trials always are."""
    if checks.estimate_s(harness.run) <= _CHECKS_SHARE * available_s:
        checks.check_all(harness)


def round_count(setup_s: float, available_s: float, fewest: int) -> int:
    """More rounds show better how processes and minutes differ, but each has to build its cases again."""
    affordable = min(fewest, int(_MOST_SETUP_SHARE * available_s / setup_s))
    return max(1, affordable, min(_MOST_ROUNDS, int(_SETUP_SHARE * available_s / setup_s)))


class TimeAllocator:
    """Shares the time until `ends_s` among planned rounds. It starts from the clock each time that it is asked."""

    def __init__(self, run: Run, rounds: list[list[Case]], ends_s: float) -> None:
        self._run, self._ends_s = run, ends_s
        self._waiting = [list(cases) for cases in rounds]

    def seconds(self, index: int, built: list[Case]) -> float:
        """Timed seconds for each of the cases just built for round `index`."""
        run, taken = self._run, {case.case_id for case in built}
        self._waiting[index] = [case for case in self._waiting[index] if case.case_id not in taken]
        this_round, *later = [run.live(cases) for cases in self._waiting[index:]]
        setup_s = sum(estimates.group_setup_s(run, own) for own in _by_env(this_round))
        setup_s += sum(round_setup_s(run, cases, _ROUNDS_PER_LAUNCHER) for cases in later)
        sharing = [*built, *this_round, *(case for cases in later for case in cases)]
        spare_s = self._ends_s - time.monotonic() - setup_s
        each_s = slicing.share_out(spare_s, [_least_turns_s(run, case) for case in sharing])
        return max(_LEAST_SECONDS, each_s / TURN_COST)


class Search:
    """The rounds of one budget, which ends at `ends_s` on the monotonic clock. Both phases are read lazily."""

    def __init__(self, run: Run, goal: SearchGoal, ends_s: float) -> None:
        self._run, self._goal, self._ends_s = run, goal, ends_s

    def _left_s(self) -> float:
        return self._ends_s - time.monotonic()

    def _next_round(self) -> int:
        return 1 + max((trial.round for record in self._run.records.values() for trial in record.trials), default=-1)

    def _stage(self, cases: list[Case], seconds: float, *, screening: bool) -> Stage:
        """It is cut short if it takes far longer than planned, as on a machine that has become busy."""
        planned_s = sum(max(seconds * TURN_COST, _least_turns_s(self._run, case)) for case in cases)
        return Stage(cases, seconds, screening, min(self._ends_s, time.monotonic() + _OVERRUN * planned_s + 0.5))

    def _with_references(self, chosen: list[Case], among: list[Case]) -> list[Case]:
        run, wanted = self._run, list(chosen)
        if self._goal.speedups:
            references = run.references(run.live(run.plan.cases))
            wanted += [references[case.peers] for case in chosen if case.peers in references]
            wanted += [run.api_reference(case) for case in chosen if run.interfaces[case.backend].api]
        return [case for case in run.live(among) if case in wanted]

    def finalists(self, cases: list[Case]) -> list[Case]:
        """Those of a resumed run stay as they were chosen."""
        run, found = self._run, []
        for own in _by_env(run.live(cases)):
            chosen = [case for case in own if any(not trial.screening for trial in run.record(case).trials)]
            if not has_choice(own):
                found += own
            else:
                found += chosen or self._with_references(selection.finalists(run, own, self._goal.margin), own)
        return found

    def _run_off(self, built: list[Case], total_s: float, survey_seconds: float) -> Iterator[Stage]:
        if close := self._with_references(selection.contenders(self._run, built), built):
            seconds = min(total_s / len(close), _MOST_RUN_OFF * survey_seconds)
            if sum(_least_turns_s(self._run, case) for case in close) <= 2 * total_s:
                yield self._stage(close, seconds, screening=True)

    def _survey_stages(self, allocator: TimeAllocator, index: int, is_last: bool, built: list[Case]) -> Iterator[Stage]:
        seconds = allocator.seconds(index, built)
        yield self._stage(built, seconds * (1 - _RUN_OFF_SHARE) if is_last else seconds, screening=True)
        if is_last:
            yield from self._run_off(built, _RUN_OFF_SHARE * seconds * len(built), seconds)

    def _all_stages(self, allocator: TimeAllocator, built: list[Case]) -> Iterator[Stage]:
        """For envs that are too slow to build twice: the finals take place in the survey's processes."""
        seconds = allocator.seconds(0, built)
        planned_s = sum(max(seconds * TURN_COST, _least_turns_s(self._run, case)) for case in built)
        ends_s, survey_seconds = time.monotonic() + planned_s, _SURVEY_SHARE * seconds
        yield self._stage(built, (1 - _RUN_OFF_SHARE) * survey_seconds, screening=True)
        yield from self._run_off(built, _RUN_OFF_SHARE * survey_seconds * len(built), survey_seconds)
        chosen = self._with_references(selection.finalists(self._run, built, self._goal.margin), built)
        least_s, spare_s = [_least_turns_s(self._run, case) for case in chosen], ends_s - time.monotonic()
        if chosen and sum(least_s) <= spare_s:
            yield self._stage(chosen, slicing.share_out(spare_s, least_s) / TURN_COST, screening=False)

    def survey(self, reserved_s: float = 0) -> Iterator[Round]:
        """`reserved_s` is needed for other work between the survey and the finals."""
        run = self._run
        open_envs = [own for own in _by_env(run.live(run.plan.cases)) if has_choice(own)]
        cases = [case for own in open_envs if not all(run.record(c).trials for c in own) for case in own]
        if not cases:
            return
        available_s = (self._left_s() - reserved_s) * len(cases) / len(run.live(run.plan.cases))
        start_s, first = time.monotonic(), self._next_round()
        built_by_s = start_s + 0.8 * available_s
        if least_round_s(run, cases) > _ONE_BUILD_SHARE * available_s:
            stages = partial(self._all_stages, TimeAllocator(run, [cases], start_s + available_s))
            yield Round(first, cases, "Survey and finals", stages, _WARM_UP_S, built_by_s=built_by_s)
            return
        survey_s = _SURVEY_SHARE * available_s
        count = round_count(round_setup_s(run, cases), survey_s / 2, fewest=1)
        allocator = TimeAllocator(run, [cases] * count, start_s + survey_s)
        for index in range(count):
            stages = partial(self._survey_stages, allocator, index, index == count - 1)
            label = "Survey" if count == 1 else f"Survey, round {index + 1} of {count}"
            yield Round(first + index, cases, label, stages, _WARM_UP_S, built_by_s=math.inf if index else built_by_s)

    def _final_stages(self, allocator: TimeAllocator, index: int, built: list[Case]) -> Iterable[Stage]:
        return [self._stage(built, allocator.seconds(index, built), screening=False)]

    def finals(self, reserved_s: float = 0) -> Iterator[Round]:
        """`reserved_s` is needed for other work afterwards."""
        run = self._run
        self._ends_s -= reserved_s
        cases, first = self.finalists(run.plan.cases), self._next_round()
        if not cases:
            return
        least_s = round_setup_s(run, cases, _ROUNDS_PER_LAUNCHER) + sum(_least_turns_s(run, case) for case in cases)
        count = round_count(least_s, self._left_s(), _ENOUGH_FINALS)
        allocator = TimeAllocator(run, [cases] * count, self._ends_s)
        for index in range(count):
            live = run.live(cases)
            has_figures = all(run.record(case).trials for case in live)
            is_settled = self._goal.stops_early and index in _LOOKS and selection.is_settled(run, live)
            if not live or is_settled or (has_figures and least_s > self._left_s()):
                return
            stages = partial(self._final_stages, allocator, index)
            label, keeps = f"Finals, round {index + 1} of {count}", (index + 1) % _ROUNDS_PER_LAUNCHER > 0
            yield Round(first + index, live, label, stages, _WARM_UP_S, keeps_launchers=keeps)
