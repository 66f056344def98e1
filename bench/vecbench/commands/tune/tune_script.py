"""The pipeline of `vecbench tune -- SCRIPT`. ARCHITECTURE.md follows it step by step."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from vecbackends.protocol import Api
from vecbench.commands.tune import pipeline
from vecbench.host import scratch
from vecbench.measure import tuning
from vecbench.measure.harness import Harness
from vecbench.measure.progress import Progress
from vecbench.model import Case
from vecbench.model.settings import parse
from vecbench.stats.rows import bounds
from vecbench.storage import store
from vecbench.training import candidates, confirming, figures, runs
from vecbench.training.changes import vector_env
from vecbench.training.proof import Evidence
from vecbench.training.records import Coverage, Script, ScriptRun
from vecbench.training.runs import FirstRun
from vecbench.training.watch.messages import Orders

BUDGET_S = 240.0
SETTINGS = ("backends", "workers", "start_method", "timeout")
"""Those that a script leaves open."""
_WATCH_SHARE, _SEARCH_SHARES = 0.4, (0.2, 0.45)
"""Of the budget: the most for the first run, and the least and most for the search."""
_USUAL_FURTHER_RUNS = 5
_FIRST_ORDERS = Orders(saves_factories=True, describes_layers=True, transcribes=True, looks_for_ties=True)


def _search_s(first: FirstRun) -> float:
    """The search gets what the script's further runs leave."""
    least_s, most_s = (share * first.request.budget_s for share in _SEARCH_SHARES)
    return max(least_s, min(most_s, first.request.ends_s - time.monotonic() - _USUAL_FURTHER_RUNS * first.took_s))


def _try_change(
    harness: Harness, run: ScriptRun, first: FirstRun, pick: Case, evidence: Evidence, folder: Path
) -> None:
    """Prove it, and write it as a diff or an instruction."""
    if (change := run.script.change) is None or change.predicted_gain <= figures.WORTHWHILE:
        return
    new = vector_env.replacement(harness, pick, first.build)
    change.proof = evidence.proof(pick.start_method)  # For a run that is interrupted.
    if first.watch.coverage is not Coverage.NO_CYCLE:
        confirming.confirm(harness, run.script, first, new, evidence)
        change.proof = evidence.proof(pick.start_method)
    if figures.is_advised(run.script):
        vector_env.write(folder, run, first.build, pick, new, change)
    elif figures.is_faster(run.script):
        change.instruction = vector_env.instruction(first.build, pick, new)


def _columns(script: Script) -> dict[str, Any]:
    """What recommendation.json has for a script, beside a case's columns."""
    change = script.change
    return {
        "is_change": figures.is_advised(script),
        "predicted_gain": change.predicted_gain if change else None,
        **bounds("measured_gain", figures.measured_gain(script)),
        "proof": asdict(change.proof) if change and change.proof else None,
    }


def tune(request: runs.Request, progress: Progress, given: Mapping[str, Any], max_memory_mb: float | None) -> Path:
    parse(given)  # A mistake in the flags is refused before the script runs.
    with scratch.folder() as own:
        first, ends_s = FirstRun(request, own, progress), request.started_s + _WATCH_SHARE * request.budget_s
        first.watch_and_stop(_FIRST_ORDERS, ends_s, partial(confirming.is_enough, request))
        build, sandbox = first.build, first.script.sandbox
        evidence = Evidence(first.script.envs, build, sandbox.real_path if sandbox else str)
        obstacle = candidates.obstacle(build)
        run = first.stored_in(first.own_case("tune") if obstacle else candidates.plan(first, given, evidence))
        harness = Harness(run, progress, lambda _: candidates.runtime(first.script))
        run.script.obstacle, harness.api = obstacle, Api(build.api)
        harness.policy = candidates.policy(first)
        with first.recording(harness) as folder:
            goal = tuning.Goal(_search_s(first), max_memory_mb, time.monotonic(), harness.api)
            if pick := None if obstacle else candidates.search(harness, run, goal, folder, build, evidence):
                _try_change(harness, run, first, pick, evidence, folder.path)
    case = pick if pick and figures.is_advised(run.script) else run.plan.cases[0]
    if run.record(case).trials:
        snippet = vector_env.snippet(vector_env.replacement(harness, case, build), case)
        store.write_text(folder.path / "snippet.py", snippet)
    pipeline.recommend(case, folder.path, _columns(store.read_as(ScriptRun, folder.path).script))
    return folder.path
