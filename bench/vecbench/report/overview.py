"""One picture of the whole run: each backend at its best, for each env."""

import math
from textwrap import shorten

from matplotlib.axes import Axes

from vecbench.model.records import Run
from vecbench.plan.cases import counted
from vecbench.report import findings, style
from vecbench.report.env_charts import fastest, series
from vecbench.report.sections import Section
from vecbench.report.style import Chart, Output

_MOST_PANELS = 18


def paint(axes: Axes, section: Section) -> None:
    best = {label: fastest(rows) for label, rows in series(section.measured).items()}
    ranked = {row.case.case_id for row in section.ranking.measured} if section.ranking else set()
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
            hatch=["" if row.case.case_id in ranked else "//" for row in best.values()],
            edgecolor="white",
            error_kw={"capsize": 3, "ecolor": "#444444", "linewidth": 1},
        )
    rows = list(best.values())
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for place, (estimate, end) in enumerate(zip(fps, reach, strict=True)):
        text = findings.number(estimate.value) + " (not ranked)" * (rows[place].case.case_id not in ranked)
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


def draw(out: Output, run: Run, sections: list[Section]) -> Chart:
    chart, shown = (
        Chart("overview", "Each backend at its fastest, with 95% intervals"),
        sections[:_MOST_PANELS],
    )
    columns, lines = min(len(shown), 3), math.ceil(len(shown) / 3)
    bars = [len(series(section.measured)) for section in shown]
    heights = [0.9 + 0.42 * max(bars[first : first + 3]) for first in range(0, len(bars), 3)]
    part = f" (the first {len(shown)} of {len(sections)} envs)" * (len(shown) < len(sections))
    title = f"{chart.description}{part}\n{shorten(findings.machine_line(run), 120)}"
    with style.drawing(out, chart, title, (max(7.5, 4.3 * columns), 1.1 + sum(heights))) as figure:
        grid = figure.add_gridspec(lines, columns, height_ratios=heights)
        for index, section in enumerate(shown):
            paint(figure.add_subplot(grid[index]), section)
        style.legend_below(figure)
    return chart
