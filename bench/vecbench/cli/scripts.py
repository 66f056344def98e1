"""The training script that follows `--` on a command line."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vecbench.cli import flags
from vecbench.cli.clock import budget_start_s
from vecbench.errors import InputError
from vecbench.measure.scripts.runs import Request
from vecbench.model import command_line
from vecbench.report.terminal import make_console
from vecbench.report.wording import duration

Budget = Annotated[float | None, typer.Option(metavar="SECONDS", help="With a script, for the whole command (90).")]


class TakesAScript(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        script = args[args.index("--") + 1 :] if "--" in args else []
        # One word that is no program is the command's own argument, as it is anywhere after `--`.
        if len(script) > 1 or (script and (shutil.which(script[0]) or script[0].endswith(".py"))):
            args, ctx.meta[flags.SCRIPT] = args[: args.index("--")], script
        elif len(args) > 1 and shutil.which(args[0]) and (args[1].endswith(".py") or args[1] in ("-m", "train")):
            ctx.fail(f"Put -- before your script's command: vecbench {self.name} -- {command_line(args)}")
        return super().parse_args(ctx, args)


def request(
    context: typer.Context, budget_s: float, out: Path | None, allowed: Collection[str] = (), times: str = "once"
) -> Request | None:
    """If a script was given, check it and say that it will run. `allowed` are the parameters that go with one."""
    if (command := context.meta.get(flags.SCRIPT)) is None:
        return None
    for parameter in flags.given_parameters(context):
        if parameter.name not in ("budget", "out", *allowed):
            what = parameter.opts[0] if parameter.opts[0].startswith("-") else "A suite or an env"
            raise InputError(f"{what} doesn't go with a script, which makes that choice itself.")
    found = Request(command, budget_s, budget_start_s(budget_s), out, flags.invocation(context))
    found.check()
    make_console(stderr=True).print(
        f"This really runs your script, {times}, so it writes and logs whatever it usually does. "
        f"It is stopped as by Ctrl-C, and all is over within {duration(budget_s)}. Its source is never edited."
    )
    return found


def refuse_budget(budget_s: float | None) -> None:
    if budget_s is not None:
        raise InputError("--budget is for a script. Here, --seconds sets the time.")
