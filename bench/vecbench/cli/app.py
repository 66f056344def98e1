"""The commands. Each reads its flags and hands over."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vecbackends.protocol import Api
from vecbench.cli import gate_commands, views, why_commands
from vecbench.cli import options as o
from vecbench.cli.exits import exits
from vecbench.cli.progress import Display
from vecbench.commands.run import pipeline as running
from vecbench.errors import InputError
from vecbench.measure.harness import Harness
from vecbench.report.terminal import make_console
from vecbench.storage import store

app = typer.Typer(
    help="Find out which vectorized env backend is fastest for your env on your machine.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(why_commands.commands)
app.add_typer(gate_commands.commands)


@app.command()
def run(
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
    budget: Annotated[
        o.One, o.option("--budget", "SECONDS", "For the whole command (default: about 4 s a case).", "Measuring")
    ] = None,
    seconds: o.Seconds = None,
    rounds: o.Rounds = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    out: o.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, with time and memory.")] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Add py-spy profiles of each backend.")] = False,
    no_interleave: Annotated[bool, typer.Option("--no-interleave", help="Run trials one after another.")] = False,
) -> None:
    """Measure backends, say which is fastest, and write charts.

    Time goes to the cases whose answer is open. With --rounds or --seconds, every case gets the same.
    """
    with exits(lambda folder: f" Finish with: vecbench run --resume --out {shlex.quote(str(folder))}"):
        flags = o.settings(context) | ({"interleave": False} if no_interleave else {})
        flags |= {"profile": True} if profile else {}
        flags |= {"budget": budget} if budget is not None else {}
        started_s = o.command_start_s()
        planned, folder = running.open_run(suite, flags, out, resume)
        if not resume and planned.suite_folder is None:
            planned.invocation = o.invocation(context)
        with Display(make_console(stderr=True)) as progress:
            if dry_run:
                with Harness(planned, progress) as harness:
                    running.rehearse(harness)
            else:
                folder = running.measure(planned, folder, progress, started_s)
        raise typer.Exit(views.show_plan(planned) if dry_run or folder is None else views.show_run(folder))


@app.command()
def tune(
    context: typer.Context,
    named: Annotated[str | None, typer.Argument(metavar="ENV", help=o.ENV_FORMS)] = None,
    env_flag: Annotated[str | None, typer.Option("--env", hidden=True)] = None,
    backend: o.Backend = None,
    num_envs: o.NumEnvs = None,
    workers: o.Workers = None,
    envs_per_worker: o.EnvsPerWorker = None,
    start_method: o.StartMethod = None,
    policy_ms: o.PolicyMs = None,
    env_kwargs: o.EnvKwargs = None,
    wrapper: o.Wrapper = None,
    actions: o.Actions = None,
    backend_kwargs: o.BackendKwargs = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    trainer: Annotated[Api | None, typer.Option("--for", help="Your trainer's API (sb3 if installed).")] = None,
    budget: o.Budget = 120,
    max_memory_mb: Annotated[float | None, typer.Option(metavar="MB", help="For all processes together.")] = None,
    out: o.Out = None,
) -> None:
    """Recommend a backend, num_envs and workers for one env. Axes that you give stay fixed."""
    with exits():
        if len(given := list(filter(None, (named, env_flag)))) != 1:
            raise InputError("Name one env, such as: vecbench tune my_env.py:make_env")
        if max_memory_mb is not None and not max_memory_mb > 0:
            raise InputError("--max-memory-mb must be above 0.")
        from vecbench.commands.tune import pipeline as tuning

        flags = o.settings(context)
        trainer = tuning.choose_trainer(trainer, backend)
        goal = tuning.Goal(budget, max_memory_mb, o.budget_start_s(budget), trainer)
        planned = tuning.plan_search(given[0], flags | {"budget": budget}, trainer)
        planned.invocation = o.invocation(context)
        with Display(make_console(stderr=True), goal.started_s + budget) as progress:
            folder, snippet = tuning.tune(planned, goal, out, progress)
        raise typer.Exit(views.show_tuning(folder, snippet))


@app.command()
def verify(
    context: typer.Context,
    env: o.Env = None,
    backend: o.Backend = None,
    start_method: o.StartMethod = None,
    env_kwargs: o.EnvKwargs = None,
    wrapper: o.Wrapper = None,
    actions: o.Actions = None,
    backend_kwargs: o.BackendKwargs = None,
    timeout: o.Timeout = None,
) -> None:
    """Check that backends do the same work, on the default suite's envs or on yours."""
    with exits():
        from vecbench.commands.verify import verify_backends

        flags = o.settings(context)
        with Display(make_console(stderr=True)) as progress:
            checked = verify_backends(flags, progress)
        raise typer.Exit(views.show_checks(checked))


@app.command()
def doctor() -> None:
    """Show the CPU budget, noise and real parallelism, versions, and what would distort a run."""
    with exits():
        from vecbench.commands.doctor import examine

        with Display(make_console(stderr=True)) as progress:
            found = examine(progress)
        views.show_examination(found)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    backend: Annotated[
        o.Many, o.option("--backend", "B", "Show only these. Repeat it, or give a comma list.", None)
    ] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Write each chart as a PDF too.")] = False,
    out: Annotated[
        Path | None, o.option("--out", "DIR", "Default: DIR, or DIR/selection with --backend.", None)
    ] = None,
) -> None:
    """Draw a stored run's table, charts and pages again."""
    with exits():
        folder = store.folder_of(folder)
        others: dict[str, Callable[[Path], object]] = {
            "gate": partial(gate_commands.show_gate, to_job_summary=False),
            "profile": why_commands.show_profiles,
            "explain": why_commands.show_training,
        }
        if (command := store.read(folder).command) not in others:
            views.show_selection(folder, backend, out, pdf)
        elif backend or pdf or out:
            raise InputError(f"--backend, --pdf and --out are for runs of `vecbench run`, not of `vecbench {command}`.")
        else:
            others[command](folder)


@app.command("list")
def list_() -> None:
    """List envs, backends and suites, and how to get those that are missing."""
    with exits():
        views.show_catalogue()
