"""Where a script's time goes: explain.csv, its chart and its pages."""

from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.commands.explain import shares
from vecbench.model import command_line, counted
from vecbench.report import notes, style
from vecbench.report import training as sentences
from vecbench.report.document import Bullets, Chart, Document, Heading, Paragraph, TerminalOnly, Tone
from vecbench.report.pages import write_pages
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv, write_table
from vecbench.training import figures
from vecbench.training.records import Coverage, Phase, Script, ScriptRun, Watch

_LABELS = {
    Phase.ENV: "env stepping",
    Phase.WRAPPERS: "vector wrappers",
    Phase.COLLECTING: "the policy and bookkeeping",
    Phase.LEARNING: "learning",
    Phase.EVALUATION: "evaluation",
}


def _columns(run: ScriptRun, watch: Watch) -> dict[str, Any]:
    stepping = figures.stepping_share(watch)
    return shares.columns(run.plan.cases[0], watch) | {
        "note": "" if watch.coverage is Coverage.CYCLES else sentences.coverage(watch),
        "env_share_low": stepping.low,
        "env_share_high": stepping.high,
        "between_calls_ms": 1000 * watch.between_calls_s,
        "cycles": watch.cycles,
    }


def _draw(folder: Path, name: str, watch: Watch) -> Chart:
    chart = Chart("explain", "Where the script's time goes")
    with style.drawing(style.Output(folder), chart, f"{chart.description}\n{name}", (9, 2.6)) as figure:
        shares.draw(axes := figure.subplots(), [watch], _LABELS)
        style.name_rows(axes, [f"{watch.envs[0].kind}\n{counted(watch.envs[0].num_envs, 'env')}"])
        axes.set_xlabel("seconds for 1,000 steps")
        style.legend_below(figure, 5)
    return chart


def _next_step(script: Script, watch: Watch) -> list[str]:
    if watch.coverage is Coverage.NO_CYCLE:
        return []
    return [f"To see what would make it faster: vecbench tune -- {command_line(script.command)}"]


def publish(folder: Path) -> Document:
    run = store.read_as(ScriptRun, folder)
    (watch,), name = run.script.watches, run.plan.cases[0].env
    write_csv(folder, run, make_rows(run))
    write_table(folder / "explain.csv", pd.DataFrame([_columns(run, watch)]))
    details = [sentences.pace(watch), *sentences.vector_wrappers(watch), sentences.coverage(watch)]
    summary = [
        Heading("Where training time goes", 1, notes.machine_line(run)),
        Heading(name),
        Paragraph(sentences.stepping(watch), Tone.LEAD),
        Bullets([*details, *sentences.evaluation(watch), *_next_step(run.script, watch)]),
        sentences.envs_table(watch),
        *notes.run_warnings(run),
        TerminalOnly([Paragraph(f"Report, with a chart: {folder / 'explain.html'}")]),
    ]
    write_pages(document := Document(summary, [_draw(folder, name, watch)]), "explain", folder)
    return document
