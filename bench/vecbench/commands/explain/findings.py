"""What the trainings show: explain.csv, its chart and its pages."""

from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.commands.explain import sentences, shares
from vecbench.commands.explain.figures import Trained, comparisons, is_vague
from vecbench.model import counted
from vecbench.report import notes, style
from vecbench.report.document import Block, Bullets, Chart, Document, Heading, Paragraph, Table, TerminalOnly
from vecbench.report.pages import write_pages
from vecbench.report.wording import number, with_interval
from vecbench.stats.rows import bounds, make_rows
from vecbench.storage import store
from vecbench.storage.summary import write_csv, write_table
from vecbench.training import figures
from vecbench.training.records import Phase, TrainingRun

_LABELS = {
    Phase.ENV: "env stepping",
    Phase.COLLECTING: "inference",
    Phase.LEARNING: "update",
    Phase.WRAPPERS: "the rest",
}
_MOST_PANELS = 8


def _columns(run: TrainingRun, own: Trained, reference: Trained) -> dict[str, Any]:
    return shares.columns(own.case, own.watch) | {
        "algo": run.learner.algo,
        "torch_threads": run.learner.torch_threads,
        **bounds("speedup", own.gain(reference)),
        "max_speedup": figures.most_gain(reference.watch).value,
        "stepping_steps_per_s": own.stepping_rate,
        "predicted_steps_per_s": own.predicted_rate(reference),
        "note": sentences.cause(run, own, reference),
    }


def _table(peers: list[Trained]) -> Table:
    rows = [
        [
            own.case.entry,
            str(own.case.workers),
            "too uncertain" if is_vague(own.rate) else with_interval(own.rate),
            number(own.predicted_rate(peers[0])),
            *(f"{figures.share(own.watch, phase):.0%}" for phase in _LABELS),
        ]
        for own in peers
    ]
    return Table(["backend", "workers", "steps/s", "predicted", *_LABELS.values()], rows, 1)


def _draw(folder: Path, run: TrainingRun, groups: list[list[Trained]]) -> Chart:
    chart, heights = Chart("explain", "Where training time goes"), [len(peers) + 1.8 for peers in groups]
    with style.drawing(style.Output(folder), chart, chart.description, (9, 1 + 0.45 * sum(heights))) as figure:
        panels = figure.subplots(len(groups), 1, squeeze=False, height_ratios=heights)[:, 0]
        for axes, peers in zip(panels, groups, strict=True):
            ends = [1000 / own.rate.value for own in peers]
            shares.draw(axes, [own.watch for own in peers], _LABELS)
            for place, (own, end) in enumerate(zip(peers, ends, strict=True)):
                gain = own.gain(peers[0])
                text = with_interval(gain, ratio=True) if place and gain else f"{number(own.rate.value)} steps/s"
                text = "too uncertain" if is_vague(gain if place and gain else own.rate) else text
                axes.annotate(text, (end, place), (5, 0), textcoords="offset points", va="center", fontsize=9)
            axes.axvline(1000 * peers[0].learner_s, label="the total if stepping were free", **style.CEILING)
            style.name_rows(axes, [f"{own.case.entry}, {counted(own.case.workers, 'worker')}" for own in peers])
            axes.set_xlim(0, 1.3 * max(ends))
            axes.set_xlabel("seconds for 1,000 steps; speed-ups with 95% intervals")
            axes.set_title(sentences.heading(run.learner, peers[0])[:100], loc="left", fontweight="bold")
        style.legend_below(figure, 5)
    return chart


def publish(folder: Path) -> Document:
    run = store.read_as(TrainingRun, folder)
    write_csv(folder, run, make_rows(run))
    groups, charts = list(comparisons(run)), []
    summary: list[Block] = [Heading("Where training time goes", 1, notes.machine_line(run))]
    for peers in groups:
        summary += [
            Heading(sentences.heading(run.learner, peers[0])),
            Bullets(sentences.conclusions(run, peers)),
            _table(peers),
        ]
    summary += [notes.left_out(run), *notes.run_warnings(run)]
    if groups:
        rows = [_columns(run, own, peers[0]) for peers in groups for own in peers]
        write_table(folder / "explain.csv", pd.DataFrame(rows))
        charts.append(_draw(folder, run, groups[:_MOST_PANELS]))
        summary.append(TerminalOnly([Paragraph(f"Report, with a chart: {folder / 'explain.html'}")]))
    document = Document(summary, charts, notes.exit_code(run, has_result=bool(groups)))
    write_pages(document, "explain", folder)
    return document
