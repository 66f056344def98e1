"""Where a script's time goes: explain.csv, its chart and its pages."""

from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.model import Run, command_line
from vecbench.model.scripts import Coverage, Phase, Script, Watch
from vecbench.report import notes, style
from vecbench.report import training as sentences
from vecbench.report.document import Bullets, Chart, Document, Heading, Paragraph, TerminalOnly, Tone
from vecbench.report.pages import write_pages
from vecbench.stats.rows import bounds
from vecbench.storage.summary import write_table
from vecbench.training import figures

_LOOKS = {
    Phase.ENV: ("env stepping", "#009E73"),
    Phase.WRAPPERS: ("vector wrappers", "#CC79A7"),
    Phase.COLLECTING: ("the policy and bookkeeping", "#56B4E9"),
    Phase.LEARNING: ("learning", "#E69F00"),
    Phase.EVALUATION: ("evaluation", "#BBBBBB"),
}


def _columns(run: Run, watch: Watch) -> dict[str, Any]:
    """Those of a training that `explain` did itself, and then a script's own."""
    share, env_s = {phase: figures.share(watch, phase) for phase in Phase}, watch.spent_s(Phase.ENV)
    stepping = figures.stepping_share(watch)
    return {
        **run.plan.cases[0].axes,
        "algo": "",
        "torch_threads": None,
        **bounds("steps_per_s", figures.rate(watch)),
        "env_share": share[Phase.ENV],
        "inference_share": share[Phase.COLLECTING],
        "update_share": share[Phase.LEARNING],
        "other_share": share[Phase.WRAPPERS] + share[Phase.EVALUATION],
        **bounds("speedup", None),
        "max_speedup": figures.most_gain(watch).value,
        "stepping_steps_per_s": watch.calls * watch.steps_per_call / env_s,
        "predicted_steps_per_s": None,
        "policy_ms": 1000 * (watch.wall_s - env_s) / watch.calls,
        "note": "" if watch.coverage is Coverage.CYCLES else sentences.coverage(watch),
        "env_share_low": stepping.low,
        "env_share_high": stepping.high,
        "between_calls_ms": 1000 * watch.between_calls_s,
        "cycles": watch.cycles,
    }


def _draw(folder: Path, name: str, watch: Watch) -> Chart:
    chart = Chart("explain", "Where the script's time goes")
    with style.drawing(style.Output(folder), chart, f"{chart.description}\n{name}", (9, 2.6)) as figure:
        axes, steps = figure.subplots(), watch.calls * watch.steps_per_call
        lengths = {look: [1000 * watch.spent_s(phase) / steps] for phase, look in _LOOKS.items()}
        style.stacked_bars(axes, {look: own for look, own in lengths.items() if own[0]})
        style.name_rows(axes, [f"{watch.envs[0].kind}\nof {watch.envs[0].num_envs}"])
        axes.set_xlabel("seconds for 1,000 steps")
        style.legend_below(figure, 5)
    return chart


def _next_step(script: Script, watch: Watch) -> list[str]:
    if watch.coverage is Coverage.NO_CYCLE or figures.is_too_uncertain(watch):
        return []
    if (figures.most_gain(watch).high or float("inf")) < figures.WORTHWHILE:
        return ["No other backend is worth trying."]
    return [f"To see what another backend gains: vecbench tune -- {command_line(script.command)}"]


def publish(folder: Path, run: Run, script: Script) -> Document:
    (watch,), name = script.watches, run.plan.cases[0].env
    write_table(folder / "explain.csv", pd.DataFrame([_columns(run, watch)]))
    details = [sentences.pace(watch), *sentences.vector_wrappers(watch), sentences.coverage(watch)]
    summary = [
        Heading("Where training time goes", 1, notes.machine_line(run)),
        Heading(name),
        Paragraph(sentences.stepping(watch), Tone.LEAD),
        Bullets([*details, *sentences.evaluation(watch), *_next_step(script, watch)]),
        sentences.envs_table(watch),
        *notes.run_warnings(run),
        TerminalOnly([Paragraph(f"Report, with a chart: {folder / 'explain.html'}")]),
    ]
    write_pages(document := Document(summary, [_draw(folder, name, watch)]), "explain", folder)
    return document
