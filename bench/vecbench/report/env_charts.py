"""The charts of one section."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from vecbench.model import Run, counted, grouped
from vecbench.report import style
from vecbench.report.document import Chart
from vecbench.report.sections import Section
from vecbench.report.style import Margins, Output
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import best_setting

_MOST_PANELS, _MOST_LINES, _LEGEND_COLUMNS = 9, 60, 3


def series(rows: list[Measured]) -> dict[str, list[Measured]]:
    """Rows by backend, and by batch size and start method where there are several. The ceiling is left out."""
    several = len({row.case.start_method for row in rows} - {None}) > 1

    batches = grouped(rows, lambda row: (row.case.contender, row.case.num_envs))
    swept = {name for (name, _), own in batches.items() if len({row.case.batch_size for row in own}) > 1}

    def label(row: Measured) -> str:
        name = row.case.entry if row.case.contender in swept else row.case.contender
        return f"{name}, {row.case.start_method}" if several and row.case.start_method else name

    return grouped((row for row in rows if not row.case.ceiling), label)


def _by_size(rows: list[Measured]) -> dict[int, list[Measured]]:
    return grouped(sorted(rows, key=lambda row: row.case.num_envs), lambda row: row.case.num_envs)


def _line(axes: Axes, xs: list[int], rows: list[Measured], label: str) -> None:
    fps = [row.figures.fps for row in rows]
    values = [estimate.value for estimate in fps]
    look: dict[str, Any] = style.look(rows[0].case) | ({"linestyle": "none"} if len(rows) == 1 else {})
    axes.errorbar(xs, values, style.error_bars(fps), label=label, capsize=3, **look)


def _fps_axis(axes: Axes, rows: list[Measured]) -> None:
    """From zero. A very wide interval runs off the top rather than flatten the rest."""
    highest = max(row.figures.fps.value for row in rows)
    reach = max(row.figures.fps.high or row.figures.fps.value for row in rows)
    axes.set_ylim(0, 1.06 * min(reach, 1.6 * highest))
    axes.yaxis.set_major_formatter(style.thousands())


def paint_by_envs(axes: Axes, section: Section) -> None:
    for label, rows in series(section.measured).items():
        sizes = _by_size(rows)
        _line(axes, list(sizes), [best_setting(own) for own in sizes.values()], label)
    if ceilings := _by_size(section.ceilings):
        values = [best_setting(own).figures.fps.value for own in ceilings.values()]
        if len(values) == 1:
            axes.axhline(values[0], label=style.CEILING_LABEL, **style.CEILING)
        else:
            axes.plot(list(ceilings), values, label=style.CEILING_LABEL, marker="_", markersize=14, **style.CEILING)
    style.doubling_axis(axes, (row.case.num_envs for row in section.measured), "envs (num_envs)")
    _fps_axis(axes, section.measured)
    axes.set_ylabel(style.fps_label(section.frame_skip))


def _legend_inches(section: Section) -> float:
    """The margin under a chart whose legend has each backend, the ceiling and the CPU budget."""
    return 0.7 + 0.24 * math.ceil((len(series(section.measured)) + 2) / _LEGEND_COLUMNS)


def fps_by_envs(out: Output, section: Section) -> Chart:
    chart = Chart(f"{section.stem}-fps-by-envs", "fps against the number of envs")
    title = f"{section.title}: {chart.description}\neach backend at the fastest worker count tried, with 95% intervals"
    margins = Margins(bottom=_legend_inches(section))
    with style.drawing(out, chart, title, (style.WIDTH, 4 + margins.bottom), margins) as figure:
        axes = figure.subplots()
        paint_by_envs(axes, section)
        style.legend_below(figure, _LEGEND_COLUMNS)
    return chart


def paint_by_workers(axes: Axes, section: Section, num_envs: int, cpus: float) -> None:
    rows = _by_size(section.measured)[num_envs]
    for label, own in series(rows).items():
        _line(axes, [row.case.workers for row in own], own, label)
    if ceilings := [row for row in section.ceilings if row in rows]:
        axes.axhline(best_setting(ceilings).figures.fps.value, label=style.CEILING_LABEL, **style.CEILING)
    axes.axvline(cpus, color="#999999", linestyle=":", label=f"CPU budget ({cpus:g})")
    style.doubling_axis(axes, (row.case.workers for row in rows), "workers (processes or threads)")
    _fps_axis(axes, section.measured)
    axes.set_ylabel(style.fps_label(section.frame_skip))


def fps_by_workers(out: Output, section: Section, run: Run) -> Chart:
    chart = Chart(f"{section.stem}-fps-by-workers", "fps against the number of workers")
    sizes, cpus = _by_size(section.measured), run.machine.budget.cpus
    swept = [size for size, rows in sizes.items() if any(len(own) > 1 for own in series(rows).values())]
    swept = swept or [max(sizes)]
    shown = swept[:: math.ceil(len(swept) / _MOST_PANELS)]
    columns, lines = min(len(shown), 3), math.ceil(len(shown) / 3)
    part = f", at {len(shown)} of {len(swept)} sizes" if len(shown) < len(swept) else ""
    title = f"{section.title}: {chart.description}\nwith 95% intervals{part}; a lone point had one worker count"
    margins = Margins(top=0.95, bottom=_legend_inches(section))
    with style.drawing(out, chart, title, (style.WIDTH, 0.4 + 3.6 * lines + margins.bottom), margins) as figure:
        figure.subplots_adjust(wspace=0.22, hspace=0.35)
        for index, num_envs in enumerate(shown):
            axes = figure.add_subplot(lines, columns, index + 1)
            paint_by_workers(axes, section, num_envs, cpus)
            axes.set_title(counted(num_envs, "env"))
            axes.set_ylabel(style.fps_label(section.frame_skip) if index % columns == 0 else "")
        style.legend_below(figure, _LEGEND_COLUMNS)
    return chart


def _speedup_lines(section: Section) -> tuple[list[tuple[str, Measured]], int]:
    """Those to draw, and how many there are."""
    sizes = _by_size([row for row in section.measured if row.figures.speedup])
    lines = [(label, row) for rows in sizes.values() for label, own in series(rows).items() for row in own]
    return lines[:: max(1, math.ceil(len(lines) / _MOST_LINES))], len(lines)


def _speedup_label(label: str, row: Measured) -> str:
    return f"{counted(row.case.num_envs, 'env')}: {label}, {counted(row.case.workers, 'worker')}"


def paint_speedups(axes: Axes, section: Section) -> None:
    sizes, lines, labels, values = _by_size(section.measured), _speedup_lines(section)[0], [], [1.0]
    for place, (label, row) in enumerate(lines):
        ratio, case = row.figures.speedup, row.case
        assert ratio is not None
        axes.errorbar(ratio.value, place, xerr=style.error_bars([ratio]), capsize=3, **style.look(case))
        text = "reference" if row.figures.reference == case else f"{ratio.value:.2f}x"
        style.label_row(axes, place, text)
        labels.append(_speedup_label(label, row))
        values += [max(ratio.low or 0, ratio.value / 2), min(ratio.high or math.inf, ratio.value * 2)]
        if place and lines[place - 1][1].case.num_envs != case.num_envs:
            axes.axhline(place - 0.5, color="#bbbbbb", linewidth=0.8)
    for num_envs, rows in sizes.items():
        ceilings = [row.figures.speedup.value for row in section.ceilings if row in rows and row.figures.speedup]
        places = [place for place, (_, row) in enumerate(lines) if row.case.num_envs == num_envs]
        if ceilings and places:
            values.append(max(ceilings))
            span = [places[0] - 0.5, places[-1] + 0.5]
            axes.plot([values[-1]] * 2, span, label=style.CEILING_LABEL, **style.CEILING)
    axes.axvline(1, color="black", linewidth=0.8)
    style.name_rows(axes, labels)
    axes.grid(axis="y")
    axes.set_xscale("log")
    axes.set_xlim(min(values) / 1.15, max(values) * 1.15)
    spread = max(values) / min(values)
    marks = (1, 1.2, 1.5, 2, 3, 4, 5, 7) if spread < 6 else (1, 2, 5) if spread < 100 else (1, 3)
    axes.xaxis.set_major_locator(LogLocator(subs=marks))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("steps per second, relative to the reference (log scale)")


def speedup(out: Output, section: Section) -> Chart:
    chart = Chart(f"{section.stem}-speedup", "speed-up over the reference with as many envs")
    lines, total = _speedup_lines(section)
    part = f"; {len(lines)} of {total} cases" if len(lines) < total else ""
    title = f"{section.title}: {chart.description}\nfrom turns taken side by side, with 95% intervals{part}"
    margins = Margins(left=style.label_inches(_speedup_label(*line) for line in lines), right=0.9)
    with style.drawing(out, chart, title, (style.WIDTH, 2 + 0.25 * len(lines)), margins) as figure:
        paint_speedups(figure.subplots(), section)
        style.legend_below(figure)
    return chart


def draw_all(out: Output, run: Run, section: Section) -> list[Chart]:
    return [fps_by_envs(out, section), fps_by_workers(out, section, run), speedup(out, section)]
