"""The sentences that open the report on an env: what is fastest, and by how much."""

from vecbench.model import Case, Run, is_busy
from vecbench.report.sections import Section
from vecbench.report.wording import listed, number, setting, times
from vecbench.stats import intervals
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import Ranking, Standing

_SLIGHT = 0.1
_CHEAP_STEP_S = 0.001
"""Sending a step to a process and back costs well under this, so it can't be why a slower env gains nothing."""


def case_text(section: Section, case: Case) -> str:
    """With its start method, if the run tried several."""
    methods = {row.case.start_method for row in section.measured} - {None}
    started = f", started by {case.start_method}" if case.start_method and len(methods) > 1 else ""
    return f"{case.entry}, {setting(case)}{started}"


def speed_text(section: Section, row: Measured) -> str:
    text = f"{number(row.figures.rate.value)} steps/s"
    if section.frame_skip > 1:
        text += f" ({number(row.figures.fps.value)} fps, at {section.frame_skip} frames a step)"
    return text


def speedup_text(row: Measured, *, with_bounds: bool = True) -> str:
    reference, speedup = row.figures.reference, row.figures.speedup
    if reference is None or speedup is None or reference.entry == row.case.entry:
        return ""
    return f", {times(speedup if with_bounds else intervals.Estimate(speedup.value), reference.entry)}"


def _has_intervals(ranking: Ranking) -> bool:
    return all(each.share and each.share.high for each in ranking.standings[1:] if not each.is_behind)


def _headline(section: Section, ranking: Ranking) -> str:
    first = ranking.standings[0].row
    fastest = f"{case_text(section, first.case)}: {speed_text(section, first)}{speedup_text(first)}."
    if len(ranking.standings) == 1:
        return f"Only one backend was measured. At its best, {fastest}"
    if len(ranking.top) == 1:
        return f"Fastest: {fastest}"
    if not _has_intervals(ranking):
        return f"Fastest so far, in too few turns to be sure: {fastest}"
    names = listed([row.case.entry for row in ranking.top])
    if any(each.share and not each.is_behind and each.share.value < 1 - _SLIGHT for each in ranking.standings):
        return f"Tie between {names}, but only because the figures are too noisy. Ahead so far is {fastest}"
    return f"Tie between {names}. Slightly ahead is {fastest}"


def _gap(standing: Standing) -> str:
    assert standing.share is not None
    gap = f"{standing.row.case.entry} by {max(0.0, 1 - standing.share.value):.0%}"
    return gap if standing.is_behind else f"{gap} (not shown to be slower)"


def _others(ranking: Ranking) -> str:
    gaps = [_gap(standing) for standing in ranking.standings[1:] if standing.share]
    return f"Behind it, each at its best setting: {listed(gaps)}." if gaps else ""


def _why_processes_lose(run: Run, ranking: Ranking) -> str:
    """Said only where the figures show it, and a cheap step explains it rather than a busy machine."""
    for standing in ranking.standings:
        case, figures = standing.row.case, standing.row.figures
        step_s, reference = run.facts[case.env].step_s, figures.reference
        if not (case.start_method and case.workers > 1 and reference and reference.workers == 1 and figures.speedup):
            continue
        if any(is_busy(trial.other_cpus, run.machine) for trial in run.record(case).trials):
            continue
        if not reference.native and intervals.is_slower(figures.speedup) and step_s < _CHEAP_STEP_S:
            return (
                f"{case.entry} is slower than {reference.entry} here ({figures.speedup.value:.2f}x): a step takes "
                f"{step_s * 1000:.2g} ms, too little to pay for sending it to another process."
            )
    return ""


def answer(run: Run, section: Section) -> list[str]:
    """The headline comes first."""
    ranking = section.ranking
    if ranking is None:
        return ["Only cases that are not ranked were measured." if section.measured else "Nothing was measured."]
    return list(filter(None, [_headline(section, ranking), _others(ranking), _why_processes_lose(run, ranking)]))
