"""The pipeline of `vecbench tune`."""

import json
import math
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vecbackends.protocol import Api
from vecbench.commands.tune.snippet import make_snippet
from vecbench.errors import InputError
from vecbench.host.budget import read_budget
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.measure.tuning import Goal, search, usable_backends
from vecbench.model import Case, Failure, Run, Status
from vecbench.model.settings import parse
from vecbench.plan.builtin import default_sizes, doublings
from vecbench.stats.figures import Row
from vecbench.stats.rows import columns, make_rows
from vecbench.storage import store

BUDGET_S = 120.0


def choose_trainer(asked: Api | None, backends: object) -> Api | None:
    """Stable-Baselines3 if it is installed, unless the user chose the backends."""
    return asked or (None if backends else Api.SB3 if find_spec("stable_baselines3") else Api.GYMNASIUM)


def plan_search(env: object, flags: Mapping[str, Any], trainer: Api | None) -> Run:
    asked = parse({**flags, "envs": env})
    if len(asked.envs or ()) > 1 or len(asked.policy_ms or ()) > 1:
        raise InputError("tune takes one env and one --policy-ms. To compare several, use `vecbench run`.")
    sizes = asked.num_envs or doublings(2, default_sizes(read_budget().whole_cpus)[-1])
    if asked.workers and not asked.num_envs:
        sizes = sorted({size for size in (*sizes, *asked.workers) if size >= min(asked.workers)})
    settings = {"backends": usable_backends(asked.backends, trainer), "num_envs": sizes, "cold_num_envs": []}
    run = runner.new_run(None, asked.given() | settings, "tune")
    # A backend that fixes its own worker count may stay under the user's, but not slip past it.
    for case in run.plan.cases:
        allowed = asked.workers or [math.ceil(case.num_envs / each) for each in asked.envs_per_worker or [1]]
        if case.workers > max(allowed):
            run.record(case).failure = Failure(Status.SKIPPED, "it needs more workers than you asked for.")
    return run


def recommend(case: Case, folder: Path) -> Row:
    """Write recommendation.json."""
    stored = store.read(folder)
    row = next(row for row in make_rows(stored) if row.case.case_id == case.case_id)
    store.write_text(folder / "recommendation.json", json.dumps(columns(stored, row), indent=2) + "\n")
    return row


def tune(run: Run, goal: Goal, out: Path | None, progress: Progress) -> Path:
    """Search, and return the run's folder. That holds a snippet if anything can be recommended."""
    runner.note_machine_warnings(run)
    with claimed(out), Harness(run, progress) as harness:
        harness.api = goal.trainer
        preflight(harness)
        with runner.recording(harness, out, goal.started_s) as folder:
            case = search(harness, goal, folder)
    if case and (figures := recommend(case, folder.path).figures):
        store.write_text(folder.path / "snippet.py", make_snippet(harness, case, figures.rate.value))
    return folder.path
