"""`profile` and `explain`."""

from pathlib import Path
from typing import Annotated

import typer

from vecbench.cli import Exit, views
from vecbench.cli import options as o
from vecbench.cli.exits import exits
from vecbench.cli.progress import Display
from vecbench.model.run import Learner
from vecbench.plan.budget import read_budget
from vecbench.report import findings
from vecbench.report.terminal import make_console, print_grid
from vecbench.storage import store

commands = typer.Typer()

_TRAINING = "Training"


def show_profiles(folder: Path) -> Exit:
    from vecbench.report import profiles
    from vecbench.report.style import Output

    run, console = store.read(folder), make_console()
    chart = profiles.write(Output(folder), run)
    views.print_profiles(console, run)
    code = views.print_left_out(console, run)
    if chart is None:
        return code or Exit.BAD_INPUT
    console.print(f"Flame graphs, breakdown.csv and {chart.stem}.png: {folder}")
    return Exit.FAULT if any(record.profile_error for record in run.records.values()) else code


def show_training(folder: Path) -> Exit:
    from vecbench.commands.explain import output, words

    run, console = store.read(folder), make_console()
    assert run.learner is not None
    views.write_summary(folder)
    groups = output.write(folder, run)
    for peers in groups:
        console.print(f"\n{words.heading(run.learner, peers[0])}", style="bold")
        print_grid(console, *output.table(peers), left_columns=1)
        console.print("", *words.findings(run, peers), sep="\n")
    console.print()
    code = views.print_left_out(console, run)
    for warning in findings.run_warnings(run):
        console.print(f"Warning: {warning}", style="yellow")
    if groups:
        console.print(f"explain.csv and explain.png: {folder}")
    return code


@commands.command()
def profile(
    context: typer.Context,
    suite: o.Suite = None,
    env: o.Env = None,
    backend: o.Backend = None,
    num_envs: o.NumEnvs = None,
    workers: o.Workers = None,
    envs_per_worker: o.EnvsPerWorker = None,
    batch_size: o.BatchSize = None,
    start_method: o.StartMethod = None,
    policy_ms: o.PolicyMs = None,
    env_kwargs: o.EnvKwargs = None,
    wrapper: o.Wrapper = None,
    actions: o.Actions = None,
    backend_kwargs: o.BackendKwargs = None,
    seconds: Annotated[o.One, o.seconds_option(3)] = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Its folder (default: a new one in profiles/).")
    ] = None,
) -> None:
    """Record py-spy profiles of the step loop, and say where the caller and the workers spend their time."""
    with exits():
        from vecbench.commands.profile import pipeline

        with Display(make_console(stderr=True)) as progress:
            folder = pipeline.profile(suite, o.settings(context), out, progress)
        raise typer.Exit(show_profiles(folder))


@commands.command()
def explain(
    context: typer.Context,
    suite: o.Suite = None,
    algo: Annotated[str, o.option("--algo", "A", "ppo (default), a2c or module:Class.", _TRAINING)] = "ppo",
    algo_kwargs: Annotated[o.One, o.option("--algo-kwargs", "JSON", "On top of the Zoo's settings.", _TRAINING)] = None,
    policy: Annotated[
        o.One, o.option("--policy", "NAME", "Such as CnnPolicy (default: by the spaces).", _TRAINING)
    ] = None,
    normalize: Annotated[
        bool | None, typer.Option(help="Use VecNormalize (default: for MuJoCo).", rich_help_panel=_TRAINING)
    ] = None,
    torch_threads: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Default: the CPU budget.", rich_help_panel=_TRAINING)
    ] = None,
    device: Annotated[str, o.option("--device", "D", "For torch: auto (default), cpu or cuda.", _TRAINING)] = "auto",
    env: o.Env = None,
    backend: o.Backend = None,
    num_envs: o.NumEnvs = None,
    workers: o.Workers = None,
    envs_per_worker: o.EnvsPerWorker = None,
    start_method: o.StartMethod = None,
    env_kwargs: o.EnvKwargs = None,
    wrapper: o.Wrapper = None,
    actions: o.Actions = None,
    backend_kwargs: o.BackendKwargs = None,
    seconds: Annotated[o.One, o.seconds_option(4)] = None,
    rounds: Annotated[o.One, o.rounds_option(3)] = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    out: o.Out = None,
) -> None:
    """Train with Stable-Baselines3 on each backend, and say how much a faster one can gain."""
    with exits():
        from vecbench.commands.explain import pipeline

        learner = Learner(
            algo=algo if ":" in algo else algo.lower(),
            kwargs=o.json_object("--algo-kwargs", algo_kwargs) or {},
            policy=policy,
            normalize=normalize,
            torch_threads=torch_threads or read_budget().whole_cpus,
            device=device,
        )
        with Display(make_console(stderr=True)) as progress:
            folder = pipeline.explain(suite, o.settings(context), learner, out, progress)
        raise typer.Exit(show_training(folder))
