"""The sentences that open the report on an env: what is fastest, by how much, and what to use."""

import math

from vecbackends.protocol import Api
from vecbench.model.cases import Case
from vecbench.model.machine import is_busy
from vecbench.model.run import NOT_REPEATABLE, Run
from vecbench.report.sections import Section
from vecbench.report.wording import listed, number, setting, times
from vecbench.stats import intervals, selection
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import Ranking, Standing

_TRAINERS = {Api.SB3: "Stable-Baselines3", Api.GYMNASIUM: "Gymnasium"}
_CHEAP_STEP_S = 0.001
"""Sending a step to a process and back costs well under this, so it can't be why a slower env gains nothing."""


def _named(section: Section, case: Case) -> str:
    """With its start method, if the run tried several."""
    methods = {row.case.start_method for row in section.measured} - {None}
    started = f", started by {case.start_method}" if case.start_method and len(methods) > 1 else ""
    return f"{case.entry}, {setting(case)}{started}"


def _speed(section: Section, row: Measured) -> str:
    text = f"{number(row.figures.rate.value)} steps/s"
    if section.frame_skip > 1:
        text += f" ({number(row.figures.fps.value)} fps, at {section.frame_skip} frames a step)"
    return text


def _speedup(row: Measured) -> str:
    reference, speedup = row.figures.reference, row.figures.speedup
    if reference is None or speedup is None or reference.entry == row.case.entry:
        return ""
    return f", {times(speedup, reference.entry)}"


def _has_intervals(ranking: Ranking) -> bool:
    return all(each.share and each.share.high for each in ranking.standings[1:] if not each.is_behind)


def _headline(section: Section, ranking: Ranking) -> str:
    first = ranking.standings[0].row
    fastest = f"{_named(section, first.case)}: {_speed(section, first)}{_speedup(first)}."
    if len(ranking.standings) == 1:
        return f"Only one backend was measured. At its best, {fastest}"
    if len(ranking.top) == 1:
        return f"Fastest: {fastest}"
    if not _has_intervals(ranking):
        return f"Fastest so far, in too few turns to be sure: {fastest}"
    return f"Tie between {listed([row.case.entry for row in ranking.top])}. Slightly ahead is {fastest}"


def _gap(standing: Standing) -> str:
    assert standing.share is not None
    gap = f"{standing.row.case.entry} by {max(0.0, 1 - standing.share.value):.0%}"
    return gap if standing.is_behind else f"{gap} (not shown to be slower)"


def _others(ranking: Ranking) -> str:
    gaps = [_gap(standing) for standing in ranking.standings[1:] if standing.share]
    return f"Behind it, each at its best setting: {listed(gaps)}." if gaps else ""


def _class_name(run: Run, case: Case) -> str:
    name = run.record(case).measured_class
    return f" ({name.rpartition('.')[2]})" if name else ""


def _for_trainer(run: Run, ranking: Ranking, api: Api) -> str:
    rows = [standing.row for standing in ranking.standings if standing.row.case.backend in run.interfaces]
    usable = [row for row in rows if run.interfaces[row.case.backend].api is api]
    if not usable:
        return f"No backend for {_TRAINERS[api]} was measured."
    case = usable[0].case
    text = f"With {_TRAINERS[api]}, use {case.entry}{_class_name(run, case)}"
    if usable[0] is not ranking.standings[0].row:
        text += f", {setting(case)}"
    if len(usable) == 1:
        text += ", the only one measured for it"
    ahead = [row.case for row in rows[: rows.index(usable[0])] if run.interfaces[row.case.backend].has_sb3_front]
    if api is Api.SB3 and ahead:
        text += f"; {ahead[0].entry} has a class for it too, which the tune command measures"
    return f"{text}."


def _for_python_envs(ranking: Ranking) -> str:
    first = ranking.standings[0].row.case
    python = [standing.row for standing in ranking.standings if not standing.row.case.native]
    if not (first.native and python):
        return ""
    row = python[0]
    return (
        f"{first.entry} can't run your own Python envs or wrappers. For those, use {row.case.entry}, "
        f"{setting(row.case)}{_speedup(row)}."
    )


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
    """The headline first. For `tune`, the recommendation takes the place of the advice for trainers."""
    ranking = section.ranking
    if ranking is None:
        return ["Only cases that are not ranked were measured." if section.measured else "Nothing was measured."]
    lines = [_headline(section, ranking), _others(ranking)]
    if run.command != "tune" and len(ranking.standings) > 1:
        lines += [" ".join(_for_trainer(run, ranking, api) for api in Api), _for_python_envs(ranking)]
    return [line for line in (*lines, _why_processes_lose(run, ranking)) if line]


def _open_rivals(run: Run, ranking: Ranking) -> list[tuple[Case, intervals.Estimate | None]]:
    """Other backends that may yet be clearly faster than the pick, each with the pick's rate over its own."""
    pick = ranking.pick.case
    others = [standing.row.case for standing in ranking.standings if standing.row.case.entry != pick.entry]
    leads = [(case, selection.share(run, pick, case)) for case in others]
    return [(case, lead) for case, lead in leads if not (lead and (lead.low or 0) > 1 - selection.SETTLED)]


def _settling_budget_s(run: Run, leads: list[intervals.Estimate | None]) -> int:
    """Intervals narrow with the square root of the time."""
    growth = 2.0
    for lead in leads:
        if lead is None or lead.reach is None:
            growth = max(growth, 4.0)
        else:
            growth = max(growth, (math.log1p(lead.reach) / (abs(math.log(lead.value)) + selection.SETTLED)) ** 2)
    budget_s = max(min(growth, 16.0) * max(run.plan.budget_s or 120, run.elapsed_s), run.full_budget_s or 0)
    return int(float(f"{budget_s:.2g}"))


def _certainty(run: Run, ranking: Ranking) -> str:
    rivals, doubts = _open_rivals(run, ranking), []
    if rivals:
        doubts.append(f"{listed([case.entry for case, _ in rivals])} may be faster")
    if ranking.pick.figures.surveyed_only:
        doubts.append("there was no time to measure it afresh")
    if run.full_budget_s:
        doubts.append("larger cases were too slow to try")
    if doubts:
        budget_s = _settling_budget_s(run, [lead for _, lead in rivals])
        return f"It is the best so far, but {listed(doubts)}. About --budget {budget_s} would settle it."
    if len(ranking.measured) == 1:
        return "No other case was measured."
    if ranking.pick.case == ranking.standings[0].row.case and len(ranking.top) == 1:
        return "It is the fastest."
    return "Nothing else is clearly faster, and of the cases that are as fast it needs the fewest workers."


def recommendation(run: Run, section: Section, ranking: Ranking) -> list[str]:
    """What `tune` advises, and how sure that is."""
    pick = ranking.pick
    lines = [f"Use {_named(section, pick.case)}: {_speed(section, pick)}.", _certainty(run, ranking)]
    trials = run.record(pick.case).trials
    if run.record(pick.case).check == NOT_REPEATABLE:
        lines.append("The env does not repeat itself from a seed, so only the shapes of its output were checked.")
    if any(is_busy(trial.other_cpus, run.machine) for trial in trials):
        lines.append(
            f"The machine was busy: other programs used up to {max(trial.other_cpus for trial in trials):.1f} CPUs. "
            "That holds parallel backends back most, so a quiet machine may favour another choice."
        )
    return [*lines, "Training may gain less than stepping does, since the policy takes time too."]
