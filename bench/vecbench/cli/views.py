"""What each command prints, and the exit code that goes with it."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.syntax import Syntax

from vecbackends import registry
from vecbench.cli import Exit
from vecbench.cli.options import ENV_FORMS
from vecbench.cli.progress import duration
from vecbench.commands.run import pipeline as running
from vecbench.envs.families import FAMILIES
from vecbench.model.env import SYNTHETIC
from vecbench.model.grouping import grouped
from vecbench.model.run import Run, Status
from vecbench.model.text import counted
from vecbench.plan import estimates
from vecbench.plan.builtin import SUITES
from vecbench.report import answer, wording
from vecbench.report.sections import Section, only_backends
from vecbench.report.terminal import make_console, print_grid, print_run
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.folders import derived_folder

if TYPE_CHECKING:
    from vecbench.commands.doctor import Examination


def _exit_code(statuses: Iterable[Status]) -> Exit:
    seen = set(statuses)
    if any(status.is_fault for status in seen):
        return Exit.FAULT
    return Exit.FINE if Status.OK in seen else Exit.BAD_INPUT


def _statuses(run: Run) -> list[Status]:
    return [record.failure.status if record.failure else Status.OK for record in run.records.values()]


def write_summary(folder: Path) -> None:
    from vecbench.storage.summary import write_csv

    run = store.read(folder)
    write_csv(folder, run, make_rows(run))


def print_left_out(console: Console, run: Run) -> Exit:
    """Say why cases have been ruled out, and return the exit code that they make."""
    left_out = [(c.env, c.entry, failure) for c in run.plan.cases if (failure := run.record(c).failure)]
    for line in dict.fromkeys(f"{env}: {f.status}, {entry}: {f.reason}" for env, entry, f in left_out):
        console.print(line, style="dim")
    return _exit_code(_statuses(run))


def print_profiles(console: Console, run: Run) -> None:
    from vecbench.report import profiles

    headings, rows = profiles.table(run)
    if rows:
        console.print()
        print_grid(console, headings, rows, left_columns=2)
        console.print()
    for note in profiles.notes(run):
        console.print(note)


def _show(
    folder: Path, backends: list[str] | None = None, out: Path | None = None, pdf: bool = False
) -> tuple[Run, list[Section]]:
    # Imported late: pandas and matplotlib would slow every command's start, and share pages with cold trials.
    from vecbench.report.pages import publish
    from vecbench.report.style import Output

    (run, sections), console = publish(folder, backends, Output(out or folder, pdf)), make_console()
    print_run(console, run, sections)
    if run.suite.get("profile") is True:
        print_profiles(console, run)
    elif any(record.profile or record.profile_error for record in run.records.values()):
        console.print("The report also has profiles of where a step's time goes.")
    console.print(f"Report: {(out or folder) / 'report.html'}")
    return run, sections


def show_run(folder: Path) -> Exit:
    return _exit_code(row.status for section in _show(folder)[1] for row in section.rows)


def show_selection(folder: Path, backends: list[str] | None, out: Path | None, pdf: bool) -> None:
    """A report of some backends goes to a folder of its own, so that the run's stays whole."""
    only_backends(store.read(folder), backends)
    _show(folder, backends, derived_folder(out or folder / "selection") if out or backends else None, pdf)


def show_tuning(folder: Path, snippet: str | None) -> Exit:
    (run, (section,)), console = _show(folder), make_console()
    code = _exit_code(row.status for row in section.rows)
    if snippet is None or section.ranking is None:
        make_console(stderr=True).print("Error: no case can be recommended. The reasons are above.", style="red")
        return code or Exit.BAD_INPUT
    advice, *reasons = answer.recommendation(run, section, section.ranking)
    console.print(f"\n{advice}", style="bold")
    console.print(*reasons, "", sep="\n")
    if console.is_terminal:
        highlighted = Syntax(snippet, "python", theme="ansi_dark", background_color="default").highlight(snippet)
        console.print(highlighted)
    else:
        console.print(snippet)
    console.print(f"# Saved as {folder / 'snippet.py'}")
    return code


