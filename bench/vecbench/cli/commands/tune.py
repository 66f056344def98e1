from typing import Annotated, Any

import typer

from vecbackends.protocol import Api
from vecbench.cli import flags
from vecbench.cli.clock import budget_start_s
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.tune import pipeline
from vecbench.errors import InputError
from vecbench.model import ENV_FORMS


@flags.with_settings(
    without=(*flags.ONLY_FOR_RUN, "envs", "batch_size", "seconds", "rounds"),
    defaults={"backends": "all that suit your trainer", "num_envs": "2, 4, 8 and so on"},
)
def command(
    context: typer.Context,
    settings: dict[str, Any],
    named: Annotated[str | None, typer.Argument(metavar="ENV", help=ENV_FORMS)] = None,
    env: Annotated[str | None, typer.Option(hidden=True)] = None,
    trainer: Annotated[Api | None, typer.Option("--for", help="Your trainer's API (sb3 if installed).")] = None,
    budget: flags.Budget = 120,
    max_memory_mb: Annotated[float | None, typer.Option(metavar="MB", help="For all processes together.")] = None,
    out: flags.Out = None,
) -> None:
    """Recommend a backend, num_envs and workers for one env.

    It tries the backends that your trainer can use, at several sizes. A list that you give limits the search.
    """
    if len(given := list(filter(None, (named, env)))) != 1:
        raise InputError("Name one env, such as: vecbench tune my_env.py:make_env")
    if max_memory_mb is not None and not max_memory_mb > 0:
        raise InputError("--max-memory-mb must be above 0.")
    trainer = pipeline.choose_trainer(trainer, settings.get("backends"))
    goal = pipeline.Goal(budget, max_memory_mb, budget_start_s(budget), trainer)
    run = pipeline.plan_search(given[0], settings | {"budget": budget}, trainer)
    run.invocation = flags.invocation(context)
    with Display(goal.started_s + budget) as progress:
        folder = pipeline.tune(run, goal, out, progress)
    finish_with_run(folder)
