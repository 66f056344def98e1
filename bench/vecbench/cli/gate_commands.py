"""`gate`, `compare` and `export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from vecbench.cli import options as o
from vecbench.cli.exits import exits
from vecbench.cli.progress import Display
from vecbench.commands.export import Format
from vecbench.report.terminal import make_console, print_grid
from vecbench.stats.verdicts import Comparison
from vecbench.storage import store

commands = typer.Typer()

_REPORT_S = 3.0

Tolerance = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[NAME=]SHARE",
        help="The loss that still passes (default 0.10). NAME is an env, a backend or a case_id. May be repeated.",
        show_default=False,
    ),
]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 3 if the result is inconclusive.")]
AllowMissing = Annotated[bool, typer.Option("--allow-missing", help="Don't fail for a case that only the base has.")]


def _print(outcome: Comparison, folder: Path, *, to_job_summary: bool = True) -> int:
    from vecbench.report import changes as output

    console = make_console()
    console.print(f"\nCompared {outcome.candidate} with {outcome.base}.\n")
    headings, rows = output.table(outcome)
    shown = [index for index in range(len(headings)) if console.width >= 130 or index < 5]
    print_grid(console, [headings[i] for i in shown], [[cells[i] for i in shown] for cells in rows], left_columns=2)
    console.print()
    for note in output.notes(outcome):
        console.print(note, style="yellow")
    if to_job_summary and (problem := output.add_to_job_summary(outcome)):
        make_console(stderr=True).print(problem, style="yellow")
    console.print(outcome.headline, style="bold red" if outcome.exit_code else "bold")
    console.print(f"Summary: {folder / 'gate.md'}")
    return outcome.exit_code


def show_gate(folder: Path, *, to_job_summary: bool = True) -> int:
    from vecbench.commands.gate.judge import judge
    from vecbench.report import changes as output
    from vecbench.stats.rows import make_rows
    from vecbench.storage.summary import write_csv

    run = store.read(folder)
    outcome = judge(run)
    output.write(folder, outcome, [])
    write_csv(folder, run, make_rows(run))
    return _print(outcome, folder, to_job_summary=to_job_summary)


@commands.command()
def gate(
    context: typer.Context,
    suite: o.Suite = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The commit to compare the working tree with.")
    ] = None,
    base_python: Annotated[str | None, typer.Option(metavar="PATH", help="The environment to compare with.")] = None,
    base_setup: Annotated[str | None, typer.Option(metavar="CMD", help="Builds the base's checkout.")] = None,
    tolerance: Tolerance = None,
    budget: o.Budget = 600,
    strict: Strict = False,
    allow_missing: AllowMissing = False,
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
    seconds: Annotated[o.One, o.seconds_option(0.25)] = None,
    timeout: o.Timeout = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    out: o.Out = None,
) -> None:
    """Fail if the working tree is slower than a commit, or this environment slower than another.

    Unless you say otherwise, it measures gym-sync with 8 envs.
    """
    with exits():
        from vecbench.commands.gate import pipeline
        from vecbench.commands.gate.sides import Base

        ends_s = o.budget_start_s(budget) + budget
        options = pipeline.GateOptions(
            tolerance or [], budget, ends_s - min(_REPORT_S, budget / 2), allow_missing, strict
        )
        with Display(make_console(stderr=True), ends_s) as progress:
            folder = pipeline.gate(
                suite, o.settings(context), Base(base, base_python, base_setup), options, out, progress
            )
        raise typer.Exit(show_gate(folder))


@commands.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="A B ...", help="Runs' folders, the baseline first.")],
    tolerance: Tolerance = None,
    speedups: Annotated[bool, typer.Option("--speedups", help="Compare speed-ups instead of rates.")] = False,
    strict: Strict = False,
    allow_missing: AllowMissing = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For its files (default: results/compare).")] = None,
) -> None:
    """Compare two stored runs. Given more, draw the trend and compare the latest two."""
    with exits():
        from vecbench.commands.compare import pipeline as history
        from vecbench.commands.compare import trend as charts
        from vecbench.commands.compare import unpaired
        from vecbench.plan.tolerances import Tolerances
        from vecbench.report import changes as output

        stored = history.read_runs(runs)
        outcome = unpaired.compare(
            stored[-2],
            stored[-1],
            Tolerances.parse(tolerance or []),
            speedups=speedups,
            allow_missing=allow_missing,
            strict=strict,
        )
        folder = history.open_folder(out)
        trend = charts.draw_trend(folder, stored) if len(stored) > 2 else None
        output.write(folder, outcome, [trend] if trend else [])
        code = _print(outcome, folder)
        if trend:
            make_console().print(f"Trend of {len(stored)} runs: {folder / 'trend.png'}")
        raise typer.Exit(code)


@commands.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    kind: Annotated[Format, typer.Option("--format", help="The service that will read it.")],
) -> None:
    """Print a run's steps per second as JSON, for github-action-benchmark or Bencher."""
    with exits():
        from vecbench.commands import export as exports

        print(json.dumps(exports.export(store.read(store.folder_of(folder)), kind), indent=2))
