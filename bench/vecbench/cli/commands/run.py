from typing import Annotated, Any

import typer

from vecbench.cli import flags
from vecbench.cli.clock import command_start_s
from vecbench.cli.exits import finish, finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.run import pipeline
from vecbench.commands.run.dry_run import describe_plan
from vecbench.commands.run.resuming import open_run
from vecbench.errors import StoppedError
from vecbench.measure.harness import Harness
from vecbench.model import command_line


@flags.with_settings()
def command(
    context: typer.Context,
    settings: dict[str, Any],
    suite: flags.Suite = None,
    out: flags.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, with time and memory.")] = False,
) -> None:
    """Measure backends, say which is fastest, and write charts.

    Time goes to the cases whose answer is open. With --rounds or --seconds, every case gets the same.
    """
    started_s = command_start_s()
    run, folder = open_run(suite, settings, out, resume)
    if not resume and run.suite_folder is None:
        run.invocation = flags.invocation(context)
    if dry_run:
        with Display() as progress, Harness(run, progress) as harness:
            pipeline.rehearse(harness)
        finish(describe_plan(run))
    try:
        with Display() as progress:
            folder = pipeline.measure(run, folder, progress, started_s)
    except StoppedError as stop:
        stop.add_note(f"Finish with: vecbench run --resume --out {command_line([stop.folder])}")
        raise
    finish_with_run(folder)
