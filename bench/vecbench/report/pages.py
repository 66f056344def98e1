"""Writes everything that derives from run.json."""

import base64
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from vecbackends.system import cpu_budget
from vecbench.model.run import Run
from vecbench.report import answer, cost_charts, crossover, env_charts, findings, overview, profiles, table
from vecbench.report.sections import Section, make_sections, only_backends
from vecbench.report.style import Chart, Output
from vecbench.report.text import markdown_table, markdown_text
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv

_MOST_FLAME_GRAPHS = 12
_SECTIONS_PER_PROCESS, _MOST_PROCESSES = 4, 8


def publish(
    folder: Path, backends: Sequence[str] | None = None, out: Output | None = None
) -> tuple[Run, list[Section]]:
    """Write summary.csv, the charts and the pages of the run in `folder`, and return what they show."""
    run, out = only_backends(store.read(folder), backends), out or Output(folder)
    rows = make_rows(run)
    write_csv(out.folder, run, rows)
    sections = make_sections(run, rows)
    _write_report(folder, out, run, sections)
    return run, sections


def _embedded(folders: list[Path], stem: str) -> str:
    """An SVG as an address. As an image it can run no script and fetch nothing."""
    path = next(path for folder in folders if (path := folder / f"{stem}.svg").exists())
    return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _flame_graphs(folder: Path, run: Run) -> list[Chart]:
    """They are recordings, which can't be drawn again if they are gone."""
    profiled = [case for case in run.plan.cases if run.record(case).profile][:_MOST_FLAME_GRAPHS]
    charts = [Chart(f"profiles/{Path(case.case_id).name}", case.title) for case in profiled]
    return [chart for chart in charts if (folder / f"{chart.stem}.svg").is_file()]


def _draw_section(out: Output, run: Run, section: Section) -> list[Chart]:
    costs = cost_charts.draw(out, run, section)
    return [*env_charts.draw_all(out, run, section), *([costs] if costs else [])]


def _draw_sections(out: Output, run: Run, sections: list[Section]) -> dict[str, list[Chart]]:
    """By `Section.stem`. Many are drawn in several processes, since matplotlib holds the GIL."""
    # The charts need no trials, and sending those to each process would cost more than drawing.
    draw = partial(_draw_section, out, replace(run, records={}))
    processes = min(len(sections) // _SECTIONS_PER_PROCESS, int(cpu_budget()[0]), _MOST_PROCESSES)
    if processes > 1 and sys.platform == "linux" and not multiprocessing.current_process().daemon:
        with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
            charts = list(pool.map(draw, sections))
    else:
        charts = list(map(draw, sections))
    return {section.stem: own for section, own in zip(sections, charts, strict=True)}


def _write_report(folder: Path, out: Output, run: Run, sections: list[Section]) -> None:
    drawable = [section for section in sections if section.measured]
    grid = crossover.find_grid(run, sections)
    # The map stands for the charts of its envs, unless there are sizes or workers to tell apart.
    mapped = {
        section.stem for section in grid.values() if len({row.case.entry for row in section.rows}) == len(section.rows)
    }
    lead_charts = [crossover.draw(out, run, grid)] if grid else []
    lead_charts += [overview.draw(out, run, drawable)] if drawable else []
    charts = _draw_sections(out, run, [section for section in drawable if section.stem not in mapped])
    whole = table.whole_table(run, sections)
    content = {
        "run": run,
        "machine_line": findings.machine_line(run),
        "warnings": findings.run_warnings(run),
        "legend": table.legend([whole]),
        "lead_charts": lead_charts,
        "precision": findings.precision(run, sections),
        "command": findings.repeating_command(run),
        "whole": whole,
        "embedded": partial(_embedded, [out.folder, folder]),
        "profiles": {
            "chart": profiles.write(out, run),
            "notes": profiles.notes(run),
            "flames": _flame_graphs(folder, run),
        },
        "sections": [
            {
                "title": section.title,
                "caption": table.caption(run, section),
                "answer": answer.answer(run, section),
                "recommendation": answer.recommendation(run, section, section.ranking)
                if section.ranking and run.command == "tune"
                else [],
                "cost": findings.cost(run, section),
                "best": table.best_table(run, section),
                "full": table.full_table(run, section),
                "notes": findings.notes(run, section),
                "charts": charts.get(section.stem, []),
            }
            for section in sections
        ],
    }
    templates = Environment(
        loader=PackageLoader("vecbench.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["text"] = markdown_text
    templates.filters["grid"] = lambda own: markdown_table(own.headings, own.rows, left_columns=2)
    for name in ("report.html", "report.md"):
        store.write_text(out.folder / name, templates.get_template(name).render(content))
