"""The tables of a section's figures."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

from vecbench.model import Run, grouped
from vecbench.report.document import Table
from vecbench.report.sections import Section
from vecbench.report.wording import number, with_interval
from vecbench.stats.figures import InPpo, Measured
from vecbench.stats.intervals import Estimate
from vecbench.stats.ranking import best_setting

_MEANINGS = {
    "steps/s": "A step is one transition of one env, and brackets hold 95% intervals.",
    "fps": "fps is steps/s times the frames that the simulator runs in a step.",
    "speed-up": "A speed-up is against the reference backend with as many envs, measured side by side. It need not be "
    "the ratio of two rows, and is surer than they are, since changes in the machine's speed cancel in it.",
    "training": "Training is the same speed-up for Stable-Baselines3's whole PPO, and collecting for its rollouts.",
    "on one thread": "On one thread is training again, with one torch thread while it collects.",
    "p50 ms": "p50 and p99 are the median and the 99th percentile of one call's time. CPUs is how many it kept busy.",
    "ceiling": "The ceiling for Python envs is the rate of bare, which steps them in plain loops and sends nothing. "
    "Its column gives each rate as a share of that, and native envs can pass it. "
    "In a run with a budget, bare may be timed in the survey alone, and the share is then only a rough guide.",
    "1=": "1= marks the backends not shown to be slower than the fastest.",
    **dict.fromkeys(
        ("a1", "a1="),
        "a1, a2 and so on rank the asynchronous backends among themselves. After a slash comes their batch size.",
    ),
    "stage": "A survey chose each backend's best setting, which the finals then measured afresh and for longer.",
    "setup s": "Start-up and memory include importing torch where they have a *.",
}


def _speedup(row: Measured) -> str:
    if row.figures.reference == row.case:
        return "reference"
    return with_interval(row.figures.speedup, ratio=True) if row.figures.speedup else ""


def _in_ppo(figure: Callable[[InPpo], Estimate], row: Measured) -> str:
    if (found := row.figures.in_ppo) is None:
        return ""
    is_itself = found.reference == row.case and figure(found).value == 1
    return "reference" if is_itself else with_interval(figure(found), ratio=True)


_COLUMNS: dict[str, Callable[[Measured], str]] = {
    "backend": lambda row: row.case.entry,
    "envs": lambda row: str(row.case.num_envs),
    "workers": lambda row: str(row.case.workers),
    "start": lambda row: row.case.start_method or "",
    "steps/s": lambda row: with_interval(row.figures.rate),
    "fps": lambda row: number(row.figures.fps.value),
    "speed-up": _speedup,
    "collecting": partial(_in_ppo, attrgetter("usual.collecting")),
    "training": partial(_in_ppo, attrgetter("usual.training")),
    "on one thread": partial(_in_ppo, attrgetter("one_thread.training")),
    "ceiling": lambda row: f"{row.figures.ceiling_share:.0%}" if row.figures.ceiling_share else "",
    "p50 ms": lambda row: number(row.figures.step_p50_ms),
    "p99 ms": lambda row: number(row.figures.step_p99_ms),
    "CPUs": lambda row: f"{row.figures.cpu_cores:.1f}",
    "stage": lambda row: "survey" if row.figures.surveyed_only else "finals",
}
_COLD_COLUMNS = {"setup s": "setup_s", "MB": "memory_mb"}
_AGENT_STEPS = "agent steps/s"
_BRIEF_COLUMNS = (
    "#",
    "backend",
    "envs",
    "workers",
    "start",
    "steps/s",
    "fps",
    "speed-up",
    "training",
    "ceiling",
    _AGENT_STEPS,
)


def _cold(run: Run, row: Measured, name: str) -> str:
    if (value := getattr(row.figures, name)) is None:
        return ""
    return f"{number(value)}*" if run.imports_torch(row.case) else number(value)


def _places(section: Section) -> dict[str, str]:
    """By `case_id`, for each backend's best setting."""
    places = {}
    for prefix, ranking in (("", section.ranking), ("a", section.async_ranking)):
        for place, standing in enumerate(ranking.standings if ranking else [], 1):
            is_tied = ranking and len(ranking.top) > 1 and not standing.is_behind
            places[standing.row.case.case_id] = f"{prefix}1=" if is_tied else f"{prefix}{place}"
    return places


