from pathlib import Path
from typing import Annotated

import typer

from vecbench.cli import flags
from vecbench.cli.exits import finish
from vecbench.plan.tolerances import Tolerances
from vecbench.report.job_summary import add_to_job_summary


def command(
    runs: Annotated[list[Path], typer.Argument(metavar="A B ...", help="Runs' folders, the baseline first.")],
    tolerance: flags.Tolerance = None,
    speedups: Annotated[bool, typer.Option("--speedups", help="Compare speed-ups instead of rates.")] = False,
    strict: flags.Strict = False,
    allow_missing: flags.AllowMissing = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For its files (default: results/compare).")] = None,
) -> None:
    """Compare two stored runs. Given more, draw the trend and compare the latest two."""
    from vecbench.commands.compare.pipeline import compare_runs  # Only now, so that --help needs no matplotlib.

    switches = {"speedups": speedups, "allow_missing": allow_missing, "strict": strict}
    finish(add_to_job_summary(compare_runs(runs, Tolerances.parse(tolerance or []), out, **switches)))
