"""The chart of a comparison."""

from pathlib import Path
from textwrap import shorten

from matplotlib.ticker import PercentFormatter

from vecbench.report import style
from vecbench.report.document import Chart
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Comparison

_MOST_ROWS = 40
_LOOKS = {
    Verdict.REGRESSION: ("#D55E00", "X"),
    Verdict.LEAK: ("#CC79A7", "s"),
    Verdict.INCONCLUSIVE: ("#E69F00", "D"),
    Verdict.PASS: ("#009E73", "o"),
}


def draw_changes(folder: Path, result: Comparison) -> Chart | None:
    compared = [(finding, finding.ratio) for finding in result.findings if finding.ratio]
    if not compared:
        return None
    shown = sorted(compared, key=lambda pair: pair[1].value)[:_MOST_ROWS]
    what = "speed-up" if result.metric == "speedup" else "steps per second"
    chart = Chart("gate", f"Change in {what}, with 99% intervals")
    part = f" (the {len(shown)} lowest of {len(compared)} cases)" if len(shown) < len(compared) else ""
    title = f"{chart.description}{part}\n{shorten(f'{result.candidate} against {result.base}', 160)}"
    with style.drawing(style.Output(folder), chart, title, (9, 1.9 + 0.5 * len(shown))) as figure:
        axes = figure.add_subplot()
        for place, (finding, ratio) in enumerate(shown):
            colour, marker = _LOOKS[finding.verdict]
            axes.errorbar(
                ratio.value - 1,
                place,
                xerr=style.error_bars([ratio]),
                color=colour,
                marker=marker,
                capsize=4,
                label=str(finding.verdict),
            )
            margin = [-(finding.tolerance or 0)] * 2
            axes.plot(margin, [place - 0.5, place + 0.5], label="tolerance", **style.CEILING)
        axes.axvline(0, color="#999999", linewidth=1)
        labels = [f"{finding.case.env[:40]}\n{finding.case.title[len(finding.case.env) + 2 :]}" for finding, _ in shown]
        style.name_rows(axes, labels)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(f"change in {what} (left is slower)")
        style.legend_below(figure)
    return chart
