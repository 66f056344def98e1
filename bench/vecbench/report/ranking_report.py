"""The report of a run that ranks backends: its answers, summary.csv, charts and pages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vecbench.model import Run, counted
from vecbench.report import cost_charts, crossover, env_charts, notes, overview, profiles, table
from vecbench.report.document import (
    Block,
    Bullets,
    Chart,
    Code,
    Document,
    Fold,
    Heading,
    Paragraph,
    Table,
    TerminalOnly,
    Tone,
)
from vecbench.report.pages import write_pages
from vecbench.report.parallel import map_on_all_cpus
from vecbench.report.sections import Section, make_sections, only_backends
from vecbench.report.style import Output
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv


def _draw_section(out: Output, run: Run, section: Section) -> list[Chart]:
    costs = cost_charts.draw(out, run, section)
    return [*env_charts.draw_all(out, run, section), *([costs] if costs else [])]


def _draw(out: Output, run: Run, sections: list[Section]) -> tuple[list[Chart], dict[str, list[Chart]]]:
    """The charts of the whole run, and those of each section by its `stem`."""
    drawable, grid = [section for section in sections if section.measured], crossover.find_grid(run, sections)
    overall = [crossover.draw(out, run, grid)] if grid else []
    overall += [overview.draw(out, run, drawable)] if drawable else []
    # The map stands for the charts of its envs, unless there are sizes or workers to tell apart.
    mapped = {each.stem for each in grid.values() if len({row.case.entry for row in each.rows}) == len(each.rows)}
    wanted = [section for section in drawable if section.stem not in mapped]
    # The charts need no trials, and sending those to each process would cost more than drawing.
    charts = map_on_all_cpus(partial(_draw_section, out, replace(run, records={})), wanted)
    return overall, {section.stem: own for section, own in zip(wanted, charts, strict=True)}


def _machine(run: Run) -> list[Block]:
    machine, budget = run.machine, run.machine.budget
    lines = [
        f"{machine.cpu}, {machine.logical_cpus} logical CPUs, {machine.system}.",
        f"The CPU budget was {budget.cpus:g}, from {budget.cpus_source}.",
        *([f"Commit {machine.commit}."] if machine.commit else []),
        ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
        *(
            f"The interpreter {name}: " + ", ".join(f"{key} {version}" for key, version in other.versions.items())
            for name, other in run.interpreters.items()
        ),
    ]
    repeating: list[Block] = [Paragraph("To repeat this run:"), Code(notes.repeating_command(run))]
    return [Heading("Machine"), Bullets(lines, Tone.QUIET), *repeating]


def publish_rankings(
    folder: Path,
    backends: Sequence[str] | None,
    out: Output,
    conclusion: Callable[[Run, Section], list[str]],
    if_unfinished: str = "",
    verdict: Sequence[Block] = (),
) -> Document:
    """Write all that derives from the run in `folder`. `conclusion` gives the sentences that open each env's part.

    A `verdict` comes first on the pages. A terminal shows it instead of the rankings.
    """
    run = only_backends(store.read(folder), backends)
    sections = make_sections(run, rows := make_rows(run))
    write_csv(out.folder, run, rows)
    overall_charts, charts = _draw(out, run, sections)
    summary: list[Block] = [Heading("Vector env throughput", 1, notes.machine_line(run))]
    each_env, problems, tables = list[Block](), list[Block](), list[Table]()
    for section in sections:
        headline, *sentences = conclusion(run, section)
        caption = table.caption(run, section) if section.measured else ""
        tables.append(best := table.best_table(run, section))
        own_problems = notes.failures_and_warnings(run, section)
        summary += [Heading(section.title, 3, caption), Paragraph(headline, Tone.LEAD), Bullets(sentences)]
        summary.append(TerminalOnly([best, *own_problems]))
        problems += [Heading(section.title, 3), *own_problems] if own_problems else []
        if section.measured:
            blocks: list[Block] = [best, Paragraph(notes.cost(run, section)), *charts.get(section.stem, [])]
            each_env.append(Fold(section.title, blocks, is_open=not each_env))
    summary.append(
        TerminalOnly([Heading("Reading the figures"), Paragraph(table.legend(tables), Tone.QUIET)] if each_env else [])
    )
    summary += [Paragraph(notes.precision(run, sections), Tone.QUIET), *notes.run_warnings(run, if_unfinished)]

    whole = table.whole_table(run, sections)
    details: list[Block] = [Heading("Charts"), *overall_charts]
    details += [Heading("Each env"), Paragraph(table.legend([whole]), Tone.QUIET), *each_env]
    if any(record.profile or record.profile_error for record in run.records.values()):
        shares = profiles.shares(run, if_no_native="The profile command adds native ones.")
        details += [
            Heading("Profiles"),
            Fold("Where a step's time goes", [*shares, *profiles.draw(run, folder, out, "profiles/")]),
        ]
        hint = Paragraph("The report also has profiles of where a step's time goes.")
        summary.append(TerminalOnly(shares if run.suite.get("profile") is True else [hint]))
    details += [Heading("Every case"), Fold(f"The table of all {counted(len(whole.rows), 'case')}", [whole])]
    details += [Heading("Failures and warnings"), *(problems or [Paragraph("There were none.")]), *_machine(run)]
    summary.append(TerminalOnly([Paragraph(f"Report, with charts and every case: {out.folder / 'report.html'}")]))
    if verdict:
        title, *rankings, link = summary
        summary = [title, *verdict, TerminalOnly([*problems[1:], *notes.run_warnings(run, if_unfinished)]), link]
        details = [Heading("The backends alone"), *rankings, *details]
    document = Document(summary, details, notes.exit_code(run, has_result=bool(each_env)))
    write_pages(document, "report", out.folder, folder)
    return document
