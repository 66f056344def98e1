"""Which cases deserve more time, judged by the trials so far."""

from vecbench.model import Case, Run, grouped
from vecbench.stats import comparison, intervals
from vecbench.stats.intervals import Estimate

SETTLED = 0.05
"""A case that is surely within this of the fastest is as good a choice."""


def share(run: Run, case: Case, other: Case) -> Estimate | None:
    """The rate of `case` over that of `other`."""
    return comparison.paired(run.record(case).trials, run.record(other).trials)


def _measured(run: Run, cases: list[Case]) -> list[Case]:
    return [case for case in run.live(cases) if run.record(case).trials and not case.ceiling]


def by_backend(cases: list[Case]) -> list[list[Case]]:
    """The settings among which each backend's best is chosen."""
    return list(grouped(cases, lambda case: (case.env, case.policy_ms, case.entry)).values())


def leader(run: Run, cases: list[Case]) -> Case:
    """The fastest, by the turns that they took together. Their own rates may come from different minutes."""
    best, *others = sorted(cases, key=lambda case: -comparison.rate(run.record(case).trials).value)
    for case in others:
        if (ratio := share(run, case, best)) and ratio.value > 1:
            best = case
    return best


def cheapest_near(run: Run, cases: list[Case], margin: float) -> Case:
    """Of the cases measured within `margin` of the fastest, the one with the fewest workers, then envs.

    A wide interval admits no further case: it is no evidence that a slow one is as good.
    """
    best = leader(run, cases)
    near = [case for case in cases if (ratio := share(run, case, best)) and ratio.value > 1 - margin]
    return min([best, *near], key=lambda case: (case.workers, case.num_envs))


def contenders(run: Run, cases: list[Case]) -> list[Case]:
    """The settings that could still be their backend's best, for each backend that has several such."""
    found = []
    for own in by_backend(_measured(run, cases)):
        best = leader(run, own)
        close = [case for case in own if not ((ratio := share(run, case, best)) and intervals.is_slower(ratio))]
        if len(close) > 1:
            found += close
    return found


def finalists(run: Run, cases: list[Case], margin: float) -> list[Case]:
    """One setting of each backend."""
    return [cheapest_near(run, own, margin) for own in by_backend(_measured(run, cases))]


def is_settled(run: Run, cases: list[Case]) -> bool:
    """Whether every case is either slower than the fastest or surely as good."""
    ranked = [case for case in _measured(run, cases) if run.is_ranked(case)]
    best = leader(run, ranked) if ranked else None
    ratios = [share(run, case, best) for case in ranked if best and case != best]
    return all(ratio and (intervals.is_slower(ratio) or (ratio.low or 0) > 1 - SETTLED) for ratio in ratios)
