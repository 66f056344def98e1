"""Compares two stored runs, whose trials never took turns."""

import math
import statistics
from collections.abc import Sequence

from vecbench.model import Run, Status
from vecbench.plan.tolerances import Tolerances
from vecbench.stats import comparison, level, sequential
from vecbench.stats.figures import Row
from vecbench.stats.intervals import Error, Estimate, Sample
from vecbench.stats.rows import own_rows
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Comparison, Finding, version_changes

DRIFT = 0.08
"""Allowed for what the machine does between two runs, where their yardsticks don't tell."""
LEAST_DRIFT = 0.02
"""Allowed where they do, since no yardstick slows down exactly as an env does."""


def ratio(before: Sequence[Sample], after: Sequence[Sample], errors: Sequence[Error | None], drift: float) -> Estimate:
    """Of the geometric means, with Welch's 99% interval widened by the drift. It needs both sides' `errors`."""
    value = _mean(after) / _mean(before)
    first, second = errors
    if first is None or second is None:
        return Estimate(value)
    factor = math.exp(math.hypot((first + second).reach(0.99), drift))
    return Estimate(value, value / factor, value * factor)


def _mean(samples: Sequence[Sample]) -> float:
    return statistics.geometric_mean(sample.value for sample in samples)


def _yardstick_s(run: Run, env: str) -> float | None:
    """During the trials that set the level of the env's rates."""
    trials = [trial for case in run.plan.cases if case.env == env for trial in run.record(case).trials]
    times_s = [trial.yardstick_s for trial in comparison.counted_trials(trials) if trial.yardstick_s]
    return statistics.fmean(times_s) if times_s else None


def drift(before: Run, after: Run, env: str) -> float:
    """How much of a change may be the machine's own, on the log scale."""
    was_s, now_s = _yardstick_s(before, env), _yardstick_s(after, env)
    if not (was_s and now_s) or before.machine.versions.get("python") != after.machine.versions.get("python"):
        return DRIFT
    return LEAST_DRIFT + abs(math.log(now_s / was_s))


def label(run: Run) -> str:
    return f"{run.machine.commit or 'the run'} of {run.started[:16].replace('T', ' ')}"


def machine_changes(before: Run, after: Run) -> list[str]:
    def traits(run: Run) -> dict[str, str]:
        machine = run.machine
        return {"CPU": machine.cpu, "CPU budget": f"{machine.budget.cpus:g}", "tracer": machine.tracer or "none"}

    return version_changes(traits(before), traits(after))


def _workload_changes(before: Run, after: Run, old: Row, new: Row) -> list[str]:
    def traits(run: Run, row: Row) -> dict[str, str]:
        workload = run.plan.workloads[row.case.env]
        return {
            "env options": workload.env.options or "none",
            "backend options": str(row.case.backend_options or "none"),
            "threads": str(workload.threads),
            "frame skip": str(run.facts[row.case.env].frame_skip),
            "interleaving": "on" if run.plan.interleave else "off",
        }

    return version_changes(traits(before, old), traits(after, new))


def _samples(run: Run, row: Row, speedups: bool) -> tuple[list[Sample], Error | None]:
    trials = run.record(row.case).trials
    if speedups and row.figures and row.figures.reference:
        samples = comparison.ratio_samples(trials, run.record(row.figures.reference).trials)
        return samples, comparison.ratio_error(samples)
    common = level.of([run.record(case).trials for case in run.live(run.plan.cases) if case.env == row.case.env])
    return comparison.rate_samples(trials, common), comparison.rate_error(trials, common)


def _finding(before: Run, after: Run, old: Row | None, new: Row, tolerance: float, speedups: bool) -> Finding:
    def unpaired(verdict: Verdict, reason: str) -> Finding:
        return Finding(new.case, verdict, tolerance, reason=reason)

    if new.status.is_fault:
        return unpaired(Verdict.BROKEN, f"the second run fails: {new.reason}")
    if new.figures is None:
        had_it = old is not None and old.status is Status.OK
        return unpaired(Verdict.LOST if had_it else Verdict.SKIPPED, f"the second run skipped it: {new.reason}")
    if old is None:
        return unpaired(Verdict.NEW, "the first run doesn't have it.")
    if old.figures is None:
        return unpaired(Verdict.NO_BASELINE, f"the first run has no figures for it: {old.reason}")
    if speedups:
        references = {figures.reference.place for figures in (old.figures, new.figures) if figures.reference}
        if len(references) != 1 or not (old.figures.reference and new.figures.reference):
            return unpaired(Verdict.NO_BASELINE, "the two runs give its speed-up over different references.")
        if new.case.place in references:
            return unpaired(Verdict.SKIPPED, "it is the reference, whose speed-up is always 1.")
    (theirs, their_error), (ours, our_error) = _samples(before, old, speedups), _samples(after, new, speedups)
    if not (theirs and ours):
        return unpaired(Verdict.NO_BASELINE, "it shares no round with its reference.")
    change = ratio(theirs, ours, (their_error, our_error), drift(before, after, new.case.env))
    verdict, reason = sequential.verdict(change, tolerance), ""
    workload = _workload_changes(before, after, old, new)
    warnings = [f"the workload differs: {', '.join(workload)}"] if workload else []
    if not speedups and (workload or machine_changes(before, after)):
        verdict = Verdict.INCONCLUSIVE
        reason = f"rates from another {'workload' if workload else 'machine'} prove nothing. Try --speedups."
    elif change.low is None:
        reason = "a single round gives no interval. Measure several."
    elif verdict is Verdict.INCONCLUSIVE:
        reason = "the interval spans the tolerance. Longer runs narrow it, and `vecbench gate` far more."
    was, now = _mean(theirs), _mean(ours)
    return Finding(new.case, verdict, tolerance, change, min(len(theirs), len(ours)), was, now, reason, warnings)


def compare(
    before: Run, after: Run, tolerances: Tolerances, *, speedups: bool, allow_missing: bool, strict: bool
) -> Comparison:
    old, new, by_case = own_rows(before), own_rows(after), tolerances.by_case(after)
    findings = [
        _finding(before, after, old.get(place), row, by_case[row.case.case_id], speedups) for place, row in new.items()
    ]
    shares_a_case = bool(old.keys() & new.keys())
    # Runs with nothing in common are the wrong runs, rather than a candidate that lost everything.
    gone = Verdict.LOST if shares_a_case else Verdict.SKIPPED
    findings += [
        Finding(row.case, gone, reason="the second run doesn't have it.")
        for place, row in old.items()
        if place not in new and row.figures
    ]
    warnings = [] if shares_a_case else ["The runs share no case: their envs, backends or sizes differ."]
    if before == after:
        warnings.append("Both are the same run.")
    elif before.started > after.started:
        warnings.append("The first run is the newer one. It is taken as the baseline: swap them if that is wrong.")
    if machine := machine_changes(before, after):
        warnings.append(f"The machine differs: {', '.join(machine)}.")
    if versions := version_changes(before.machine.versions, after.machine.versions):
        warnings.append(f"Versions differ: {', '.join(versions)}.")
    if speedups:
        warnings.append("Speed-ups don't show a loss that the reference shares.")
    warnings += [f"The run {label(run)} is unfinished." for run in (before, after) if not run.finished]
    metric = "speedup" if speedups else "steps_per_s"
    return Comparison(
        label(before), label(after), findings, warnings, allow_missing, strict, paired=False, metric=metric
    )
