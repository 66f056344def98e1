from typing import Annotated, Any

import typer

from vecbench.cli import flags
from vecbench.cli.clock import budget_start_s
from vecbench.cli.exits import finish
from vecbench.cli.progress import Display
from vecbench.commands import findings_module
from vecbench.commands.gate import pipeline
from vecbench.commands.gate.sides import Base
from vecbench.report.job_summary import add_to_job_summary

_REPORT_S = 3.0
_SIZES = {"num_envs": "1, or 8 if you name backends"}


@flags.with_settings(without=(*flags.ONLY_FOR_RUN, "rounds"), defaults=pipeline.DEFAULTS | _SIZES)
def command(
    settings: dict[str, Any],
    suite: flags.Suite = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="The commit to compare with.")] = None,
    base_python: Annotated[str | None, typer.Option(metavar="PATH", help="The environment to compare with.")] = None,
    base_setup: Annotated[str | None, typer.Option(metavar="CMD", help="Builds the base's checkout.")] = None,
    tolerance: flags.Tolerance = None,
    leak_tolerance: Annotated[
        float | None,
        typer.Option(metavar="MB", help="The extra growth of memory in a million steps that passes (default 20)."),
    ] = None,
    bisect: Annotated[bool, typer.Option("--bisect", help="If it fails, find the first bad commit.")] = False,
    budget: flags.Budget = 600,
    strict: flags.Strict = False,
    allow_missing: flags.AllowMissing = False,
    out: flags.Out = None,
) -> None:
    """Fail if the working tree is slower than a commit or leaks, or if this environment is slower than another."""
    ends_s = budget_start_s(budget) + budget
    deadline_s = ends_s - min(_REPORT_S, budget / 2)
    options = pipeline.GateOptions(tolerance or [], leak_tolerance, budget, deadline_s, allow_missing, strict, bisect)
    with Display(ends_s) as progress:
        folder = pipeline.gate(suite, settings, Base(base, base_python, base_setup), options, out, progress)
    finish(add_to_job_summary(findings_module(folder).publish(folder)))
