"""The pipeline of `vecbench run`: preflight, checks, rounds, cold starts, profiles and training."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vecbench.measure import budgeted, checks, cold, runner, scheduler
from vecbench.measure.group import Round
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.profiling import recorder
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import RunFolder, claimed
from vecbench.model import Run, limits
from vecbench.plan import estimates
from vecbench.training import ppo_rounds

_REPORT_S, _REPORT_S_PER_ENV = 3.0, 1.5
_PROFILING = recorder.ProfileOptions("profiles", seconds=1, always_native=False)
_EXTRAS_SHARE = 0.25
"""The most of a budget that cold starts and profiles may take."""
_TRAINING_SHARE = 0.36
"""The most of it for the turns inside PPO."""


def _report_s(run: Run) -> float:
    return _REPORT_S + _REPORT_S_PER_ENV * len(run.plan.workloads)


def _extras_s(run: Run) -> float:
    cold_s = sum(estimates.setup_s(run, case, warm=False) for case in cold.due(run))
    return cold_s + recorder.estimate_s(run, recorder.due(run), _PROFILING)


def estimate_s(run: Run) -> float:
    """For all that the run still has to do."""
    if run.plan.adapts:
        return run.plan.budget_s or budgeted.usual_s(run) + _extras_s(run) + ppo_rounds.estimate_s(run)
    rounds = list(scheduler.planned_rounds(run))
    rounds_s = sum(estimates.launchers_s(run) + estimates.trials_s(run, round_.cases) for round_ in rounds)
    return min(
        run.plan.budget_s or math.inf, checks.estimate_s(run) + rounds_s + _extras_s(run) + ppo_rounds.estimate_s(run)
    )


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
        if time.monotonic() + recorder.estimate_s(run, [case], _PROFILING) > ends_s:
            skipped = True
            continue
        recorder.record_all(harness, [case], folder, _PROFILING)
    harness.launchers.drop_envs()
    if skipped:
        run.warn("The budget left no time for some figures of start-up and memory, or for some profiles.")


def _training_s(run: Run, available_s: float) -> float:
    return min(_TRAINING_SHARE * available_s, ppo_rounds.estimate_s(run))


def _narrow(harness: Harness, available_s: float) -> None:
    budgeted.narrow(harness, available_s - min(_EXTRAS_SHARE * available_s, _extras_s(harness.run)))


def rehearse(harness: Harness) -> None:
    """For --dry-run: try each env, and rule out the cases that a real run would."""
    run, start_s = harness.run, time.monotonic()
    preflight(harness, refuse_oversized=True)
    if run.plan.adapts and run.plan.budget_s:
        left_s = run.plan.budget_s - _report_s(run) - (time.monotonic() - start_s)
        _narrow(harness, left_s - _training_s(run, left_s))


def _measure_adaptively(harness: Harness, folder: RunFolder, ends_s: float | None) -> None:
    run, extras_s = harness.run, math.inf
    if ends_s is None:
        ends_s = time.monotonic() + budgeted.usual_s(run) + _extras_s(run)
        harness.progress.end_at(ends_s + ppo_rounds.estimate_s(run) + _report_s(run))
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
    live = run.live(run.plan.cases)
    for name, workload in run.plan.workloads.items():
        own, given = [case for case in live if case.env == name], run.suite | run.env_entry(name)
        if not own:
            continue
        own_s, setup_s = available_s * len(own) / len(live), budgeted.round_setup_s(run, own)
        if "seconds" not in given:
            seconds = (own_s / workload.rounds - setup_s) / len(own) / budgeted.TURN_COST
            run.plan.workloads[name] = replace(workload, seconds=min(max(seconds, 0.05), limits.MAX_SECONDS))
        elif "rounds" not in given:
            rounds = int(own_s / (setup_s + len(own) * workload.seconds * budgeted.TURN_COST))
            run.plan.workloads[name] = replace(workload, rounds=min(max(rounds, 1), limits.MAX_ROUNDS))


def _rounds_until(run: Run, ends_s: float) -> Iterator[Round]:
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
    is_resumed = bool(run.interfaces)  # Preflight notes them, before anything is stored.
    with claimed(out, resume=is_resumed), Harness(run, progress) as harness:
        if run.plan.budget_s:
            budget_s = max(run.plan.budget_s - run.elapsed_s, run.plan.budget_s / 2)
            ends_s = started_s + budget_s - min(_report_s(run), budget_s / 4)
            harness.progress.end_at(started_s + budget_s)
        preflight(harness, refuse_oversized=True)
        with runner.recording(harness, out, started_s) as folder:
            stepping_ends_s = ends_s and ends_s - _training_s(run, ends_s - time.monotonic())
            (_measure_adaptively if run.plan.adapts else _measure_evenly)(harness, folder, stepping_ends_s)
            ppo_rounds.train(harness, ends_s, folder.checkpoint)
    return folder.path
