"""Writes everything that derives from run.json."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from vecbench.measure.records import Run
from vecbench.report import crossover, env_charts, findings, overview, table
from vecbench.report.sections import Section, make_sections
from vecbench.report.text import markdown_text
from vecbench.results import store
from vecbench.results.rows import make_rows
from vecbench.results.summary import write_csv


def publish(folder: Path) -> tuple[Run, list[Section]]:
    """Write summary.csv, the charts and the pages of the run in `folder`, and return what they show."""
    run = store.read(folder)
    rows = make_rows(run)
    write_csv(folder, run, rows)
    sections = make_sections(run, rows)
    _write_report(folder, run, sections)
    return run, sections


def _write_report(folder: Path, run: Run, sections: list[Section]) -> None:
    drawable = [section for section in sections if section.measured]
    grid = crossover.find_grid(run, sections)
    # The map stands for the charts of its envs, unless there are sizes or workers to tell apart.
    mapped = {
        section.stem for section in grid.values() if len({row.case.entry for row in section.rows}) == len(section.rows)
    }
    lead_charts = [crossover.draw(folder, run, grid)] if grid else []
    lead_charts += [overview.draw(folder, run, drawable)] if drawable else []
    content = {
        "run": run,
        "machine_line": findings.machine_line(run),
        "warnings": findings.run_warnings(run),
        "legend": table.legend(sections),
        "lead_charts": lead_charts,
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
                "table": table.make_table(section),
                "notes": findings.notes(run, section),
                "charts": env_charts.draw_all(folder, run, section)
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
        store.write_text(folder / name, templates.get_template(name).render(content))
