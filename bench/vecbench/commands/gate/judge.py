"""The outcome of a stored run of the gate."""

import math

from vecbench.commands.gate.pairing import pairs
from vecbench.model.cases import Case
from vecbench.model.run import Pairing, Run, Verdict
from vecbench.model.text import counted
from vecbench.plan import estimates
from vecbench.stats import comparison, sequential
from vecbench.stats.rows import make_rows
from vecbench.stats.verdicts import Comparison, Finding, version_changes


def ratios(run: Run, case: Case, twin: Case) -> list[float]:
    """The candidate's rate over the base's, for each pair of trials in order."""
    base = {trial.round: trial for trial in run.record(twin).trials}
    return [t.steps_per_s / base[t.round].steps_per_s for t in run.record(case).trials if t.round in base]


def _needed_budget_s(run: Run, pairs: int, wanted: int) -> int:
    """For `wanted` pairs of every case, where the run's budget gave `pairs`."""
    if pairs:
        round_s = run.elapsed_s / pairs
    else:
        cases = run.live(run.plan.cases)
        trials_s = sum(estimates.trial_s(run, case, run.plan.workloads[case.env].seconds) for case in cases)
        round_s = 2 * estimates.launchers_s(run) + trials_s
    return math.ceil(((run.plan.budget_s or 0) + 1.3 * (wanted - pairs) * round_s) / 10) * 10


def _finding(run: Run, case: Case, twin: Case, pairing: Pairing, warnings: list[str]) -> Finding:
    ours, theirs, tolerance = run.record(case), run.record(twin), pairing.tolerance
    if pairing.settled:
        return Finding(case, pairing.settled, tolerance, reason=pairing.reason)
    if ours.failure:
        return Finding(case, Verdict.BROKEN, tolerance, reason=f"the candidate fails: {ours.failure.reason}")
    if theirs.failure:
        return Finding(case, Verdict.NO_BASELINE, tolerance, reason=f"the base fails: {theirs.failure.reason}")
    ended = "the budget ran out" if run.finished else "the gate was stopped"
    found, fewest = ratios(run, case, twin), min(sequential.looks(run.format))
    remedy = " Raise --budget." if run.finished else ""
    if len(found) < fewest and run.finished and run.plan.budget_s:
        remedy = (
            f" That could never show a regression. About --budget {_needed_budget_s(run, len(found), fewest)} would."
        )
    if not found:
        return Finding(case, Verdict.INCONCLUSIVE, tolerance, reason=f"{ended} before it was measured.{remedy}")
    ratio, used = sequential.look(found, tolerance, run.format)
    verdict, reason = sequential.verdict(ratio, tolerance), ""
    if not sequential.is_over(found, tolerance, run.format):
        needed = min(size for size in sequential.looks(run.format) if size > len(found))
        reason = f"{ended} after {counted(len(found), 'pair')}, and the next verdict needs {needed}.{remedy}"
    elif verdict is Verdict.INCONCLUSIVE:
        reason = f"after {used} pairs the interval still spans the tolerance. Longer trials (--seconds) narrow it."
    rates = [comparison.rate(record.trials).value for record in (theirs, ours)]
    return Finding(case, verdict, tolerance, ratio, used, rates[0], rates[1], reason, warnings)


def judge(run: Run) -> Comparison:
    gating = run.gating
    assert gating is not None
    warnings = {row.case.case_id: row.warnings for row in make_rows(run)}
    findings = [_finding(run, case, twin, pairing, warnings[case.case_id]) for case, twin, pairing in pairs(run)]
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
    )
