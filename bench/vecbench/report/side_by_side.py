"""Several runs on one chart. They never took turns, so it gives no ratios between them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from vecbench.errors import InputError
from vecbench.model import Run, counted, grouped
from vecbench.report import notes, style
from vecbench.report.document import Block, Chart, Document, Heading, Paragraph, Table, TerminalOnly, Tone
from vecbench.report.pages import write_pages
from vecbench.report.sections import case_filter, make_sections
from vecbench.report.wording import number, setting, with_interval
from vecbench.stats.figures import Measured
from vecbench.stats.ranking import best_setting
from vecbench.stats.rows import columns, own_rows
from vecbench.storage import store
from vecbench.storage.summary import write_table

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999999")
_MOST_PANELS = 12
STEM = "side-by-side"
_NOT_PAIRED = (
    "These runs were not paired: each had its own machine or hour, and its intervals leave that out. "
    "To test a change, use `vecbench gate`, or `vecbench compare` for two stored runs."
)


@dataclass(frozen=True)
class Bar:
    run: int
    env: str
    row: Measured

    @property
    def name(self) -> str:
        return self.row.case.entry + (" (ceiling)" if self.row.case.ceiling else "")


def read_runs(folders: Sequence[Path]) -> dict[str, Run]:
    """By their labels, which are the folders' names where those differ."""
    distinct = list({folder.resolve(): folder for folder in folders}.values())
    if len(distinct) > len(_COLOURS):
        raise InputError(f"One chart takes up to {len(_COLOURS)} runs. For a trend over more, use `vecbench compare`.")
    uses = Counter(folder.name for folder in distinct)
    return {
        folder.name if folder.name and uses[folder.name] == 1 else str(folder): store.read(folder)
        for folder in distinct
    }


def best_bars(runs: dict[str, Run], backends: Sequence[str] | None) -> list[Bar]:
    """Each backend at its best setting. Envs of one name that differ in their options stay apart."""
    is_wanted = case_filter(runs.values(), backends)
    found = []
    for place, (label, run) in enumerate(runs.items()):
        sections = [section for section in make_sections(run, list(own_rows(run).values())) if section.measured]
        if not sections:
            raise InputError(f"{label} has no rates to draw. It is a run of `vecbench {run.command}`.")
        for section in sections:
            rows = [row for row in section.measured if is_wanted(row.case)]
            options = run.plan.workloads[section.env].env.options
            for own in grouped(rows, lambda row: row.case.entry).values():
                found.append((place, section.title, options, best_setting(own)))
    variants = Counter(title for title, _ in {(title, options) for _, title, options, _ in found})
    return [
        Bar(run, _with_options(env, options) if variants[env] > 1 else env, row) for run, env, options, row in found
    ]


def _with_options(env: str, options: str) -> str:
    parts = [
        f"{key} {', '.join(value) if isinstance(value, list) else value}"
        for key, value in json.loads(options or "{}").items()
    ]
    return f"{env} with {'; '.join(parts)}" if parts else env


def _paint(axes: Axes, bars: list[Bar], runs: int) -> None:
    by_backend = sorted(
        grouped(bars, lambda bar: bar.row.case.entry).items(),
        key=lambda item: -max(bar.row.figures.fps.value for bar in item[1]),
    )
    height = 0.8 / runs
    for place, (_, own) in enumerate(by_backend):
        for order, bar in enumerate(own):
            fps, middle = bar.row.figures.fps, place + (order - (len(own) - 1) / 2) * height
            look = {"capsize": 2, "ecolor": "#333333", "linewidth": 1}
            axes.barh(middle, fps.value, height, xerr=style.error_bars([fps]), error_kw=look, color=_COLOURS[bar.run])
            text = f"{number(fps.value)} fps, {setting(bar.row.case)}"
            axes.text(1.015, middle, text, transform=axes.get_yaxis_transform(), va="center", fontsize=8)
    style.name_rows(axes, [own[0].name for _, own in by_backend])
    axes.set_xlim(0, 1.25 * max(bar.row.figures.fps.value for bar in bars))
    axes.xaxis.set_major_formatter(style.thousands())
    axes.set_xlabel("fps")
    axes.set_title(bars[0].env[:70], fontweight="bold")


def _draw(out: style.Output, runs: dict[str, Run], bars: list[Bar]) -> Chart:
    chart, panels = Chart(STEM, "Each backend at its best setting"), list(grouped(bars, lambda bar: bar.env).values())
    shown, legend = panels[:_MOST_PANELS], [f"{label}: {notes.machine_line(run)}"[:130] for label, run in runs.items()]
    heights = [0.8 + 0.2 * len(runs) * len({bar.row.case.entry for bar in own}) for own in shown]
    part = style.first_of(len(shown), len(panels), "envs")
    title = f"{chart.description}{part}\nThe runs were not paired, and each 95% interval holds within its own run"
    with style.drawing(out, chart, title, (style.WIDTH, 1 + 0.25 * len(runs) + sum(heights))) as figure:
        for axes, own in zip(
            figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0], shown, strict=True
        ):
            _paint(axes, own, len(runs))
        keys = [Patch(color=colour, label=text) for colour, text in zip(_COLOURS, legend, strict=False)]
        figure.legend(handles=keys, loc="outside lower center")
    return chart


def publish(runs: dict[str, Run], bars: list[Bar], out: style.Output) -> Document:
    labels = list(runs)
    machines = [[label, notes.machine_line(run), run.machine.commit or ""] for label, run in runs.items()]
    summary: list[Block] = [Heading("Runs side by side", 1), Table(["run", "machine", "commit"], machines, 3)]
    for env, own in grouped(bars, lambda bar: bar.env).items():
        rows = []
        for entry, same in grouped(own, lambda bar: bar.name).items():
            cells = {
                bar.run: f"{with_interval(bar.row.figures.fps)}, {counted(bar.row.case.num_envs, 'env')}"
                for bar in same
            }
            rows.append([entry, *(cells.get(place, "") for place in range(len(runs)))])
        summary += [Heading(env, 3, "fps at each backend's best setting"), Table(["backend", *labels], rows, 1)]
    summary += [Paragraph(_NOT_PAIRED, Tone.WARNING)]
    if all(len({bar.run for bar in own}) == 1 for own in grouped(bars, lambda bar: bar.env).values()):
        summary.append(Paragraph("No two of them measured the same env with the same options.", Tone.WARNING))
    summary += [Paragraph(f"{label} is not finished.", Tone.WARNING) for label, run in runs.items() if not run.finished]
    summary.append(TerminalOnly([Paragraph(f"Report, with the chart: {out.folder / f'{STEM}.html'}")]))
    all_rows = [{"run": label, **columns(run, row)} for label, run in runs.items() for row in own_rows(run).values()]
    write_table(out.folder / f"{STEM}.csv", pd.DataFrame(all_rows))
    write_pages(document := Document(summary, [_draw(out, runs, bars)]), STEM, out.folder)
    return document
