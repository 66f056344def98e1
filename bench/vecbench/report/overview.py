"""One picture of the whole run: each backend at its best, for each env."""

import math
from pathlib import Path
from textwrap import shorten

from matplotlib.axes import Axes

from vecbench.measure.records import Run
from vecbench.plan.cases import counted
from vecbench.report import findings, style
from vecbench.report.env_charts import fastest, series
from vecbench.report.sections import Section
from vecbench.report.style import Chart

_MOST_PANELS = 18


def _panel(axes: Axes, section: Section) -> None:
    best = {label: fastest(rows) for label, rows in series(section.measured).items()}
    fps = [row.figures.fps for row in best.values()]
    reach = [min(estimate.high or estimate.value, 1.5 * estimate.value) for estimate in fps]
    if best:
        axes.barh(
            [
                f"{label}\n{counted(r.case.num_envs, 'env')}, {counted(r.case.workers, 'worker')}"
                for label, r in best.items()
            ],
            [estimate.value for estimate in fps],
            xerr=style.error_bars(fps),
            color=[style.look(row.case)["color"] for row in best.values()],
            height=0.62,
            error_kw={"capsize": 3, "ecolor": "#444444", "linewidth": 1},
        )
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for place, (estimate, end) in enumerate(zip(fps, reach, strict=True)):
        text = findings.number(estimate.value)
        axes.annotate(text, (end, place), (5, 0), textcoords="offset points", va="center", fontsize=9, bbox=backing)
    ceilings = [row.figures.fps.value for row in section.measured if row.case.ceiling]
    if ceilings:
        axes.axvline(max(ceilings), label=style.CEILING_LABEL, **style.CEILING)
    axes.set_xlim(0, max([1.33 * end for end in reach] + [1.05 * value for value in ceilings]))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter(style.thousands())
    axes.set_title(section.title if len(section.title) <= 34 else f"{section.title[:33]}…", fontweight="bold")
    axes.set_xlabel(style.fps_label(section.frame_skip), fontsize=9)


def draw(folder: Path, run: Run, sections: list[Section]) -> Chart:
    chart, shown = (
        Chart("overview", "Each backend at its fastest, with 95% intervals"),
        sections[:_MOST_PANELS],
    )
    columns, lines = min(len(shown), 3), math.ceil(len(shown) / 3)
    bars = max(len(series(section.measured)) for section in shown)
    part = f" (the first {len(shown)} of {len(sections)} envs)" * (len(shown) < len(sections))
    title = f"{chart.description}{part}\n{shorten(findings.machine_line(run), 120)}"
    with style.drawing(folder, chart, title, (max(7.5, 4 * columns), 1.1 + lines * (0.9 + 0.55 * bars))) as figure:
        for index, section in enumerate(shown):
            _panel(figure.add_subplot(lines, columns, index + 1), section)
        style.legend_below(figure)
    return chart
