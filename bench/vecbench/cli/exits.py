"""How a command ends: with its findings, or with one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from vecbench.commands import findings_module
from vecbench.errors import Exit, InputError, StoppedError
from vecbench.report import terminal
from vecbench.report.document import Document
from vecbench.report.terminal import make_console
from vecbench.stats.rows import make_rows
from vecbench.storage import store


def finish(document: Document) -> NoReturn:
    terminal.render(make_console(), document.summary)
    if document.error:
        terminal.say(document.error, "red")
    raise typer.Exit(document.exit_code)


def finish_with_run(folder: Path) -> NoReturn:
    finish(findings_module(folder).publish(folder))


@contextmanager
def with_exit_codes() -> Iterator[None]:
    """Turns the user's errors and interruptions into one message and an exit code."""
    try:
        yield
    except InputError as error:
        terminal.say(f"Error: {error}", "red")
        raise typer.Exit(Exit.BAD_INPUT) from None
    except KeyboardInterrupt as stop:
        if isinstance(stop, StoppedError):
            from vecbench.storage.summary import write_csv

            write_csv(stop.folder, run := store.read(stop.folder), make_rows(run))
        terminal.say(" ".join(["Interrupted.", *stop.args, *getattr(stop, "__notes__", ())]))
        raise typer.Exit(Exit.INTERRUPTED) from None
