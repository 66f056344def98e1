"""Tries `background_reset` beside the pick. It is never recommended, since only the user knows if it suits the env."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from vecbackends.process import system
from vecbench.measure import budgeted, preflight, scheduler
from vecbench.measure.group import Round, Stage
from vecbench.measure.harness import Harness
from vecbench.model import Case, CaseRecord, Run
from vecbench.plan import estimates
from vecbench.plan.expansion import Axes, make_case

BACKEND = "sharded-background"
_TIME_SHARE, _ROUNDS = 0.25, 3


def reserve_s(run: Run, left_s: float) -> float:
    """The time that it needs, which is none unless resets are slow."""
    is_worth_it = any(facts.has_slow_resets for facts in run.facts.values())
    is_tried = any(case.backend == BACKEND for case in run.plan.cases)
    return _TIME_SHARE * left_s if is_worth_it and not is_tried else 0


def try_beside(harness: Harness, pick: Case, ends_s: float, checkpoint: Callable[[bool], None]) -> None:
    run = harness.run
    workers = pick.workers if pick.workers > 1 else min(pick.num_envs, run.machine.budget.whole_cpus)
    axes: Axes = (BACKEND, 1, {}, pick.num_envs, workers, pick.start_method or system.start_methods[0], pick.policy_ms)
    case = replace(make_case(run.plan.workloads[pick.env].env, axes), is_aside=True)
    if pick.native or 4 * estimates.setup_s(run, pick, warm=True) > ends_s - time.monotonic():
        return
    run.plan.cases.append(case)
    run.records[case.case_id] = CaseRecord()
    preflight.note_interface(harness, case)
    preflight.note_footprint(harness, [case])
    first = 1 + max(trial.round for record in run.records.values() for trial in record.trials)
    pair = run.live([pick, case])
    affordable = math.floor((ends_s - time.monotonic()) / (3 * budgeted.round_setup_s(run, pair)))
    count = max(1, min(_ROUNDS, affordable))
    allocator = budgeted.TimeAllocator(run, [pair] * count, ends_s)

    def round_of(index: int) -> Round:
        def stages(built: list[Case]) -> list[Stage]:
            return [Stage(built, allocator.seconds(index, built), ends_s=ends_s)]

        return Round(first + index, pair, "Trying background_reset", stages, 0.05, keeps_launchers=True)

    scheduler.run_rounds(harness, map(round_of, range(count)), checkpoint)
