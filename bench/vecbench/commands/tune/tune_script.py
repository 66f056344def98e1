"""The pipeline of `vecbench tune -- SCRIPT`. ARCHITECTURE.md follows it step by step."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vecbench.commands.tune import script_files
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.host.budget import read_budget
from vecbench.measure.harness import Harness
from vecbench.measure.progress import Progress
from vecbench.model.settings import Settings, parse
from vecbench.training import runs, search
from vecbench.training.changes import kinds, vector_env
from vecbench.training.changes.change import Seen
from vecbench.training.proof import Evidence
from vecbench.training.records import Coverage, ScriptRun, Watch
from vecbench.training.referee import Referee
from vecbench.training.runs import FirstRun
from vecbench.training.schedule import Schedule
from vecbench.training.watch import messages

BUDGET_S = 240.0
SETTINGS = ("backends", "workers", "start_method", "timeout")
"""Those that a script leaves open."""
_LEAST_SHARE, _MOST_SHARE = 1 / 60, 0.4
"""Of the budget, for the first run: in whole cycles, and in all."""
_FIRST_ORDERS = messages.Orders(describes_layers=True, transcribes=True, surveys_code=True)


def _is_enough(budget_s: float, watch: Watch) -> bool:
    return watch.coverage is not Coverage.NO_CYCLE and watch.wall_s > _LEAST_SHARE * budget_s


def _seen(first: FirstRun, evidence: Evidence, asked: Settings) -> Seen:
    build, stacks = first.build, first.script.main.stacks
    envs = messages.read_layers(first.script.folder, build.process.pid, build.number)
    step_stack = stacks.most_common(1)[0][0] if stacks else ()
    layers = envs[-1] if envs else []
    return Seen(
        build, first.watch, first.torch, step_stack, layers, evidence.needs_a_fork, read_budget().whole_cpus, asked
    )


def tune(
    request: runs.Request,
    progress: Progress,
    given: Mapping[str, Any],
    max_memory_mb: float | None,
    stored: ScriptRun | None = None,
) -> Path:
    """With a `stored` run, it adds heats to that. The first run is repeated, as its trace is not stored."""
    asked = parse(given)  # A mistake in the flags is refused before the script runs.
    with scratch.folder() as own:
        first = FirstRun(request, own, progress)
        ends_s = request.started_s + _MOST_SHARE * request.budget_s
        first.watch_and_stop(_FIRST_ORDERS, ends_s, partial(_is_enough, request.budget_s))
        evidence = Evidence(
            first.script.envs, first.build, first.script.sandbox.real_path if first.script.sandbox else str
        )
        seen = _seen(first, evidence, asked)
    run = first.stored_in(first.own_case("tune"))
    run.suite |= asked.given()
    if stored and stored.script.heats:
        run = replace(stored, finished=False, warnings=run.warnings)
    proposals, script = kinds.propose(seen), run.script
    script.refusals, script.obstacle = proposals.refusals, vector_env.obstacle(seen)
    schedule = Schedule(first, run.machine.budget, asked.timeout, max_memory_mb)
    referee = Referee(first, harness := Harness(run, progress), script, evidence, proposals.changes, schedule)
    if not all(map(referee.is_current, script.finalists)):
        raise InputError(f"Can't resume {request.out}, since the script or what suits it has changed. Start a new run.")
    diffs = [own.diff for own in script.finalists if own.diff]
    with first.recording(harness) as folder:
        referee.save = folder.checkpoint
        if first.watch.coverage is not Coverage.NO_CYCLE:
            search.run(referee)
        script_files.write_diffs(folder.path, run, referee, first.build, diffs)
    script_files.write_recommendation(folder.path, seen)
    return folder.path
