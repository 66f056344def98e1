"""The chart of a comparison, and the trend over many runs."""

import math
from pathlib import Path
from textwrap import fill, shorten

from matplotlib.ticker import PercentFormatter

from vecbench.gate.outcome import Outcome
from vecbench.gate.unpaired import machine_changes, own_rows
from vecbench.model.figures import measured
from vecbench.model.records import Run, Verdict
from vecbench.plan.cases import grouped
from vecbench.report import style
from vecbench.report.style import Chart

_MOST_ROWS, _MOST_PANELS, _MOST_TICKS = 40, 12, 24
_LOOKS = {
    Verdict.REGRESSION: ("#D55E00", "X"),
    Verdict.INCONCLUSIVE: ("#E69F00", "D"),
    Verdict.PASS: ("#009E73", "o"),
}


def draw_changes(folder: Path, outcome: Outcome) -> Chart | None:
    compared = [(finding, finding.ratio) for finding in outcome.findings if finding.ratio]
    if not compared:
        return None
    shown = sorted(compared, key=lambda pair: pair[1].value)[:_MOST_ROWS]
    what = "speed-up" if outcome.metric == "speedup" else "steps per second"
    chart = Chart("gate", f"Change in {what}, with 99% intervals")
    part = f" (the {len(shown)} lowest of {len(compared)} cases)" * (len(shown) < len(compared))
    title = f"{chart.description}{part}\n{shorten(f'{outcome.candidate} against {outcome.base}', 160)}"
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
        axes.set_yticks(range(len(shown)), labels, fontsize=9)
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.grid(axis="y", visible=False)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.set_xlabel(f"change in {what} (left is slower)")
        style.legend_below(figure)
    return chart


def _commit_label(run: Run) -> str:
    commit = run.machine.commit or ""
    return commit[:7] + "+" * commit.endswith("-dirty") or run.started[5:16].replace("T", " ")


def draw_trend(folder: Path, runs: list[Run]) -> Chart | None:
    points = [(place, row) for place, run in enumerate(runs) for row in measured(list(own_rows(run).values()))]
    panels = list(grouped(points, lambda point: point[1].case.peers).items())
    if not panels:
        return None
    shown = panels[:_MOST_PANELS]
    chart = Chart("trend", "Throughput by commit, with 95% intervals")
    title = chart.description + f" (the first {len(shown)} of {len(panels)} panels)" * (len(shown) < len(panels))
    columns = min(len(shown), 3)
    lines, ticks = math.ceil(len(shown) / columns), range(0, len(runs), 1 + (len(runs) - 1) // _MOST_TICKS)
    with style.drawing(style.Output(folder), chart, title, (max(8, 4.5 * columns), 1.2 + 3.2 * lines)) as figure:
        for index, ((env, num_envs, policy_ms), own) in enumerate(shown):
            axes = figure.add_subplot(lines, columns, index + 1)
            # By id, so that no line joins runs whose env or backend had other options.
            for series in grouped(own, lambda point: point[1].case.case_id).values():
                case, rates = series[0][1].case, [row.figures.rate for _, row in series]
                most_workers = max(row.case.workers for _, row in own if row.case.entry == case.entry)
                axes.errorbar(
                    [place for place, _ in series],
                    [rate.value for rate in rates],
                    yerr=style.error_bars(rates),
                    label=case.entry,
                    capsize=2,
                    alpha=1 if case.workers == most_workers else 0.4,
                    **style.look(case),
                )
                if len({row.case.workers for _, row in own if row.case.entry == case.entry}) > 1:
                    end = (series[-1][0], rates[-1].value)
                    axes.annotate(f"{case.workers} w", end, (6, 0), textcoords="offset points", fontsize=8)
            for place in range(1, len(runs)):
                if machine_changes(runs[place - 1], runs[place]):
                    axes.axvline(place - 0.5, label="another machine", **style.CEILING)
            policy = f", {policy_ms:g} ms policy" if policy_ms else ""
            axes.set_title(fill(f"{env[:60]}, {num_envs} envs{policy}", 44))
            axes.set_xticks(ticks, [_commit_label(runs[place]) for place in ticks], rotation=60, ha="right", fontsize=8)
            axes.set_xlim(-0.5, len(runs) - 0.5)
            axes.set_ylim(0)
            axes.set_xlabel("commit (+ has uncommitted changes)")
            axes.set_ylabel("steps per second")
            axes.yaxis.set_major_formatter(style.thousands())
        style.legend_below(figure)
    return chart
