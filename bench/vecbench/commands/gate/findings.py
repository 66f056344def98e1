"""The verdicts of a stored run of the gate."""

import math
from pathlib import Path

from vecbench.commands.gate.records import GateRun, Pairing
from vecbench.model import Case, counted
from vecbench.plan import estimates
from vecbench.report.changes import publish_comparison
from vecbench.report.document import Document
from vecbench.stats import comparison, sequential
from vecbench.stats.rows import make_rows
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Comparison, Finding, version_changes
from vecbench.storage import store
from vecbench.storage.summary import write_csv


def _needed_budget_s(run: GateRun, pairs: int, wanted: int) -> int:
    """For `wanted` pairs of every case, where the run's budget gave `pairs`."""
    if pairs:
        round_s = run.elapsed_s / pairs
    else:
        round_s = 2 * estimates.launchers_s(run) + estimates.trials_s(run, run.live(run.plan.cases))
    return math.ceil(((run.plan.budget_s or 0) + 1.3 * (wanted - pairs) * round_s) / 10) * 10


def _finding(run: GateRun, case: Case, twin: Case, pairing: Pairing, warnings: list[str]) -> Finding:
    ours, theirs, tolerance = run.record(case), run.record(twin), pairing.tolerance
    if pairing.settled:
        return Finding(case, pairing.settled, tolerance, reason=pairing.reason)
    if ours.failure:
        return Finding(case, Verdict.BROKEN, tolerance, reason=f"the candidate fails: {ours.failure.reason}")
    if theirs.failure:
        return Finding(case, Verdict.NO_BASELINE, tolerance, reason=f"the base fails: {theirs.failure.reason}")
    ended = "the budget ran out" if run.finished else "the gate was stopped"
    found, fewest = run.ratios(case, twin), min(sequential.looks(run.format))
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
    )


def publish(folder: Path) -> Document:
    run = store.read_as(GateRun, folder)
    write_csv(folder, run, make_rows(run))
    return publish_comparison(folder, judge(run))