def show_plan(run: Run) -> Exit:
    console, rows, live = make_console(), [], run.live(run.plan.cases)
    for case in live:
        workload = run.plan.workloads[case.env]
        time_s = workload.rounds * estimates.trial_s(run, case, workload.seconds)
        time_text = "as needed" if run.plan.adapts else duration(time_s)
        axes = [case.env, case.entry, str(case.num_envs), str(case.workers), case.start_method or ""]
        rows.append([*axes, f"{case.policy_ms:g}", time_text, wording.number(estimates.memory_mb(run, case))])
    headings = ["env", "backend", "envs", "workers", "start", "policy ms", "time", "MB in your script"]
    print_grid(console, headings, rows, left_columns=2)
    code = print_left_out(console, run)
    peak_mb = running.peak_memory_mb(run)
    console.print(
        f"\n{counted(len(live), 'case')} to measure, {len(run.plan.cases) - len(live):,} left out. Estimated time: "
        f"{duration(running.estimate_s(run))}. Estimated peak memory: {wording.number(peak_mb)} MB of "
        f"{run.machine.budget.memory_mb:,.0f} MB (trials share their imports). Nothing was measured or written."
    )
    return code


def show_checks(run: Run) -> Exit:
    rows = []
    for (env, backend, method), cases in grouped(run.plan.cases, lambda c: (c.env, c.entry, c.start_method)).items():
        record = run.record(cases[0])
        status, detail = (record.failure.status, record.failure.reason) if record.failure else (Status.OK, record.check)
        rows.append([env, f"{backend}, {method}" if method else backend, str(status), detail or ""])
    print_grid(make_console(), ["env", "backend", "status", "finding"], rows)
    return _exit_code(_statuses(run))


def show_examination(found: "Examination") -> None:
    console, machine = make_console(), found.machine
    rows = [
        [
            "CPU",
            f"{machine.cpu}: {machine.logical_cpus} logical, {machine.physical_cores or 'unknown'} physical",
        ],
        ["CPU budget", f"{machine.budget.cpus:g}, from {machine.budget.cpus_source}"],
        ["Memory budget", f"{machine.budget.memory_mb:,.0f} MB, from {machine.budget.memory_source}"],
        [
            "Noise",
            f"{found.noise:.1%} between slices of the same work; {found.steal_share:.1%} of CPU time stolen",
        ],
    ]
    if found.parallelism:
        workers = math.ceil(machine.budget.cpus)
        gain = wording.with_interval(found.parallelism, ratio=True)
        rows.append(["Real parallelism", f"{workers} independent processes do {gain} the work of one"])
    else:
        rows.append(["Real parallelism", "none: the budget is one CPU"])
    rows += [["py-spy", found.profiler], ["System", machine.system], *map(list, machine.versions.items())]
    print_grid(console, ["", "this machine"], rows)
    console.print()
    for warning in found.warnings:
        console.print(f"Warning: {warning}", style="yellow")
    if not found.warnings:
        console.print("Nothing found that would distort a run.")


def _backend_row(name: str) -> list[str]:
    try:
        backend = registry.get(name)
    except Exception as error:
        return [name, "A plug-in", f"can't be loaded: {error!r}"]
    return [name, backend.summary, backend.missing() or "ready"]


def show_catalogue() -> None:
    console = make_console()
    envs = [[family.name, family.examples, family.missing() or "ready"] for family in FAMILIES]
    envs.append([SYNTHETIC, "kwargs: step_ms, jitter, reset_ms, episode_steps, obs_bytes, sleep", "ready"])
    envs.append(["your own", ENV_FORMS, "ready"])
    print_grid(console, ["envs", "for --env", "state"], envs)
    console.print()
    print_grid(console, ["backend", "what it is", "state"], map(_backend_row, registry.locations()))
    console.print()
    print_grid(console, ["suite", "what it measures"], [[name, make.__doc__ or ""] for name, make in SUITES.items()])
