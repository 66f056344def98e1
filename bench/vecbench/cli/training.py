"""The training script that follows `--` on a command line."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vecbench.cli import flags
from vecbench.cli.clock import budget_start_s
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.errors import InputError, StoppedError
from vecbench.measure.progress import Progress
from vecbench.model import command_line
from vecbench.report.document import shareable
from vecbench.training import runs
from vecbench.training.protection.sandbox import Means
from vecbench.training.runs import Request

Budget = Annotated[float | None, typer.Option(metavar="SECONDS", help="With a script, for the whole command (90).")]
InPlace = Annotated[bool, typer.Option("--in-place", help="Let the script write its real files, and use its trackers.")]
Protection = Annotated[
    Means | None, typer.Option(help="How to keep a script from your files (the strongest that works).")
]


class TakesAScript(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        script = args[args.index("--") + 1 :] if "--" in args else []
        # One word that is no program is the command's own argument, as it is anywhere after `--`.
        if len(script) > 1 or (script and (shutil.which(script[0]) or script[0].endswith(".py"))):
            args, ctx.meta[flags.SCRIPT] = args[: args.index("--")], script
        elif len(args) > 1 and shutil.which(args[0]) and (args[1].endswith(".py") or args[1] in ("-m", "train")):
            ctx.fail(shareable(f"Put -- before your script's command: vecbench {self.name} -- {command_line(args)}"))
        return super().parse_args(ctx, args)


def run_if_given(
    context: typer.Context,
    budget_s: float,
    work: Callable[[Request, Progress], Path],
    allowed: Collection[str] = (),
    resumed: Path | None = None,
) -> None:
    """If a script was given, do the command's work on it, and exit. `allowed` are more parameters that go with one."""
    in_place, means = context.params["in_place"], context.params["protection"]
    if (command := context.meta.get(flags.SCRIPT)) is None:
        if in_place or means:
            raise InputError(f"{'--in-place' if in_place else '--protection'} is for a script, given after --.")
        return
    for parameter in flags.given_parameters(context):
        if parameter.name not in ("budget", "out", "in_place", "protection", *allowed):
            what = parameter.opts[0] if parameter.opts[0].startswith("-") else "A suite or an env"
            raise InputError(f"{what} doesn't go with a script, which makes that choice itself.")
    if in_place and means:
        raise InputError("--in-place runs the script with no protection. Give it or --protection.")
    choices = [None] if in_place else [Means(means)] if means else runs.strongest_first()
    if means and choices[0] not in runs.strongest_first():
        raise InputError(f"--protection {means} needs Linux.")
    out = context.params["out"] and Path(context.params["out"])
    request = Request(command, budget_s, budget_start_s(budget_s), out, flags.invocation(context))
    request = replace(request, out=resumed, resumes=True) if resumed else request
    try:
        with Display(request.started_s + budget_s) as progress:
            folder = runs.carry_out(request, choices, work, progress)
    except StoppedError as stop:
        if "resume" in allowed:
            stop.add_note(f"Go on with: vecbench tune --resume --out {command_line([stop.folder])}")
        raise
    finish_with_run(folder)


def refuse_budget(budget_s: float | None) -> None:
    if budget_s is not None:
        raise InputError("--budget is for a script. Here, --seconds sets the time.")
