from functools import partial
from typing import Annotated, Any

import typer

from vecbench.cli import flags, training
from vecbench.cli.exits import finish_with_run
from vecbench.cli.progress import Display
from vecbench.commands.explain import explain_script, pipeline
from vecbench.training.records import Learner

PARSER = training.TakesAScript
_training = partial(typer.Option, rich_help_panel="Training")


@flags.with_settings(without=(*flags.ONLY_FOR_RUN, "batch_size", "policy_ms"), defaults=pipeline.defaults())
def command(
    context: typer.Context,
    settings: dict[str, Any],
    suite: flags.Suite = None,
    algo: Annotated[str, _training(help="ppo, a2c or module:Class.")] = "ppo",
    algo_kwargs: Annotated[str | None, _training(metavar="JSON", help="On top of the RL Zoo's settings.")] = None,
    policy: Annotated[str | None, _training(help="Such as CnnPolicy (default: by the spaces).")] = None,
    normalize: Annotated[bool | None, _training(help="Use VecNormalize (default: for MuJoCo).")] = None,
    torch_threads: Annotated[int | None, _training(min=1, max=1024, help="Default: torch's own.")] = None,
    device: Annotated[str, _training(help="For torch: auto, cpu or cuda.")] = "auto",
    budget: training.Budget = None,
    in_place: training.InPlace = False,
    protection: training.Protection = None,
    out: flags.Out = None,
) -> None:
    """Say how much of training is spent stepping, and so how much a faster backend can gain.

    `vecbench explain -- python train.py` watches your script. With --env, it trains Stable-Baselines3 on each backend.
    """
    training.run_if_given(context, explain_script.BUDGET_S if budget is None else budget, explain_script.explain)
    training.refuse_budget(budget)
    name, kwargs = algo if ":" in algo else algo.lower(), flags.json_object("--algo-kwargs", algo_kwargs) or {}
    learner = Learner(name, kwargs, policy, normalize, torch_threads, device)
    with Display() as progress:
        folder = pipeline.explain(suite, settings, learner, out, progress)
    finish_with_run(folder)
