from pathlib import Path
from typing import Annotated, Any

import typer

from vecbench.cli import flags
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.profile import pipeline


@flags.with_settings(without=(*flags.ONLY_FOR_RUN, "rounds"), defaults=pipeline.defaults())
def command(
    settings: dict[str, Any],
    suite: flags.Suite = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder in profiles/.")] = None,
) -> None:
    """Record py-spy profiles of the step loop, and say where the caller and the workers spend their time."""
    with Display() as progress:
        folder = pipeline.profile(suite, settings, out, progress)
    finish_with_run(folder)
