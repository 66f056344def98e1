"""The sentences that open the report on an env: what is fastest, and by how much."""

from collections.abc import Iterator

from vecbench.model import Case, Run, grouped, is_busy
from vecbench.report.sections import Section
from vecbench.report.wording import first_few, listed, number, setting, times, with_interval, wrapper_costs
from vecbench.stats import intervals, selection
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import Ranking, Standing, best_setting

_SLIGHT, _MOST_VERSIONS = 0.1, 5
_CHEAP_STEP_S = 0.001
"""Sending a step to a process and back costs well under this, so it can't be why a slower env gains nothing."""


def case_text(section: Section, case: Case) -> str:
    """With its start method, if the run tried several."""
    methods = {row.case.start_method for row in section.measured} - {None}
    started = f", started by {case.start_method}" if case.start_method and len(methods) > 1 else ""
    return f"{case.contender}, {setting(case)}{started}"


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


def _headline(section: Section, ranking: Ranking, at: str = "") -> str:
    first = ranking.standings[0].row
    fastest = f"{case_text(section, first.case)}: {speed_text(section, first)}{speedup_text(first)}."
    if len(ranking.standings) == 1:
        return f"Only one backend was measured. At its best, {fastest}"
    if len(ranking.top) == 1:
        return f"Fastest{at}: {fastest}"
    if not _has_intervals(ranking):
        return f"Fastest{at} so far, in too few turns to be sure: {fastest}"
    names = listed([row.case.entry for row in ranking.top])
    if any(each.share and not each.is_behind and each.share.value < 1 - _SLIGHT for each in ranking.standings):
        return f"Tie{at} between {names}, but only because the figures are too noisy. Ahead so far is {fastest}"
    return f"Tie{at} between {names}. Slightly ahead is {fastest}"


def _gap(run: Run, standing: Standing) -> str:
    assert standing.share is not None
    if run.lacks_cpus(standing.row.case):
        return f"{standing.row.case.entry} (for lack of CPUs)"
    gap = f"{standing.row.case.entry} by {max(0.0, 1 - standing.share.value):.0%}"
    return gap if standing.is_behind else f"{gap} (not shown to be slower)"


def _others(run: Run, ranking: Ranking) -> str:
    gaps = [_gap(run, standing) for standing in ranking.standings[1:] if standing.share]
    return f"Behind it, each at its best setting: {listed(gaps)}." if gaps else ""


def _why_processes_lose(run: Run, ranking: Ranking) -> str:
    """Said only where the figures show it, and a cheap step explains it rather than a busy machine."""
    for standing in ranking.standings:
        case, figures = standing.row.case, standing.row.figures
        step_s, reference = run.facts[case.env].step_s, figures.reference
        if not (case.start_method and case.workers > 1 and reference and reference.workers == 1 and figures.speedup):
            continue
        if run.lacks_cpus(case) or any(is_busy(trial.other_cpus, run.machine) for trial in run.record(case).trials):
            continue
        if not reference.native and intervals.is_slower(figures.speedup) and step_s < _CHEAP_STEP_S:
            return (
                f"{case.entry} is slower than {reference.entry} here ({figures.speedup.value:.2f}x): a step takes "
                f"{step_s * 1000:.2g} ms, too little to pay for sending it to another process."
            )
    return ""


def _other_versions(run: Run, section: Section) -> Iterator[str]:
    """What another interpreter has of its own, and how much of a difference that alone makes."""
    for name, rows in grouped(section.measured, lambda row: row.case.python).items():
        if name is None or not (other := run.interpreters[name]).instead_of:
            continue
        changes = [f"{key} {other.versions[key]} instead of {ours}" for key, ours in other.instead_of.items()]
        text = f"The interpreter {name} has {first_few(changes, _MOST_VERSIONS)}."
        theirs = {row.case.place[2:]: row.case for row in rows if row.case.ceiling}
        pairs = [(theirs.get(row.case.place[2:]), row.case) for row in section.ceilings if row.case.python is None]
        ratios = [ratio for there, here in pairs if there and (ratio := selection.share(run, there, here))]
        yield f"{text} A plain loop is {with_interval(ratios[-1], ratio=True)} as fast there." if ratios else text


def _besides_stepping(run: Run, section: Section) -> Iterator[str]:
    """Agent steps, vector wrappers and compilation."""
    if section.ranking:
        first = section.ranking.standings[0].row
        if first.figures.agent_rate:
            agents, rate = run.facts[section.env].agents, number(first.figures.agent_rate)
            yield f"A step moves all {agents} agents, so {first.case.entry} makes {rate} agent steps/s."
        call_s = first.case.num_envs / first.figures.rate.value
        if costs_s := run.record(first.case).vector_wrappers_s:
            yield wrapper_costs(f"each call of {first.case.entry}", costs_s, "it", call_s)
    for entry, rows in grouped(section.measured, lambda row: row.case.entry).items():
        if compile_s := run.record(best_setting(rows).case).compile_s:
            yield f"{entry} first compiles for {compile_s:.2g} s, which is not part of its rate."


def answer(run: Run, section: Section, at: str = "") -> list[str]:
    """The headline comes first. `at` says at what they are the fastest."""
    lines = []
    if ranking := section.ranking:
        lines += [_headline(section, ranking, at), _others(run, ranking), _why_processes_lose(run, ranking)]
    if apart := section.async_ranking:
        headline = _headline(section, apart)
        lines.append(f"Among asynchronous backends, {headline[0].lower()}{headline[1:]} {_others(run, apart)}".strip())
    if not lines:
        lines.append("Only cases that are not ranked were measured." if section.measured else "Nothing was measured.")
    return list(filter(None, [*lines, *_besides_stepping(run, section), *_other_versions(run, section)]))
