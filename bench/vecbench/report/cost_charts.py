"""What each backend costs besides time a step: latency, start-up and memory."""

from collections import Counter

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from vecbench.model import Run, counted
from vecbench.report import style
from vecbench.report.document import Chart
from vecbench.report.env_charts import series
from vecbench.report.sections import Section
from vecbench.report.style import Margins, Output
from vecbench.report.wording import number
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import best_setting

_UNITS = {"setup_s": "start to first step (s)", "memory_mb": "all processes' memory (MB)"}
_TORCH_NOTE = "* includes importing torch, in every process that does so"


def _shown(section: Section) -> dict[str, Measured]:
    """Each backend at its fastest, at one size: the largest of those with the most cold starts."""
    starts = Counter(row.case.num_envs for row in section.measured if row.figures.setup_s)
    size = max({row.case.num_envs for row in section.measured}, key=lambda size: (starts[size], size))
    rows = series([row for row in section.measured if row.case.num_envs == size])
    return {
        f"{label}, {counted((row := best_setting(own)).case.workers, 'worker')}": row for label, own in rows.items()
    }


def paint_latency(axes: Axes, section: Section) -> None:
    rows = _shown(section)
    for place, row in enumerate(rows.values()):
        look, span = style.look(row.case), [row.figures.step_p50_ms, row.figures.step_p99_ms]
        axes.plot(span, [place] * 2, color=look["color"], marker=look["marker"], markevery=[0])
        axes.plot(span[1], place, color=look["color"], marker="|", markersize=9)
    style.name_rows(axes, list(rows))
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 25 * low else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("a call, p50 to p99 (ms)")


def paint_cold(axes: Axes, section: Section, run: Run, name: str) -> bool:
    """Returns whether a figure is marked as one that includes torch."""
    rows = _shown(section)
    values = [getattr(row.figures, name) or 0 for row in rows.values()]
    marks = ["*" if run.imports_torch(row.case) else "" for row in rows.values()]
    texts = [number(value) + mark if value else "not measured" for value, mark in zip(values, marks, strict=True)]
    bars = axes.barh(range(len(rows)), values, 0.65, color=[style.look(row.case)["color"] for row in rows.values()])
    axes.bar_label(bars, texts, padding=3, fontsize=9)
    style.name_rows(axes, list(rows))
    axes.grid(visible=False)
    axes.locator_params(axis="x", nbins=4)
    axes.set_xlim(0, 1.4 * max([*values, 1]))
    axes.set_xlabel(_UNITS[name])
    return any(text.endswith("*") for text in texts)


def paint_cold_alone(axes: Axes, section: Section, run: Run, name: str) -> None:
    if paint_cold(axes, section, run, name):
        axes.set_xlabel(f"{_UNITS[name]}\n{_TORCH_NOTE}")


def draw(out: Output, run: Run, section: Section) -> Chart | None:
    if not (rows := _shown(section)):
        return None
    cold = list(_UNITS) if any(row.figures.setup_s for row in rows.values()) else []
    chart = Chart(f"{section.stem}-costs", "latency, start-up and memory" if cold else "latency")
    size = counted(next(iter(rows.values())).case.num_envs, "env")
    title = f"{section.title}: {chart.description}\n{size}, each backend at the fastest worker count tried"
    margins = Margins(left=style.label_inches(rows))
    with style.drawing(out, chart, title, (style.WIDTH, 1.8 + 0.32 * len(rows)), margins) as figure:
        latency, *others = figure.subplots(1, 1 + len(cold), sharey=True, squeeze=False)[0]
        paint_latency(latency, section)
        marked = [paint_cold(axes, section, run, name) for axes, name in zip(others, cold, strict=True)]
        if any(marked):
            figure.supxlabel(_TORCH_NOTE, fontsize=9)
    return chart