def _table(run: Run, section: Section, rows: list[Measured], headings: Sequence[str]) -> Table:
    """Columns with nothing to say are left out."""
    places = _places(section)
    columns = {"#": [places.get(row.case.case_id, "") for row in rows]}
    columns |= {heading: [cell(row) for row in rows] for heading, cell in _COLUMNS.items()}
    if agent_rates := [number(row.figures.agent_rate) for row in rows if row.figures.agent_rate]:
        columns[_AGENT_STEPS] = agent_rates
    columns |= {heading: [_cold(run, row, name) for row in rows] for heading, name in _COLD_COLUMNS.items()}
    if len({row.case.start_method for row in section.measured} - {None}) < 2:
        del columns["start"]
    if "survey" not in columns["stage"]:
        del columns["stage"]
    leading = [index for index, place in enumerate(columns["#"]) if place in ("1", "1=")]
    columns = {heading: cells for heading, cells in columns.items() if heading in headings and any(cells)}
    cells = list(zip(*columns.values(), strict=True))
    return Table(list(columns), cells, bold_rows=leading, expendable=("ceiling", "fps"))


def best_table(run: Run, section: Section) -> Table:
    """One row a backend, at its best setting: the ranked ones in order, then the others."""
    rankings = filter(None, (section.ranking, section.async_ranking))
    rows = [standing.row for ranking in rankings for standing in ranking.standings]
    unranked = [row for row in section.measured if not (run.is_ranked(row.case) or run.is_ranked_apart(row.case))]
    rows += [best_setting(own) for own in grouped(unranked, lambda row: row.case.entry).values()]
    return _table(run, section, rows, _BRIEF_COLUMNS)


def _full_table(run: Run, section: Section) -> Table:
    """Every case by speed, with those that aren't ranked last."""
    rows = sorted(
        section.measured, key=lambda row: (row.case.ceiling, not run.is_ranked(row.case), -row.figures.rate.value)
    )
    return _table(run, section, rows, ("#", *_COLUMNS, _AGENT_STEPS, *_COLD_COLUMNS))


def whole_table(run: Run, sections: list[Section]) -> Table:
    """Every section's rows under one set of headings, after the env and the backend."""
    tables = [(section.title, _full_table(run, section)) for section in sections if section.measured]
    order = dict.fromkeys(("backend", "#", *_COLUMNS, _AGENT_STEPS, *_COLD_COLUMNS))
    headings = [name for name in order if any(name in table.headings for _, table in tables)]
    rows = [
        [title, *(dict(zip(table.headings, cells, strict=True)).get(name, "") for name in headings)]
        for title, table in tables
        for cells in table.rows
    ]
    leads = [index in table.bold_rows for _, table in tables for index in range(len(table.rows))]
    return Table(["env", *headings], rows, bold_rows=[index for index, flag in enumerate(leads) if flag], sortable=True)


def caption(run: Run, section: Section) -> str:
    parts = [f"frame skip {section.frame_skip}"]
    trials = [trial for row in section.measured for trial in run.record(row.case).trials]
    added = next((trial.episode_ends for trial in trials if trial.episode_ends), None)
    if added:
        parts.append(f"resets counted at one in {number(added.every_steps)} steps")
    elif episodes := sum(row.figures.episodes for row in section.measured):
        steps = sum((row.figures.episode_steps or 0) * row.figures.episodes for row in section.measured)
        parts.append(f"mean episode {number(steps / episodes)} steps")
    methods = {row.case.start_method for row in section.measured} - {None}
    parts += [f"start method {methods.pop()}"] if len(methods) == 1 else []
    return ", ".join(parts)


def legend(tables: list[Table]) -> str:
    """What the tables need explained."""
    shown = {mark for table in tables for mark in (*table.headings, *(cell for cells in table.rows for cell in cells))}
    return " ".join(dict.fromkeys(meaning for mark, meaning in _MEANINGS.items() if mark in shown))
