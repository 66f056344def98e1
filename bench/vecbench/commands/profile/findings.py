"""Where the profiled cases spent their time."""

from pathlib import Path

from vecbench.errors import Exit
from vecbench.report import notes, profiles
from vecbench.report.document import Document, Heading, Paragraph, TerminalOnly
from vecbench.report.pages import write_pages
from vecbench.report.style import Output
from vecbench.storage import store


def publish(folder: Path) -> Document:
    run = store.read(folder)
    pictures = profiles.draw(run, folder, Output(folder))
    summary = [
        Heading("Where the step loop's time goes", 1, notes.machine_line(run)),
        *profiles.shares(run, if_no_native="Native frames didn't work for them."),
        notes.left_out(run),
        TerminalOnly([Paragraph(f"Report, with flame graphs: {folder / 'profile.html'}")] if pictures else []),
    ]
    partly_failed = pictures and any(record.profile_error for record in run.records.values())
    document = Document(summary, pictures, Exit.FAULT if partly_failed else notes.exit_code(run, bool(pictures)))
    write_pages(document, "profile", folder)
    return document
