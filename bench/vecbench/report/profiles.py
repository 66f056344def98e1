"""A run's profiles as tables, sentences and a chart."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.ticker import PercentFormatter

from vecbench.model.cases import Case
from vecbench.model.grouping import grouped
from vecbench.model.profiles import COLOURS, Activity, Breakdown
from vecbench.model.run import Run
from vecbench.model.text import counted
from vecbench.report import style
from vecbench.report.style import Chart
from vecbench.storage.summary import write_table

_MOST_BARS, _LEAST_LABELLED, _FEW_SAMPLES = 60, 0.06, 100
_AXES = ("case_id", "env", "backend", "num_envs", "workers")


def breakdowns(run: Run) -> Iterator[tuple[Case, Breakdown]]:
    for case in run.plan.cases:
        if profile := run.record(case).profile:
            yield from ((case, part) for part in profile.breakdowns)


def _leading(part: Breakdown, count: int) -> str:
    return "; ".join(f"{name} {share:.0%}" for name, share in part.leading[:count])


def table(run: Run) -> tuple[list[str], list[list[str]]]:
    parts = list(breakdowns(run))
    shown = [name for name in Activity if any(part.shares[name] >= 0.005 for _, part in parts)]
    rows = [
        [case.title, part.role, *(f"{part.shares[name]:.0%}" for name in shown), f"{part.cpu_cores:.1f}"]
        for case, part in parts
    ]
    return ["case", "who", *(name.replace("_", " ") for name in shown), "CPUs"], rows


def notes(run: Run) -> list[str]:
    lines, parts = [], list(breakdowns(run))
    lines += [f"{case.title}, {part.role}: {_leading(part, 3)}." for case, part in parts if part.leading]
    if any(part.samples == 0 for _, part in parts):
        lines.append("py-spy can't see native threads. Their env step is their CPU time, resets and spinning included.")
    if any(case.workers > run.machine.budget.cpus for case, _ in parts):
        lines.append(
            "With more workers than CPUs, time spent waiting for a CPU counts where it struck: mostly in transport."
        )
    if any(0 < part.samples < _FEW_SAMPLES for _, part in parts):
        lines.append("Some shares rest on under 100 samples. Raise --seconds.")
    records = [(case, run.record(case)) for case in run.plan.cases]
    if plain := [case for case, record in records if record.profile and not record.profile.native_frames]:
        why = (
            "Native frames didn't work for them."
            if run.command == "profile"
            else "The profile command adds native ones."
        )
        lines.append(f"The flame graphs of {counted(len(plain), 'case')} have only Python's frames. {why}")
    if strained := [case for case, record in records if record.profile and record.profile.overstates_waiting]:
        names = "; ".join(case.title for case in strained[:3]) + f"; and {len(strained) - 3} more" * (len(strained) > 3)
        lines.append(f"Waiting reads too high where calls are short and py-spy has no CPU to itself: {names}.")
    for error, own in grouped(records, lambda pair: pair[1].profile_error).items():
        if error:
            lines.append(f"No profile of {own[0][0].title}{f' and {len(own) - 1} more' * (len(own) > 1)}: {error}")
    return lines


def _draw(out: style.Output, run: Run) -> Chart:
    chart, parts = Chart("breakdown", "Where the step loop's time goes"), list(breakdowns(run))
    by_env = grouped(parts[:_MOST_BARS], lambda pair: pair[0].env)
    title = chart.description + f" (the first {_MOST_BARS} of {len(parts)} rows)" * (len(parts) > _MOST_BARS)
    heights = [len(own) + 1.2 for own in by_env.values()]
    with style.drawing(out, chart, title, (10, 1.3 + 0.3 * sum(heights))) as figure:
        panels = figure.subplots(len(by_env), 1, sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, (env, own) in zip(panels, by_env.items(), strict=True):
            lefts = [0.0] * len(own)
            for name in Activity:
                shares = [part.shares[name] for _, part in own]
                if any(shares):
                    bars = axes.barh(
                        range(len(own)), shares, 0.8, lefts, color=COLOURS[name], label=name.replace("_", " ")
                    )
                    texts = [f"{share:.0%}" * (share >= _LEAST_LABELLED) for share in shares]
                    axes.bar_label(bars, texts, label_type="center", fontsize=8)
                    lefts = [left + share for left, share in zip(lefts, shares, strict=True)]
            labels = [f"{case}: {part.role}" + ", by CPU time" * (not part.samples) for case, part in own]
            axes.set_yticks(range(len(own)), labels, fontsize=9)
            axes.set(xlim=(0, 1), ylim=(len(own) - 0.5, -0.5))
            axes.set_title(env[:80], loc="left", fontweight="bold")
            axes.grid(visible=False)
        panels[-1].xaxis.set_major_formatter(PercentFormatter(1))
        panels[-1].set_xlabel("share of wall time")
        style.legend_below(figure, 8)
    return chart


def write(out: style.Output, run: Run) -> Chart | None:
    """breakdown.csv, threads.csv and the chart, beside the flame graphs."""
    profiled = [(case, profile) for case in run.plan.cases if (profile := run.record(case).profile)]
    if not profiled:
        return None
    folder, subfolder = out.folder, "" if run.command == "profile" else "profiles/"
    (folder / subfolder).mkdir(exist_ok=True)
    shares = [
        {name: getattr(case, name) for name in _AXES}
        | {"role": part.role, "threads": part.threads, "samples": part.samples, **part.shares}
        | {"cpu_cores": part.cpu_cores, "leading_functions": _leading(part, len(part.leading))}
        for case, part in breakdowns(run)
    ]
    threads = [{"case_id": case.case_id, **vars(thread)} for case, profile in profiled for thread in profile.threads]
    write_table(folder / subfolder / "breakdown.csv", pd.DataFrame(shares))
    write_table(folder / subfolder / "threads.csv", pd.DataFrame(threads))
    chart = _draw(style.Output(folder / subfolder, out.pdf), run)
    return Chart(subfolder + chart.stem, chart.description)
