"""Writes everything that derives from run.json."""

import base64
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from vecbench.model.records import Run
from vecbench.report import cost_charts, crossover, env_charts, findings, overview, profiles, table
from vecbench.report.sections import Section, make_sections, only_backends
from vecbench.report.style import Chart, Output
from vecbench.report.text import markdown_text
from vecbench.results import store
from vecbench.results.rows import make_rows
from vecbench.results.summary import write_csv

_MOST_FLAME_GRAPHS = 12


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


def _write_report(folder: Path, out: Output, run: Run, sections: list[Section]) -> None:
    drawable = [section for section in sections if section.measured]
    grid = crossover.find_grid(run, sections)
    # The map stands for the charts of its envs, unless there are sizes or workers to tell apart.
    mapped = {
        section.stem for section in grid.values() if len({row.case.entry for row in section.rows}) == len(section.rows)
    }
    lead_charts = [crossover.draw(out, run, grid)] if grid else []
    lead_charts += [overview.draw(out, run, drawable)] if drawable else []
    content = {
        "run": run,
        "machine_line": findings.machine_line(run),
        "warnings": findings.run_warnings(run),
        "legend": table.legend(sections),
        "lead_charts": lead_charts,
        "trust": findings.trust(sections),
        "command": findings.repeating_command(run),
        "whole": table.whole_table(sections),
        "embedded": partial(_embedded, [out.folder, folder]),
        "profiles": {
            "chart": profiles.write(out, run),
            "notes": profiles.notes(run),
            "flames": _flame_graphs(folder, run),
        },
        "recommendations": [
            findings.recommendation(run, section.ranking)
            for section in sections
            if section.ranking and run.command == "tune"
        ],
        "sections": [
            {
                "title": section.title,
                "caption": table.caption(section),
                "verdict": findings.verdict(run, section),
                "cost": findings.cost(section),
                "table": table.make_table(section),
                "notes": findings.notes(run, section),
                "charts": [*env_charts.draw_all(out, run, section), *filter(None, [cost_charts.draw(out, section)])]
                if section.measured and section.stem not in mapped
                else [],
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
    for name in ("report.html", "report.md"):
        store.write_text(out.folder / name, templates.get_template(name).render(content))
