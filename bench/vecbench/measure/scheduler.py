"""The one scheduler: it runs rounds of cases for as long as a stopping rule gives it more."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from vecbench.host.systems import host
from vecbench.measure import remote, slicing
from vecbench.measure.group import Group, Round
from vecbench.measure.harness import Harness
from vecbench.measure.starts import TIMED
from vecbench.model import Case, Run, grouped
from vecbench.plan import estimates

_MOST_IN_GROUP = 64
_MEMORY_SHARE = 0.4  # The estimates are rough, and the launchers need room too.
_SPARE_DESCRIPTORS = 48


def planned_rounds(run: Run) -> Iterator[Round]:
    """The plain stopping rule: each env's number of rounds, without the trials that the run has already."""
    workloads = run.plan.workloads
    done = {(case_id, trial.round) for case_id, record in run.records.items() for trial in record.trials}
    total = max(workload.rounds for workload in workloads.values())
    for number in range(total):
        due = [
            case
            for case in run.live(run.plan.cases)
            if number < workloads[case.env].rounds and (case.case_id, number) not in done
        ]
        if due:
            yield Round(number, due, f"Round {number + 1} of {total}")


def run_rounds(harness: Harness, rule: Iterable[Round], checkpoint: Callable[[bool], None]) -> None:
    """`rule` is read lazily, so it may look at the run so far to choose the next round or to stop.

    `checkpoint` is called after each group, with True at the end of a round.
    """
    run = harness.run
    for round_ in rule:
        for env, cases in grouped(round_.cases, lambda case: case.env).items():
            # The rules of a budget choose their own references.
            compared = cases if round_.stages else [case for case in run.plan.cases if case.env == env]
            for group in groups_of(run, run.live(cases), run.live(compared)):
                if live := run.live(group):
                    harness.progress.begin(f"{round_.label}: {env}", estimates.trials_s(run, live))
                    TIMED.prepare(harness, live)
                    Group(harness, round_, interleave=run.plan.interleave and _fits(run, live)).measure(live)
                    checkpoint(False)
            harness.launchers.drop_envs()
        # Forks share their launcher's memory layout and hash seed, so rounds get new ones where they can afford it.
        if not round_.keeps_launchers:
            harness.launchers.close()
        checkpoint(True)


def groups_of(run: Run, cases: list[Case], compared: list[Case]) -> list[list[Case]]:
    """Groups that fit in memory. The reference of each size in `compared` joins every group with that size."""
    return slicing.groups(cases, run.references(compared), partial(_fits, run))


def _most_trials() -> int:
    used, limit = host.open_files()
    free = limit - used - _SPARE_DESCRIPTORS
    return max(2, min(_MOST_IN_GROUP, free // remote.DESCRIPTORS))


def _fits(run: Run, cases: list[Case]) -> bool:
    needed_mb = sum(estimates.memory_mb(run, case, warm=True) for case in cases)
    return len(cases) <= _most_trials() and needed_mb <= _MEMORY_SHARE * run.machine.budget.memory_mb
