"""A section's ranked table as plain cells, for the terminal and the pages alike."""

from collections.abc import Callable
from dataclasses import dataclass

from vecbench.model.figures import Measured
from vecbench.report.findings import number, with_interval
from vecbench.report.sections import Section

_MEANINGS = {
    "fps": "fps is steps/s times the frame skip, and brackets hold 95% intervals.",
    "speed-up": "Speed-up is against the first backend with as many envs.",
    "ceiling": "Ceiling is the share of what plain loops over the Python env reach, which native envs can pass.",
    "1=": "1= marks the cases not shown to be slower than the fastest.",
}


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    leading: list[bool]
    """For each row, whether it wins or ties."""


def _optional(value: float | None) -> str:
    return "" if value is None else number(value)


def _speedup(row: Measured) -> str:
    if row.figures.reference == row.case:
        return "reference"
    return with_interval(row.figures.speedup, ratio=True) if row.figures.speedup else ""


_COLUMNS: dict[str, Callable[[Measured], str]] = {
    "backend": lambda row: row.case.entry,
    "envs": lambda row: str(row.case.num_envs),
    "workers": lambda row: str(row.case.workers),
    "start": lambda row: row.case.start_method or "",
    "fps": lambda row: with_interval(row.figures.fps),
    "speed-up": _speedup,
    "ceiling": lambda row: f"{row.figures.ceiling_share:.0%}" if row.figures.ceiling_share else "",
    "p50 ms": lambda row: number(row.figures.step_p50_ms),
    "p99 ms": lambda row: number(row.figures.step_p99_ms),
    "CPUs": lambda row: f"{row.figures.cpu_cores:.1f}",
    "setup s": lambda row: _optional(row.figures.setup_s),
    "MB": lambda row: _optional(row.figures.memory_mb),
}


def make_table(section: Section) -> Table:
    """Leaders first, then by speed, then those that aren't ranked. Columns with nothing to say are left out."""
    top = {row.case.case_id for row in section.ranking.top} if section.ranking else set()
    ranked = {row.case.case_id for row in section.ranking.measured} if section.ranking else set()
    ordered = sorted(
        section.measured,
        key=lambda row: (
            row.case.ceiling,
            row.case.case_id not in ranked,
            row.case.case_id not in top,
            -row.figures.rate.value,
        ),
    )
    leading = [row.case.case_id in top and row.figures.rounds > 1 for row in ordered]
    places = [
        "" if row.case.case_id not in ranked else "1=" if leads and len(top) > 1 else str(place)
        for place, (row, leads) in enumerate(zip(ordered, leading, strict=True), 1)
    ]
    columns = {"#": places} | {heading: [cell(row) for row in ordered] for heading, cell in _COLUMNS.items()}
    if len(set(columns["start"]) - {""}) < 2:
        del columns["start"]
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    return Table(list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)], leading)


def whole_table(sections: list[Section]) -> Table:
    """Every section's rows under one set of headings, after the env and the backend."""
    tables = [(section.title, make_table(section)) for section in sections if section.measured]
    headings = [
        name for name in dict.fromkeys(("backend", "#", *_COLUMNS)) if any(name in t.headings for _, t in tables)
    ]
    rows = [
        [title, *(dict(zip(table.headings, cells, strict=True)).get(name, "") for name in headings)]
        for title, table in tables
        for cells in table.rows
    ]
    return Table(["env", *(headings or ["backend"])], rows, [leads for _, table in tables for leads in table.leading])


def caption(section: Section) -> str:
    parts = [f"frame skip {section.frame_skip}"]
    episodes = sum(row.figures.episodes for row in section.measured)
    if episodes:
        steps = sum((row.figures.episode_steps or 0) * row.figures.episodes for row in section.measured)
        parts.append(f"mean episode {number(steps / episodes)} steps")
    methods = {row.case.start_method for row in section.measured} - {None}
    parts += [f"start method {methods.pop()}"] if len(methods) == 1 else []
    return ", ".join(parts)


def legend(sections: list[Section]) -> str:
    """What the sections' tables need explained."""
    tables = [make_table(section) for section in sections]
    shown = {mark for table in tables for mark in (*table.headings, *(cells[0] for cells in table.rows))}
    return " ".join(meaning for mark, meaning in _MEANINGS.items() if mark in shown)
