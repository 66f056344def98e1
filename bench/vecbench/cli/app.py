"""The commands. Each reads its flags and hands over."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import psutil
import typer

from vecbackends.protocol import Api
from vecbench import runner
from vecbench.cli import Exit, views
from vecbench.cli import options as o
from vecbench.cli.progress import Display
from vecbench.errors import InputError
from vecbench.measure.lab import Lab
from vecbench.measure.preflight import preflight
from vecbench.plan import limits
from vecbench.report.terminal import make_console
from vecbench.results import store

app = typer.Typer(
    help="Find out which vectorized env backend is fastest for your env on your machine.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


@contextmanager
def _exits(after_stop: Callable[[Path], str] = lambda _: "") -> Iterator[None]:
    """Turns the user's errors and interruptions into one message and an exit code."""
    try:
        yield
    except InputError as error:
        make_console(stderr=True).print(f"Error: {error}", style="red")
        raise typer.Exit(Exit.BAD_INPUT) from None
    except KeyboardInterrupt as stop:
        detail = ""
        if isinstance(stop, runner.StoppedError):
            views.write_summary(stop.folder)
            detail = f" {stop}{after_stop(stop.folder)}"
        make_console(stderr=True).print(f"Interrupted.{detail}")
        raise typer.Exit(Exit.INTERRUPTED) from None


@app.command()
def run(
    suite: Annotated[str | None, typer.Argument(help="default, quick, full, crossover or a TOML file.")] = None,
    env: o.Env = None,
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
    seconds: o.Seconds = None,
    rounds: o.Rounds = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    out: o.Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, with time and memory.")] = False,
    no_interleave: Annotated[bool, typer.Option("--no-interleave", help="Run trials one after another.")] = False,
) -> None:
    """Measure backends, print a ranked table, and write charts."""
    with _exits(lambda folder: f" Finish with: vecbench run --resume --out {shlex.quote(str(folder))}"):
        flags = o.settings(
            envs=env, backends=backend, num_envs=num_envs, workers=workers, envs_per_worker=envs_per_worker,
            start_method=start_method, policy_ms=policy_ms, env_kwargs=env_kwargs, wrappers=wrapper,
            actions=actions, backend_kwargs=backend_kwargs, seconds=seconds, rounds=rounds, timeout=timeout,
            seed=seed, threads=threads, interleave=False if no_interleave else None,
        )  # fmt: skip
        planned, folder = runner.open_run(suite, flags, out, resume)
        with Display(make_console(stderr=True)) as progress:
            if dry_run:
                with Lab(planned, progress) as lab:
                    preflight(lab)
            else:
                folder = runner.measure(planned, folder, progress)
        raise typer.Exit(views.show_plan(planned) if dry_run or folder is None else views.show_run(folder))


@app.command()
def tune(
    env: Annotated[str | None, typer.Argument(help=o.ENV_FORMS)] = None,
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
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="For the whole command.")] = 120,
    max_memory_mb: Annotated[float | None, typer.Option(metavar="MB", help="For all processes together.")] = None,
    out: o.Out = None,
) -> None:
    """Recommend a backend, num_envs and workers for one env. Axes that you give stay fixed."""
    with _exits():
        if len(named := list(filter(None, (env, env_flag)))) != 1:
            raise InputError("Name one env, such as: vecbench tune my_env.py:make_env")
        if not 0 < budget <= limits.MAX_TIMEOUT_S:
            raise InputError(f"--budget must be above 0 and at most {limits.MAX_TIMEOUT_S:,} seconds.")
        if max_memory_mb is not None and not max_memory_mb > 0:
            raise InputError("--max-memory-mb must be above 0.")
        from vecbench.tuning import tune as tuning

        flags = o.settings(
            backends=backend, num_envs=num_envs, workers=workers, envs_per_worker=envs_per_worker,
            start_method=start_method, policy_ms=policy_ms, env_kwargs=env_kwargs, wrappers=wrapper,
            actions=actions, backend_kwargs=backend_kwargs, timeout=timeout, seed=seed, threads=threads,
        )  # fmt: skip
        # Until now this process has only imported, so its CPU time is about its age.
        goal = tuning.Goal(budget, max_memory_mb, time.monotonic() - sum(psutil.Process().cpu_times()[:2]))
        planned = tuning.plan_search(named[0], flags, trainer)
        with Display(make_console(stderr=True), goal.started_s + budget) as progress:
            folder, snippet = tuning.tune(planned, goal, out, progress)
        raise typer.Exit(views.show_tuning(folder, snippet))


@app.command()
def verify(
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
    with _exits():
        from vecbench.diagnostics import verify_backends

        flags = o.settings(
            envs=env, backends=backend, start_method=start_method, env_kwargs=env_kwargs, wrappers=wrapper,
            actions=actions, backend_kwargs=backend_kwargs, timeout=timeout,
        )  # fmt: skip
        with Display(make_console(stderr=True)) as progress:
            checked = verify_backends(flags, progress)
        raise typer.Exit(views.show_checks(checked))


@app.command()
def doctor() -> None:
    """Show the CPU budget, noise and real parallelism, versions, and what would distort a run."""
    with _exits():
        from vecbench.diagnostics import examine

        with Display(make_console(stderr=True)) as progress:
            found = examine(progress)
        views.show_examination(found)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Draw a stored run's table, charts and pages again."""
    with _exits():
        views.show_run(store.folder_of(folder))


@app.command("list")
def list_() -> None:
    """List envs, backends and suites, and how to get those that are missing."""
    with _exits():
        views.show_catalogue()
