"""Where the profiled cases spent their time."""

from pathlib import Path

import pandas as pd

from vecbench.errors import Exit
from vecbench.model import Run
from vecbench.model.scripts import Script
from vecbench.report import notes, profiles, training
from vecbench.report.document import Block, Bullets, Document, Heading, Paragraph, Table, TerminalOnly
from vecbench.report.pages import write_pages
from vecbench.report.style import Output
from vecbench.storage import store
from vecbench.storage.summary import write_table

_FEW_SAMPLES = 200
_WHY_NO_NATIVE = {False: "Native frames didn't work for them.", True: "Native ones would mean pausing the script."}
"""By whether it is a script's profile."""


def _wrappers(folder: Path, script: Script) -> list[Block]:
    """The vector env's are timed. Each env's own are too cheap for that, and get their share of the samples."""
    watch, total = script.watches[0], sum(count for _, count in script.layer_samples)
    rows = [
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
    formats = {"name": "{}", "wraps": "{}", "ms_per_call": "{:.2g}", "share_of_env": "{:.1%}", "samples": "{:,}"}
    cells = [["" if row[key] is None else form.format(row[key]) for key, form in formats.items()] for row in rows]
    few = [f"The shares rest on only {total} samples. Raise --budget."] if 0 < total < _FEW_SAMPLES else []
    table = Table(["outermost first", "wraps", "ms a call", "share of an env's time", "samples"], cells)
    return [Heading("Each wrapper's own cost"), table, Bullets(few)]


def _script_blocks(folder: Path, run: Run, script: Script) -> list[Block]:
    watch = script.watches[0]
    return [
        Heading(run.plan.cases[0].env),
        Bullets([training.stepping(watch), training.coverage(watch)]),
        training.envs_table(watch),
        *_wrappers(folder, script),
        Heading("Where the samples fell", note='the caller\'s "other" is all that the script does besides stepping'),
    ]


def publish(folder: Path) -> Document:
    run = store.read(folder)
    pictures = profiles.draw(run, folder, Output(folder))
    summary: list[Block] = [
        Heading("Where the step loop's time goes", 1, notes.machine_line(run)),
        *(_script_blocks(folder, run, run.script) if run.script else []),
        *profiles.shares(run, if_no_native=_WHY_NO_NATIVE[run.script is not None]),
        notes.left_out(run),
        *(notes.run_warnings(run) if run.script else []),
        TerminalOnly([Paragraph(f"Report, with flame graphs: {folder / 'profile.html'}")] if pictures else []),
    ]
    partly_failed = pictures and any(record.profile_error for record in run.records.values())
    document = Document(summary, pictures, Exit.FAULT if partly_failed else notes.exit_code(run, bool(pictures)))
    write_pages(document, "profile", folder)
    return document
