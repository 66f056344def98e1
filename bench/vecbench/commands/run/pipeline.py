"""The pipeline of `vecbench run`: preflight, checks, rounds, cold starts and profiles."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vecbench.errors import InputError
from vecbench.measure import budgeted, checks, cold, runner, scheduler
from vecbench.measure.harness import Harness, Progress
from vecbench.measure.machine import describe_machine
from vecbench.measure.preflight import preflight
from vecbench.measure.profiling import recorder
from vecbench.measure.run_folder import RunFolder
from vecbench.model import limits
from vecbench.model.grouping import grouped
from vecbench.model.run import FORMAT, Run
from vecbench.plan import estimates
from vecbench.plan.budget import read_budget
from vecbench.storage import store
from vecbench.storage.folders import LATEST, require_usable

_REPORT_S, _REPORT_S_PER_ENV = 3.0, 1.5
_EXTRAS_SHARE = 0.25
"""The most of a budget that cold starts and profiles may take."""


def _is_same_work(asked: Run, stored: Run) -> bool:
    """The budget may differ, and so may what was derived from it."""

    def but_budget(run: Run) -> dict[str, Any]:
        return {key: value for key, value in run.suite.items() if key != "budget"}

    if (asked.plan.cases, asked.plan.interleave) != (stored.plan.cases, stored.plan.interleave):
        return False
    return asked.plan.workloads == stored.plan.workloads or but_budget(asked) == but_budget(stored)


def _resumed(folder: Path, asked: Run | None) -> Run:
    """The stored run, if more trials would be comparable with those it has."""
    runner.require_linux()
    run, now = store.read(folder, restore_home=True), describe_machine(read_budget())
    if run.command != "run":
        raise InputError(f"{folder} is from `vecbench {run.command}`, which can't be resumed. Start it again.")
    if asked is not None and not _is_same_work(asked, run):
        raise InputError(
            f"{folder} was started with another suite or other flags. Resume it with none, or choose another --out."
        )
    before = {"CPU": run.machine.cpu, "CPU budget": run.machine.budget.cpus, **run.machine.versions}
    after = {"CPU": now.cpu, "CPU budget": now.budget.cpus, **now.versions}
    if changes := [
        f"{key} {before.get(key)} is now {after.get(key)}" for key in before if before[key] != after.get(key)
    ]:
        raise InputError(f"Can't resume {folder} on another setup: {'; '.join(changes)}. Start a new run.")
    if now.commit != run.machine.commit:
        run.warn(f"Resumed at commit {now.commit}, so the rounds may have measured different code.")
    if asked is not None and asked.plan.budget_s:
        run.plan = replace(run.plan, budget_s=asked.plan.budget_s)
    if not run.finished:
        run.format = FORMAT
    return run


def open_run(
    source: runner.Source, flags: Mapping[str, Any], out: Path | None, resume: bool
) -> tuple[Run, Path | None]:
    """The run to measure, and its folder if that is settled."""
    asked = runner.new_run(source, flags) if source is not None or flags or not resume else None
    if resume and out is None and LATEST.is_dir():
        out = LATEST.parent / LATEST.readlink() if LATEST.is_symlink() else LATEST
    require_usable(out, resume=resume)
    if resume and out is not None and (out / store.RUN_FILE).exists():
        return _resumed(out, asked), out
    if asked is None:
        raise InputError(f"There is no run to resume in {out or LATEST}. Give the first command again.")
    return asked, out


def _report_s(run: Run) -> float:
    return _REPORT_S + _REPORT_S_PER_ENV * len(run.plan.workloads)


def _extras_s(run: Run) -> float:
    cold_s = sum(estimates.setup_s(run, case, warm=False) for case in cold.due(run))
    return cold_s + recorder.estimate_s(run, recorder.due(run))


def estimate_s(run: Run) -> float:
    """For all that the run still has to do."""
    if run.plan.adapts:
        return run.plan.budget_s or budgeted.usual_s(run) + _extras_s(run)
    rounds = list(scheduler.planned_rounds(run))
    rounds_s = sum(estimates.launchers_s(run) + round_.estimate_s(run, round_.cases) for round_ in rounds)
    return min(run.plan.budget_s or math.inf, checks.estimate_s(run) + rounds_s + _extras_s(run))


def peak_memory_mb(run: Run) -> float:
    """The larger of the largest group with its launchers, and one cold start."""
    by_env = grouped(run.live(run.plan.cases), lambda case: case.env).values()
    groups = [group for cases in by_env for group in scheduler.groups_of(run, cases, cases)]
    together = [sum(estimates.memory_mb(run, case, warm=True) for case in group) for group in groups]
    launchers_mb = sum({footprint.total_mb for footprint in run.footprints.values()})
    alone = [estimates.memory_mb(run, case) for case in cold.due(run)]
    return min(max([launchers_mb + max(together, default=0), *alone]), run.machine.budget.memory_mb)


def _measure_extras(harness: Harness, folder: RunFolder, ends_s: float) -> None:
    """Cold starts and profiles, as far as they can be done by `ends_s`."""
    run, skipped = harness.run, False
    for case in cold.due(run):
        if time.monotonic() + estimates.setup_s(run, case, warm=False) > ends_s:
            skipped = True
            continue
        cold.measure(harness, case)
        folder.checkpoint(always=False)
    for case in recorder.due(run):
        if time.monotonic() + recorder.estimate_s(run, [case]) > ends_s:
            skipped = True
            continue
        recorder.record_all(harness, [case], folder, "profiles")
    harness.launchers.drop_envs()
    if skipped:
        run.warn("The budget left no time for some figures of start-up and memory, or for some profiles.")


def _narrow(harness: Harness, available_s: float) -> None:
    budgeted.narrow(harness, available_s - min(_EXTRAS_SHARE * available_s, _extras_s(harness.run)))


def rehearse(harness: Harness) -> None:
    """For --dry-run: try each env, and rule out the cases that a real run would."""
    run, start_s = harness.run, time.monotonic()
    preflight(harness)
    if run.plan.adapts and run.plan.budget_s:
        _narrow(harness, run.plan.budget_s - _report_s(run) - (time.monotonic() - start_s))


def _measure_adaptively(harness: Harness, folder: RunFolder, ends_s: float | None) -> None:
    run, extras_s = harness.run, math.inf
    if ends_s is None:
        ends_s = time.monotonic() + estimate_s(run)
        harness.progress.end_at(ends_s + _report_s(run))
        checks.check_all(harness)
    else:
        extras_s = _EXTRAS_SHARE * (ends_s - time.monotonic())
        _narrow(harness, ends_s - time.monotonic())
        budgeted.check(harness, ends_s - time.monotonic())
    folder.checkpoint()
    search = budgeted.Search(run, budgeted.SearchGoal(), ends_s)
    scheduler.run_rounds(harness, search.survey(min(extras_s, _extras_s(run))), folder.checkpoint)
    # These come before the finals, which can then use whatever time is left.
    _measure_extras(harness, folder, time.monotonic() + extras_s)
    scheduler.run_rounds(harness, search.finals(), folder.checkpoint)


def _fill_budget(run: Run, available_s: float) -> None:
    """Choose `seconds` or `rounds` to fill the time, for each env that was given only the other."""
    entries = dict(zip(run.plan.workloads, run.suite["envs"], strict=True))
    live = run.live(run.plan.cases)
    for name, workload in run.plan.workloads.items():
        own, given = [case for case in live if case.env == name], {**run.suite, **entries[name]}
        if not own:
            continue
        own_s, setup_s = available_s * len(own) / len(live), budgeted.round_setup_s(run, own)
        if "seconds" not in given:
            seconds = (own_s / workload.rounds - setup_s) / len(own) / budgeted.TURN_COST
            run.plan.workloads[name] = replace(workload, seconds=min(max(seconds, 0.05), limits.MAX_SECONDS))
        elif "rounds" not in given:
            rounds = int(own_s / (setup_s + len(own) * workload.seconds * budgeted.TURN_COST))
            run.plan.workloads[name] = replace(workload, rounds=min(max(rounds, 1), limits.MAX_ROUNDS))


def _rounds_until(run: Run, ends_s: float) -> Iterator[scheduler.Round]:
    last_s = 0.0
    for round_ in scheduler.planned_rounds(run):
        start_s = time.monotonic()
        if last_s and start_s + last_s > ends_s:
            run.warn(f"The budget ran out before round {round_.number + 1}. Raise --budget, or lower --seconds.")
            return
        yield round_
        last_s = time.monotonic() - start_s


def _measure_evenly(harness: Harness, folder: RunFolder, ends_s: float | None) -> None:
    """Every case gets the same rounds and seconds."""
    run = harness.run
    harness.progress.expect(estimate_s(run))
    checks.check_all(harness)
    if ends_s is not None and not any(record.trials for record in run.records.values()):
        left_s = ends_s - time.monotonic()
        _fill_budget(run, left_s - min(_EXTRAS_SHARE * left_s, _extras_s(run)))
    folder.checkpoint()
    scheduler.run_rounds(harness, _rounds_until(run, ends_s or math.inf), folder.checkpoint)
    _measure_extras(harness, folder, ends_s or math.inf)


def measure(run: Run, out: Path | None, progress: Progress | None = None, started_s: float | None = None) -> Path:
    """Do whatever the run still lacks, and return its folder.

    `started_s` is when the budget began, on the monotonic clock. A resumed run gets what is left of its budget,
    and at least half.
    """
    if run.finished and out is not None:
        return out
    started_s, ends_s = started_s or time.monotonic(), None
    runner.note_machine_warnings(run)
    with Harness(run, progress) as harness:
        if run.plan.budget_s:
            budget_s = max(run.plan.budget_s - run.elapsed_s, run.plan.budget_s / 2)
            ends_s = started_s + budget_s - min(_report_s(run), budget_s / 4)
            harness.progress.end_at(started_s + budget_s)
        preflight(harness)
        with runner.recording(harness, out, started_s) as folder:
            (_measure_adaptively if run.plan.adapts else _measure_evenly)(harness, folder, ends_s)
    return folder.path
