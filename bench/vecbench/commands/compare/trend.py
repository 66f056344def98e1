"""The chart of throughput over many runs."""

import math
from pathlib import Path
from textwrap import fill

from vecbench.commands.compare.unpaired import machine_changes
from vecbench.model import Run, grouped
from vecbench.report import style
from vecbench.report.document import Chart
from vecbench.stats.figures import measured
from vecbench.stats.rows import own_rows

_MOST_PANELS, _MOST_TICKS = 12, 24


def _commit_label(run: Run) -> str:
    commit = run.machine.commit or ""
    if not commit:
        return run.started[5:16].replace("T", " ")
    return f"{commit[:7]}+" if commit.endswith("-dirty") else commit[:7]


def draw_trend(folder: Path, runs: list[Run]) -> Chart | None:
    points = [(place, row) for place, run in enumerate(runs) for row in measured(list(own_rows(run).values()))]
    panels = list(grouped(points, lambda point: point[1].case.peers).items())
    if not panels:
        return None
    shown = panels[:_MOST_PANELS]
    chart = Chart("trend", "Throughput by commit, with 95% intervals")
    title = chart.description + style.first_of(len(shown), len(panels), "panels")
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
