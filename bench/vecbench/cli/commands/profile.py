from pathlib import Path
from typing import Annotated, Any

import typer

from vecbench.cli import flags, training
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.profile import pipeline, profile_script

PARSER = training.TakesAScript


@flags.with_settings(without=(*flags.ONLY_FOR_RUN, "rounds"), defaults=pipeline.defaults())
def command(
    context: typer.Context,
    settings: dict[str, Any],
    suite: flags.Suite = None,
    budget: training.Budget = None,
    in_place: training.InPlace = False,
    protection: training.Protection = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder in profiles/.")] = None,
) -> None:
    """Record py-spy profiles of the step loop, and say where the caller and the workers spend their time.

    `vecbench profile -- python train.py` profiles your script instead, with the cost of each wrapper.
    """
    training.run_if_given(context, profile_script.BUDGET_S if budget is None else budget, profile_script.profile)
    training.refuse_budget(budget)
    with Display() as progress:
        folder = pipeline.profile(suite, settings, out, progress)
    finish_with_run(folder)
