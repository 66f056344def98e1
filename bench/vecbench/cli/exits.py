"""How a command ends when it can't finish."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from vecbench.cli import Exit, views
from vecbench.errors import InputError
from vecbench.measure import runner
from vecbench.report.terminal import make_console


@contextmanager
def exits(after_stop: Callable[[Path], str] = lambda _: "") -> Iterator[None]:
    """Turns the user's errors and interruptions into one message and an exit code."""
    try:
        yield
    except InputError as error:
        make_console(stderr=True).print(f"Error: {error}", style="red")
        raise typer.Exit(Exit.BAD_INPUT) from None
    except KeyboardInterrupt as stop:
        detail = ""
        if isinstance(stop, runner.StoppedError):
            views.write_summary(stop.folder)
            detail = f" {stop}{after_stop(stop.folder)}"
        make_console(stderr=True).print(f"Interrupted.{detail}")
        raise typer.Exit(Exit.INTERRUPTED) from None
