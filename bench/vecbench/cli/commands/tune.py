from functools import partial
from typing import Annotated, Any

import typer

from vecbackends.protocol import Api
from vecbench.cli import flags, training
from vecbench.cli.clock import budget_start_s
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.tune import pipeline, script_resuming, tune_script
from vecbench.errors import InputError
from vecbench.measure.tuning import Goal
from vecbench.model import ENV_FORMS

PARSER = training.TakesAScript


@flags.with_settings(
    without=(*flags.ONLY_FOR_RUN, "envs", "batch_size", "seconds", "rounds"),
    defaults={"backends": "all that suit your trainer", "num_envs": "2, 4, 8 and so on"},
)
def command(
    context: typer.Context,
    settings: dict[str, Any],
    named: Annotated[str | None, typer.Argument(metavar="ENV", help=ENV_FORMS)] = None,
    env: Annotated[str | None, typer.Option(metavar="ENV", help="The same as the argument.")] = None,
    trainer: Annotated[Api | None, typer.Option("--for", help="Your trainer's API (sb3 if installed).")] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For the whole command (120, or 240 with a script).")
    ] = None,
    max_memory_mb: Annotated[float | None, typer.Option(metavar="MB", help="For all processes together.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a script's run: --out, or the latest.")] = False,
    in_place: training.InPlace = False,
    protection: training.Protection = None,
    out: flags.Out = None,
) -> None:
    """Speed up a training script, or recommend a backend and its sizes for one env.

    `vecbench tune -- python train.py` tries backends, threads and switches, and prints a diff that it has proven.

    For an env, it tries the backends that your trainer can use, at several sizes. A list limits the search.
    """
    if max_memory_mb is not None and not max_memory_mb > 0:
        raise InputError("--max-memory-mb must be above 0.")
    stored, folder = None, None
    if resume:
        stored, folder, context.meta[flags.SCRIPT] = script_resuming.stored_run(out, context.meta.get(flags.SCRIPT))
        settings = {key: stored.suite[key] for key in tune_script.SETTINGS if key in stored.suite} | settings
    work = partial(tune_script.tune, given=settings, max_memory_mb=max_memory_mb, stored=stored)
    allowed = (*tune_script.SETTINGS, "max_memory_mb", "resume")
    training.run_if_given(context, tune_script.BUDGET_S if budget is None else budget, work, allowed, folder)
    if len(given := list(filter(None, (named, env)))) != 1:
        raise InputError("Give a script, as in `vecbench tune -- python train.py`, or one env: my_env.py:make_env")
    budget = pipeline.BUDGET_S if budget is None else budget
    trainer = pipeline.choose_trainer(trainer, settings.get("backends"))
    goal = Goal(budget, max_memory_mb, budget_start_s(budget), trainer)
    run = pipeline.plan_search(given[0], settings | {"budget": budget}, trainer)
    run.invocation = flags.invocation(context)
    with Display(goal.started_s + budget) as progress:
        folder = pipeline.tune(run, goal, out, progress)
    finish_with_run(folder)
