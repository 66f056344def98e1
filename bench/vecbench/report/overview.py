"""One picture of the whole run: each backend at its best, for each env."""

from textwrap import shorten
from typing import Any

from matplotlib.axes import Axes

from vecbench.model import Run
from vecbench.report import notes, style
from vecbench.report.answer import speedup_text
from vecbench.report.document import Chart
from vecbench.report.env_charts import series
from vecbench.report.sections import Section
from vecbench.report.style import Margins, Output
from vecbench.report.wording import number, setting
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import best_setting

_MOST_PANELS = 18
_BAR_INCHES, _GAP_INCHES = 0.27, 0.85
_LABEL_INCHES = 2.0
"""Between the panels of stepping and training."""
_ONE_THREAD_ALPHA = 0.45
_ERROR_BARS = {"capsize": 3, "ecolor": "#333333", "linewidth": 1}


def _best(section: Section) -> dict[str, Measured]:
    """By their labels, fastest first, with the asynchronous ones after the others."""
    best = {label: best_setting(rows) for label, rows in series(section.measured).items()}
    ordered = sorted(best.items(), key=lambda item: (bool(item[1].case.batch_size), -item[1].figures.rate.value))
    return {f"{label}, {setting(row.case)}": row for label, row in ordered}


def paint(axes: Axes, section: Section) -> None:
    best = _best(section)
    ranked = {row.case.case_id for row in section.ranking.measured} if section.ranking else set()
    apart = {row.case.case_id for row in section.async_ranking.measured} if section.async_ranking else set()
    fps = [row.figures.fps for row in best.values()]
    if best:
        axes.barh(
            range(len(best)),
            [estimate.value for estimate in fps],
            xerr=style.error_bars(fps),
            color=[style.look(row.case)["color"] for row in best.values()],
            height=0.7,
            hatch=["" if row.case.case_id in ranked else "//" for row in best.values()],
            edgecolor="white",
            error_kw=dict(_ERROR_BARS),
        )
    for place, row in enumerate(best.values()):
        compared = speedup_text(row, with_bounds=False) if row.case.case_id in ranked | apart else ", not ranked"
        style.label_row(axes, place, f"{number(row.figures.fps.value)} fps{compared}")
    ceilings = [row.figures.fps.value for row in section.ceilings]
    if apart:
        axes.bar(0, 0, 0, color="#999999", hatch="//", edgecolor="white", label="asynchronous, and ranked apart")
    if ceilings:
        axes.axvline(max(ceilings), label=style.CEILING_LABEL, **style.CEILING)
    reach = [min(estimate.high or estimate.value, 1.5 * estimate.value) for estimate in fps]
    axes.set_xlim(0, 1.04 * max(reach + ceilings))
    style.name_rows(axes, list(best))
    axes.tick_params(labelsize=9)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(style.thousands())
    axes.set_title(section.title if len(section.title) <= 56 else f"{section.title[:55]}…", fontweight="bold")
    axes.set_xlabel(style.fps_label(section.frame_skip), fontsize=9, labelpad=2)


def _paint_training(axes: Axes, section: Section) -> None:
    """In the rows of `paint`: two thin bars for each backend that was trained."""
    best = list(_best(section).values())
    trained = [(place, row, row.figures.in_ppo) for place, row in enumerate(best) if row.figures.in_ppo]
    for place, row, found in trained:
        gains = [found.usual.training, found.one_thread.training]
        for offset, gain, alpha in zip((-0.18, 0.18), gains, (1, _ONE_THREAD_ALPHA), strict=True):
            look: dict[str, Any] = {
                "color": style.look(row.case)["color"],
                "alpha": alpha,
                "error_kw": _ERROR_BARS | {"capsize": 1.5},
            }
            axes.barh(place + offset, gain.value, 0.34, xerr=style.error_bars([gain]), **look)
        style.label_row(axes, place, ", ".join(f"{gain.value:.2f}x" for gain in gains))
    if not trained:
        axes.set_axis_off()
        return
    reference = trained[0][2].reference.entry
    for place, row in enumerate(best):
        if row.case.entry == reference and not row.figures.in_ppo:  # It was trained at the others' sizes.
            style.label_row(axes, place, "reference")
    axes.bar(0, 0, 0, color="#555555", label="training with torch's default threads")
    axes.bar(0, 0, 0, color="#555555", alpha=_ONE_THREAD_ALPHA, label="training with one torch thread while collecting")
    axes.axvline(1, color="#333333", linewidth=0.8)
    axes.set_xlim(0, 1.15 * max(gain.training.value for *_, own in trained for gain in (own.usual, own.one_thread)))
    style.name_rows(axes, [""] * len(best))
    axes.tick_params(labelsize=9)
    axes.tick_params(axis="y", length=0)
    axes.set_title("Training PPO", fontweight="bold")
    axes.set_xlabel(f"speed-up over {reference}", fontsize=9, labelpad=2)


def draw(out: Output, run: Run, sections: list[Section]) -> Chart:
    chart, shown = Chart("overview", "Each backend at its best setting, with 95% intervals"), sections[:_MOST_PANELS]
    has_training = any(row.figures.in_ppo for section in shown for row in section.measured)
    labels = [list(_best(section)) for section in shown]
    heights = [_BAR_INCHES * max(2, len(own)) for own in labels]
    part = style.first_of(len(shown), len(sections), "envs")
    title = f"{chart.description}{part}\n{shorten(notes.machine_line(run), 95)}"
    left = style.label_inches([label for own in labels for label in own])
    margins = Margins(left, right=1.0, top=0.95, bottom=1.1) if has_training else Margins(left, right=2.3, top=0.95)
    height = margins.top + sum(heights) + _GAP_INCHES * (len(shown) - 1) + margins.bottom
    with style.drawing(out, chart, title, (style.WIDTH, height), margins) as figure:
        panel_inches = (style.WIDTH - left - margins.right - _LABEL_INCHES) / 2
        gaps = {"hspace": _GAP_INCHES * len(heights) / sum(heights), "wspace": _LABEL_INCHES / panel_inches}
        rows = figure.subplots(len(shown), 1 + has_training, squeeze=False, height_ratios=heights, gridspec_kw=gaps)
        for (stepping, *training), section in zip(rows, shown, strict=True):
            paint(stepping, section)
            for axes in training:
                stepping.set_title(f"Stepping {shorten(section.title, 36, placeholder='…')}", fontweight="bold")
                stepping.locator_params(axis="x", nbins=3)
                _paint_training(axes, section)
        style.legend_below(figure, 2 if has_training else 4)
    return chart
