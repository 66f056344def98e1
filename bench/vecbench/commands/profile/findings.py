"""Where the profiled cases spent their time."""

from pathlib import Path

from vecbench.errors import Exit
from vecbench.model import Run
from vecbench.report import notes, profiles
from vecbench.report.document import Block, Document, Heading, Paragraph, TerminalOnly
from vecbench.report.pages import write_pages
from vecbench.report.style import Output
from vecbench.storage import store


def publish_profiles(folder: Path, run: Run, findings: list[Block]) -> Document:
    pictures = profiles.draw(run, folder, Output(folder))
    summary: list[Block] = [
        Heading("Where the step loop's time goes", 1, notes.machine_line(run)),
        *findings,
        TerminalOnly([Paragraph(f"Report, with flame graphs: {folder / 'profile.html'}")] if pictures else []),
    ]
    partly_failed = pictures and any(record.profile_error for record in run.records.values())
    document = Document(summary, pictures, Exit.FAULT if partly_failed else notes.exit_code(run, bool(pictures)))
    write_pages(document, "profile", folder)
    return document


def publish(folder: Path) -> Document:
    run = store.read(folder)
    shares = profiles.shares(run, if_no_native="Native frames didn't work for them.")
    return publish_profiles(folder, run, [*shares, notes.left_out(run)])
