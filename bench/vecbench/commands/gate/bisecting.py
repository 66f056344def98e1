"""Finds the first bad commit. Each one that is tried serves as the base, so the user's checkout stays as it is."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from vecbench.commands.gate import measuring, pairing
from vecbench.commands.gate.checkout import Repository
from vecbench.commands.gate.evidence import Evidence
from vecbench.commands.gate.records import GateRun, Pairing
from vecbench.commands.gate.sides import Base, Sides
from vecbench.errors import InputError
from vecbench.measure.harness import OutOfTimeError
from vecbench.measure.progress import Progress
from vecbench.model import Case, CaseRecord, counted
from vecbench.stats.verdicts import BAD, GOOD, Bisection, Commit

_MOST_PAIRS = 9
"""For a commit whose loss is so near the threshold, either answer would do."""


def search(repository: Repository, base: str, found: Bisection, judge: Callable[[str], str]) -> None:
    """`judge` says `GOOD` or `BAD` of a commit, or why it can't. `found` is kept up to date, in case that raises."""
    head = repository.commit("HEAD")
    newest_suspect, good = head, [base]
    while True:
        suspects = repository.between(good, newest_suspect)
        found.suspects = [Commit(*own) for own in suspects.items()]
        untried = [own for own in repository.halving(good, newest_suspect) if own not in found.tried]
        if not untried:
            break
        commit = untried[0]
        found.tried[commit] = outcome = judge(commit)
        if outcome == GOOD:
            good.append(commit)
        elif outcome == BAD:
            newest_suspect, found.may_be_uncommitted = commit, False
    # A branch that left before the base lacks whatever the base has gained since.
    for parent in repository.parents(list(suspects)[-1]) if suspects else [head]:
        if parent not in good:
            found.tried[parent] = judge(parent)
        if found.tried.get(parent) == BAD:
            found.suspects, found.may_be_uncommitted = [], False
            found.unfinished = (
                f"it is bad at {parent[:12]} already, which the base contains, so the base has improved since. "
                "Merge it, or rebase on it."
            )
            return


def _parting_tolerance(evidence: Evidence, tolerance: float) -> float:
    """The working tree loses more than this against a good commit, and less against a bad one.

    A commit is bad once it has lost the tolerance against the base. That is held between a quarter and a half of the
    whole loss, which keeps it clear of both kinds.
    """
    loss = -math.log(evidence.estimate[0].value)
    return 1 - math.exp(min(max(-math.log(1 - tolerance), loss / 4), loss / 2) - loss)


def _run_of_one_case(run: GateRun, case: Case, own: Pairing) -> GateRun:
    plan = replace(run.plan, workloads={case.env: run.plan.workloads[case.env]}, cases=[case])
    gating = replace(run.gating, pairings={}, dropped=[], bisection=None)
    one = deepcopy(replace(run, plan=plan, records={case.case_id: CaseRecord()}, facts={}, gating=gating))
    one.gating.pairings = pairing.add_twins(one, {case.case_id: (own.tolerance, own.leak_tolerance)})
    return one


def bisect(run: GateRun, base: Base, progress: Progress, deadline_s: float, most_s: float) -> None:
    """For the case that lost most, or else for one that leaks. `most_s` is the longest that a pair may take."""
    all_evidence = [(case, own, Evidence(run, case, twin, own)) for case, twin, own in run.live_pairs()]
    failing = [each for each in all_evidence if each[2].is_slower or each[2].leaks]
    if not (failing and run.gating.base_commit):
        return
    case, own, evidence = min(failing, key=lambda each: (not each[2].is_slower, each[2].estimate[0].value))
    is_slower = evidence.is_slower
    if is_slower:
        own = replace(own, tolerance=_parting_tolerance(evidence, own.tolerance))
    run.gating.bisection = found = Bisection(case.case_id)

    def judge(commit: str) -> str:
        progress.note(f"Bisecting: {commit[:12]}, with {counted(len(found.suspects), 'suspect')} left")
        one = _run_of_one_case(run, case, own)
        sides, ((_, twin, pair),) = Sides(replace(base, ref=commit), one), one.pairs()
        try:
            with sides.prepared(deadline_s), measuring.paired(one, sides, progress, deadline_s) as harness:
                measuring.measure_pairs(harness, one, most_s, most_pairs=_MOST_PAIRS if is_slower else 2)
        except InputError as error:  # Such as a build that fails.
            if time.monotonic() > deadline_s:
                raise OutOfTimeError from None
            return str(error).splitlines()[0]
        if failure := one.record(twin).failure or one.record(case).failure:
            return failure.reason.replace(twin.env, case.env)
        against = Evidence(one, case, twin, pair)
        return GOOD if (against.estimate[0].value < 1 - own.tolerance if is_slower else against.leaks) else BAD

    try:
        search(Repository.here(), run.gating.base_commit, found, judge)
    except OutOfTimeError:
        found.unfinished = "the budget ran out. Raise --budget."
