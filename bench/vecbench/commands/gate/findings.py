"""The verdicts of a stored run of the gate."""

import math
from dataclasses import replace
from pathlib import Path

from vecbench.commands.gate.evidence import Evidence
from vecbench.commands.gate.records import GateRun, Pairing
from vecbench.model import NOT_REPEATABLE, Case, Failure, counted
from vecbench.plan import estimates
from vecbench.report.changes import publish_comparison
from vecbench.report.document import Document
from vecbench.stats import comparison, sequential
from vecbench.stats.rows import make_rows
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Comparison, Finding, Vitals, version_changes
from vecbench.storage import store
from vecbench.storage.summary import write_csv

_NO_EPISODE = (
    "a pair ran out of time before each env had ended an episode, so its late steps and its reset went unseen. If "
    "episodes never end, end them as you do in training, as with --wrapper 'gymnasium.wrappers:TimeLimit(1000)'. If "
    "they are only long, raise --budget."
)
_UNPROVEN_LEAK = "its growth of memory is over the tolerance, but may be noise. Raise --seconds to find out"


def _needed_budget_s(run: GateRun, pairs: int, wanted: int) -> int:
    """For `wanted` pairs of every case, where the run's budget gave `pairs`."""
    if pairs:
        round_s = run.elapsed_s / pairs
    else:
        round_s = 2 * estimates.launchers_s(run) + estimates.trials_s(run, run.live(run.plan.cases))
    return math.ceil(((run.plan.budget_s or 0) + 1.3 * (wanted - pairs) * round_s) / 10) * 10


def _why_unfinished(run: GateRun, evidence: Evidence) -> str:
    ended = "the budget ran out" if run.finished else "the gate was stopped"
    pairs, remedy = len(evidence.lives), " Raise --budget." if run.finished else ""
    if pairs < evidence.looks[0] and run.finished and run.plan.budget_s:
        needed_s = _needed_budget_s(run, pairs, evidence.looks[0])
        remedy = f" That could never show a regression. About --budget {needed_s} would."
    if not pairs:
        return f"{ended} before it was measured.{remedy}"
    needed = min(size for size in evidence.looks if size > pairs)
    return f"{ended} after {counted(pairs, 'pair')}, and the next verdict needs {needed}.{remedy}"


def _verdict(run: GateRun, evidence: Evidence, pairing: Pairing, vitals: Vitals | None) -> tuple[Verdict, str]:
    """With its reason."""
    ratio, used = evidence.estimate
    by_rate = sequential.verdict(ratio, pairing.tolerance)
    if evidence.leaks and vitals and vitals.growth:
        theirs, ours = vitals.growth
        return Verdict.REGRESSION if by_rate is Verdict.REGRESSION else Verdict.LEAK, (
            f"its memory grows by {ours:,.0f} MB for each million steps, and the base's by {theirs:,.0f}. "
            f"--leak-tolerance allows {pairing.leak_tolerance:g} more. Raise that for a cache that fills up later."
        )
    if not evidence.is_over:
        return by_rate, _why_unfinished(run, evidence)
    if by_rate is not Verdict.REGRESSION and not evidence.covers_episodes:
        return Verdict.INCONCLUSIVE, _NO_EPISODE
    if by_rate is Verdict.INCONCLUSIVE:
        return (
            by_rate,
            f"after {used} pairs the interval still spans the tolerance. Longer trials (--seconds) narrow it.",
        )
    return by_rate, ""


def _other_work(run: GateRun, sides: tuple[Case, Case], vitals: Vitals | None) -> list[str]:
    if not (vitals and (found := vitals.difference)):
        return []
    is_random = any(run.record(side).check == NOT_REPEATABLE for side in sides)
    why = "since the env does not repeat itself from a seed" if is_random else "given the same seeds and actions"
    return [f"the sides do different work: their {found.what} differ by step {found.by_step:,}, {why}"]


def _fails(side: str, failure: Failure) -> str:
    log = f" The run's folder has the traceback, in {failure.log}." if failure.log else ""
    return f"the {side} fails{' ' if failure.reason.startswith('in ') else ': '}{failure.reason}{log}"


def _finding(run: GateRun, case: Case, twin: Case, pairing: Pairing, warnings: list[str]) -> Finding:
    ours, theirs, tolerance = run.record(case), run.record(twin), pairing.tolerance
    if pairing.settled:
        return Finding(case, pairing.settled, tolerance, reason=pairing.reason)
    if ours.failure:
        return Finding(case, Verdict.BROKEN, tolerance, reason=_fails("candidate", ours.failure))
    if theirs.failure:
        return Finding(case, Verdict.NO_BASELINE, tolerance, reason=_fails("base", theirs.failure))
    if not (evidence := Evidence(run, case, twin, pairing)).lives:
        return Finding(case, Verdict.INCONCLUSIVE, tolerance, reason=_why_unfinished(run, evidence))
    vitals = evidence.vitals()
    verdict, reason = _verdict(run, evidence, pairing, vitals)
    (ratio, pairs), base_rate = evidence.estimate, comparison.rate(theirs.trials).value
    # Pairs differ in length, so two pooled rates would not show the change that is judged.
    rate = base_rate * ratio.value if vitals else comparison.rate(ours.trials).value
    warnings = warnings + _other_work(run, (case, twin), vitals)
    if evidence.may_leak and not evidence.leaks and evidence.is_over:
        warnings.append(_UNPROVEN_LEAK)
    found = Finding(case, verdict, tolerance, ratio, pairs, base_rate, rate, reason, warnings, vitals)
    if verdict is Verdict.REGRESSION and vitals:
        unseen = "py-spy saw no Python function grow by more than its noise." if run.finished else "it was stopped."
        return replace(
            found, slowdowns=pairing.slowdowns, no_cause="" if pairing.slowdowns else ours.profile_error or unseen
        )
    return found


def judge(run: GateRun) -> Comparison:
    gating = run.gating
    warnings = {row.case.case_id: row.warnings for row in make_rows(run)}
    findings = [_finding(run, case, twin, pairing, warnings[case.case_id]) for case, twin, pairing in run.pairs()]
    reason = "the base's suite file has it, and the candidate's doesn't."
    findings += [Finding(case, Verdict.LOST, reason=reason) for case in gating.dropped]
    changes = version_changes(gating.base_versions, run.machine.versions)
    return Comparison(
        base=gating.base,
        candidate="the working tree" if gating.base_commit else "this environment",
        findings=findings,
        warnings=run.warnings + ([f"Versions differ: {', '.join(changes)}."] if changes else []),
        allow_missing=gating.allow_missing,
        strict=gating.strict,
        paired=True,
        bisection=gating.bisection,
    )


def publish(folder: Path) -> Document:
    run = store.read_as(GateRun, folder)
    write_csv(folder, run, make_rows(run))
    return publish_comparison(folder, judge(run))
