"""The one scheduler: it runs rounds of cases for as long as a stopping rule gives it more."""

import resource
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import psutil

from vecbench.measure import estimates, remote, slicing
from vecbench.measure.group import Assignment, Group
from vecbench.measure.lab import Lab
from vecbench.model.records import Run
from vecbench.plan.cases import Case, grouped

_MOST_IN_GROUP = 64
_MEMORY_SHARE = 0.6  # The estimates are rough, and the launchers need room too.
_SPARE_DESCRIPTORS = 48


@dataclass(frozen=True)
class Round:
    number: int
    cases: list[Case]
    label: str
    seconds: float | None = None
    """Timed seconds a trial, if not the env's own setting."""
    screening: bool = False
    groups: list[list[Case]] | None = None
    """The cases that take turns with each other, if not all those of an env."""
    slice_s: float | None = None

    def seconds_for(self, run: Run, case: Case) -> float:
        return self.seconds or run.plan.workloads[case.env].seconds

    def estimate_s(self, run: Run, cases: Iterable[Case]) -> float:
        return sum(estimates.trial_s(run, case, self.seconds_for(run, case)) for case in cases)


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


def run_rounds(lab: Lab, rule: Iterable[Round], checkpoint: Callable[[bool], None], kind: type[Group] = Group) -> None:
    """`rule` is read lazily, so it may look at the run so far to choose the next round or to stop.

    `checkpoint` is called after each group, with True at the end of a round.
    """
    run = lab.run
    by_env = grouped(run.plan.cases, lambda case: case.env)
    for round_ in rule:
        for env, cases in grouped(round_.cases, lambda case: case.env).items():
            fits = partial(_fits, run, _most_trials())
            taken = [t.group for case in by_env[env] for t in run.record(case).trials if t.round == round_.number]
            if round_.groups is None:
                # A screening rule drops references like any other loser.
                compared = run.live(cases if run.command == "tune" else by_env[env])
                groups = slicing.groups(run.live(cases), {case.peers: case for case in reversed(compared)}, fits)
            else:
                groups = [group for group in round_.groups if group[0].env == env]
            for number, group in enumerate(groups, max(taken, default=-1) + 1):
                if live := run.live(group):
                    lab.progress.begin(f"{round_.label}: {env}", round_.estimate_s(run, live))
                    assignment = Assignment(
                        round=round_.number,
                        group=number,
                        seconds=round_.seconds_for(run, live[0]),
                        interleave=run.plan.interleave and fits(live),
                        screening=round_.screening,
                        slice_s=round_.slice_s,
                    )
                    lab.launchers.prepare(map(lab.runtime_of, live), lab.backend(live[0]).imports)
                    for case, trial in kind(lab, assignment).measure(live):
                        run.record(case).trials.append(trial)
                    checkpoint(False)
            lab.launchers.drop_envs()
        # Forks share their launcher's memory layout and hash seed, so each round gets new ones.
        lab.launchers.close()
        checkpoint(True)


def _most_trials() -> int:
    free = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - psutil.Process().num_fds() - _SPARE_DESCRIPTORS
    return max(2, min(_MOST_IN_GROUP, free // remote.DESCRIPTORS))


def _fits(run: Run, most_trials: int, cases: list[Case]) -> bool:
    needed_mb = sum(estimates.memory_mb(run, case, warm=True) for case in cases)
    return len(cases) <= most_trials and needed_mb <= _MEMORY_SHARE * run.machine.budget.memory_mb
