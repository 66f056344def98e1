"""A run's profiles as tables, sentences and a chart."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import pandas as pd
from matplotlib.ticker import PercentFormatter

from vecbench.model import COLOURS, Activity, Breakdown, Case, Run, counted, grouped
from vecbench.report import style
from vecbench.report.document import Block, Bullets, Chart, Fold, Table
from vecbench.report.wording import first_few
from vecbench.storage.summary import write_table

_MOST_BARS, _MOST_FLAME_GRAPHS, _FEW_SAMPLES = 60, 12, 100


def breakdowns(run: Run) -> Iterator[tuple[Case, Breakdown]]:
    for case in run.plan.cases:
        if profile := run.record(case).profile:
            yield from ((case, part) for part in profile.breakdowns)


def _who(run: Run, part: Breakdown) -> str:
    return "script" if part.role == "caller" and hasattr(run, "script") else part.role


def _leading(part: Breakdown, count: int) -> str:
    return "; ".join(f"{name} {share:.0%}" for name, share in part.leading[:count])


def _table(run: Run, name_of: Callable[[Case], str]) -> Table:
    parts = list(breakdowns(run))
    shown = [name for name in Activity if any(part.shares[name] >= 0.005 for _, part in parts)]
    rows = [
        [name_of(case), _who(run, part), *(f"{part.shares[name]:.0%}" for name in shown), f"{part.cpu_cores:.1f}"]
        for case, part in parts
    ]
    return Table(["case", "who", *(name.replace("_", " ") for name in shown), "CPUs"], rows)


def shares(
    run: Run, if_no_native: str, time_flag: str = "--seconds", name_of: Callable[[Case], str] = attrgetter("title")
) -> list[Block]:
    """The table, and what to know about it. `if_no_native` says why a flame graph may lack native frames."""
    lines, parts = [], list(breakdowns(run))
    lines += [f"{name_of(case)}, {_who(run, part)}: {_leading(part, 3)}." for case, part in parts if part.leading]
    if any(part.samples == 0 for _, part in parts):
        lines.append("py-spy can't see native threads. Their env step is their CPU time, resets and spinning included.")
    if any(case.workers > run.machine.budget.cpus for case, _ in parts):
        lines.append(
            "With more workers than CPUs, time spent waiting for a CPU counts where it struck: mostly in transport."
        )
    if any(0 < part.samples < _FEW_SAMPLES for _, part in parts):
        lines.append(f"Some shares rest on under 100 samples. Raise {time_flag}.")
    records = [(case, run.record(case)) for case in run.plan.cases]
    if plain := [case for case, record in records if record.profile and not record.profile.native_frames]:
        lines.append(f"The flame graphs of {counted(len(plain), 'case')} have only Python's frames. {if_no_native}")
    if strained := [case for case, record in records if record.profile and record.profile.overstates_waiting]:
        names = first_few([case.title for case in strained], 3)
        lines.append(f"Waiting reads too high where calls are short and py-spy has no CPU to itself: {names}.")
    for error, own in grouped(records, lambda pair: pair[1].profile_error).items():
        if error:
            lines.append(f"No profile of {first_few([case.title for case, _ in own], 1)}: {error}")
    return [_table(run, name_of), Bullets(lines)]


def _draw(out: style.Output, run: Run) -> Chart:
    chart, parts = Chart("breakdown", "Where the step loop's time goes"), list(breakdowns(run))
    by_env = grouped(parts[:_MOST_BARS], lambda pair: pair[0].env)
    title = chart.description + style.first_of(_MOST_BARS, len(parts), "rows")
    heights = [len(own) + 1.2 for own in by_env.values()]
    with style.drawing(out, chart, title, (10, 1.3 + 0.3 * sum(heights))) as figure:
        panels = figure.subplots(len(by_env), 1, sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, (env, own) in zip(panels, by_env.items(), strict=True):
            spans = {
                (name.replace("_", " "), COLOURS[name]): [part.shares[name] for _, part in own] for name in Activity
            }
            style.stacked_bars(axes, {look: lengths for look, lengths in spans.items() if any(lengths)})
            labels = [f"{case}: {_who(run, part)}" + ("" if part.samples else ", by CPU time") for case, part in own]
            style.name_rows(axes, labels)
            axes.set_xlim(0, 1)
            axes.set_title(env[:80], loc="left", fontweight="bold")
            axes.grid(visible=False)
        panels[-1].xaxis.set_major_formatter(PercentFormatter(1))
        panels[-1].set_xlabel("share of wall time")
        style.legend_below(figure, 8)
    return chart


def draw(run: Run, folder: Path, out: style.Output, subfolder: str = "") -> list[Block]:
    """Write breakdown.csv, threads.csv and the chart. Returns that, and the flame graphs that are in `folder`."""
    profiled = [(case, profile) for case in run.plan.cases if (profile := run.record(case).profile)]
    if not profiled:
        return []
    rows = [
        case.axes
        | {"role": part.role, "threads": part.threads, "samples": part.samples, **part.shares}
        | {"cpu_cores": part.cpu_cores, "leading_functions": _leading(part, len(part.leading))}
        for case, part in breakdowns(run)
    ]
    threads = [{"case_id": case.case_id, **vars(thread)} for case, profile in profiled for thread in profile.threads]
    write_table(out.folder / subfolder / "breakdown.csv", pd.DataFrame(rows))
    write_table(out.folder / subfolder / "threads.csv", pd.DataFrame(threads))
    chart = _draw(replace(out, folder=out.folder / subfolder), run)
    flames = [Chart(subfolder + Path(case.case_id).name, case.title) for case, _ in profiled[:_MOST_FLAME_GRAPHS]]
    # Flame graphs are recordings, which can't be drawn again if they are gone.
    kept = [flame for flame in flames if (folder / f"{flame.stem}.svg").is_file()]
    folds = [Fold(f"Flame graph of {flame.description}", [flame]) for flame in kept]
    return [replace(chart, stem=subfolder + chart.stem), *folds]
