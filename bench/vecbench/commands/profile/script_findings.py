"""Where a profiled script spent its time, and what each wrapper costs."""

from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.commands.profile.findings import publish_profiles
from vecbench.report import notes, profiles, training
from vecbench.report.document import Block, Bullets, Document, Heading, Table
from vecbench.storage import store
from vecbench.storage.summary import write_table
from vecbench.training.records import Script, ScriptRun

_FEW_SAMPLES = 200


def _cost(row: dict[str, Any]) -> str:
    is_timed = row["ms_per_call"] is not None
    return f"{row['ms_per_call']:.2g} ms a call" if is_timed else f"{row['share_of_env']:.1%} of an env's time"


def _wrappers(folder: Path, script: Script) -> list[Block]:
    """The vector env's are timed. Each env's own are too cheap for that, and get their share of the samples."""
    watch, total = script.watches[0], sum(count for _, count in script.layer_samples)
    rows: list[dict[str, Any]] = [
        {"name": name, "wraps": "the vector env", "ms_per_call": 1000 * cost_s, "share_of_env": None, "samples": None}
        for name, cost_s in reversed(watch.envs[0].wrappers_s)
    ]
    for place, (name, count) in enumerate(script.layer_samples if total else [], 1):
        wraps = "each env" if place < len(script.layer_samples) else "nothing: it is the env"
        rows.append(
            {"name": name, "wraps": wraps, "ms_per_call": None, "share_of_env": count / total, "samples": count}
        )
    if not rows:
        return []
    write_table(folder / "wrappers.csv", pd.DataFrame(rows).astype({"samples": "Int64"}))
    cells = [[str(row["name"]), str(row["wraps"]), _cost(row)] for row in rows]
    few = [f"The shares rest on only {total} samples. Raise --budget."] if 0 < total < _FEW_SAMPLES else []
    table = Table(["outermost first", "wraps", "costs"], cells)
    return [Heading("Each wrapper's own cost"), table, Bullets(few)]


def publish(folder: Path) -> Document:
    run = store.read_as(ScriptRun, folder)
    watch = run.script.watches[0]
    findings: list[Block] = [
        Heading(run.plan.cases[0].env),
        Bullets([training.stepping(watch), training.coverage(watch)]),
        training.envs_table(watch),
        *_wrappers(folder, run.script),
        Heading("Where the samples fell", note='the script\'s "other" is all that it does besides stepping'),
        *profiles.shares(run, "Native ones would mean pausing the script.", "--budget", name_of=str),
        *notes.run_warnings(run),
    ]
    return publish_profiles(folder, run, findings)
