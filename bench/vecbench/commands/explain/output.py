"""explain.csv, its chart, and explain.md."""

from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.commands.explain import words
from vecbench.commands.explain.figures import PHASES, Trained, comparisons
from vecbench.model.run import Run
from vecbench.model.text import counted
from vecbench.report import style
from vecbench.report.findings import machine_line, run_warnings
from vecbench.report.style import Chart
from vecbench.report.text import markdown_table, markdown_text
from vecbench.report.wording import number, with_interval
from vecbench.stats.rows import bounds
from vecbench.storage import store
from vecbench.storage.summary import write_table

_LOOKS = {
    "env": ("env stepping", "#009E73"),
    "inference": ("inference", "#56B4E9"),
    "update": ("update", "#E69F00"),
    "other": ("the rest", "#BBBBBB"),
}
_MOST_PANELS = 8


def _columns(run: Run, own: Trained, reference: Trained) -> dict[str, Any]:
    assert run.learner is not None
    return {
        **{name: getattr(own.case, name) for name in ("case_id", "env", "backend", "num_envs", "workers")},
        "algo": run.learner.algo,
        "torch_threads": run.learner.torch_threads,
        **bounds("steps_per_s", own.rate),
        **{f"{phase}_share": own.share(phase) for phase in PHASES},
        **bounds("speedup", own.gain(reference)),
        "max_speedup": reference.most_gain,
        "stepping_steps_per_s": own.stepping_rate,
        "predicted_steps_per_s": own.predicted_rate(reference),
        "policy_ms": own.policy_ms,
        "note": words.cause(run, own, reference),
    }


def table(peers: list[Trained]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            own.case.entry,
            str(own.case.workers),
            with_interval(own.rate),
            number(own.predicted_rate(peers[0])),
            *(f"{own.share(phase):.0%}" for phase in PHASES),
        ]
        for own in peers
    ]
    return ["backend", "workers", "steps/s", "predicted", *(_LOOKS[phase][0] for phase in PHASES)], rows


def _draw(folder: Path, run: Run, groups: list[list[Trained]]) -> Chart:
    assert run.learner is not None
    chart, heights = Chart("explain", "Where training time goes"), [len(peers) + 1.8 for peers in groups]
    with style.drawing(style.Output(folder), chart, chart.description, (9, 1 + 0.45 * sum(heights))) as figure:
        panels = figure.subplots(len(groups), 1, squeeze=False, height_ratios=heights)[:, 0]
        for axes, peers in zip(panels, groups, strict=True):
            lefts, longest = [0.0] * len(peers), max(1000 / own.rate.value for own in peers)
            for phase, (label, colour) in _LOOKS.items():
                spans = [1000 * own.step_s(phase) for own in peers]
                bars = axes.barh(range(len(peers)), spans, 0.65, lefts, color=colour, label=label)
                texts = [
                    f"{own.share(phase):.0%}" * (span > 0.05 * longest) for own, span in zip(peers, spans, strict=True)
                ]
                axes.bar_label(bars, texts, label_type="center", fontsize=9)
                lefts = [left + span for left, span in zip(lefts, spans, strict=True)]
            for place, (own, end) in enumerate(zip(peers, lefts, strict=True)):
                gain = own.gain(peers[0])
                text = with_interval(gain, ratio=True) if place and gain else f"{number(own.rate.value)} steps/s"
                axes.annotate(text, (end, place), (5, 0), textcoords="offset points", va="center", fontsize=9)
            axes.axvline(1000 * peers[0].learner_s, label="the total if stepping were free", **style.CEILING)
            labels = [f"{own.case.entry}, {counted(own.case.workers, 'worker')}" for own in peers]
            axes.set_yticks(range(len(peers)), labels)
            axes.set(xlim=(0, 1.3 * longest), ylim=(len(peers) - 0.5, -0.5))
            axes.set_xlabel("seconds for 1,000 steps; speed-ups with 95% intervals")
            axes.set_title(words.heading(run.learner, peers[0])[:100], loc="left", fontweight="bold")
            axes.grid(axis="y", visible=False)
        style.legend_below(figure, 5)
    return chart


def write(folder: Path, run: Run) -> list[list[Trained]]:
    assert run.learner is not None
    groups = list(comparisons(run))
    if not groups:
        return groups
    write_table(
        folder / "explain.csv", pd.DataFrame([_columns(run, own, peers[0]) for peers in groups for own in peers])
    )
    chart = _draw(folder, run, groups[:_MOST_PANELS])
    blocks = [f"# {chart.description}", markdown_text(machine_line(run)), f"![{chart.description}]({chart.stem}.png)"]
    blocks += [f"> {markdown_text(warning)}" for warning in run_warnings(run)]
    for peers in groups:
        blocks += [f"## {markdown_text(words.heading(run.learner, peers[0]))}", markdown_table(*table(peers), 1)]
        blocks.append("\n".join(f"- {markdown_text(line)}" for line in words.findings(run, peers)))
    store.write_text(folder / "explain.md", "\n\n".join(blocks) + "\n")
    return groups
