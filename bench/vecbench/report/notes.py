"""What goes with the answer: its costs, its precision, and what was left out."""

import statistics
from collections.abc import Iterable

from vecbench.errors import Exit
from vecbench.model import Run, counted, grouped
from vecbench.report.document import Block, Bullets, Paragraph, Tone
from vecbench.report.sections import Section
from vecbench.report.wording import number
from vecbench.stats.figures import Measured, Row


def cost(run: Run, section: Section) -> str:
    """What the fastest backend costs in start-up and memory, at the nearest setting that was started cold."""
    if section.ranking is None:
        return ""
    pick, cold = section.ranking.pick.case, [row for row in section.measured if row.figures.setup_s]
    own = [row for row in cold if row.case.entry == pick.entry]
    if not own:
        return ""
    ours = min(own, key=lambda row: (abs(row.case.num_envs - pick.num_envs), abs(row.case.workers - pick.workers)))

    def figures(row: Measured) -> str:
        torch = "with" if run.imports_torch(row.case) else "without"
        setup_s, memory_mb = row.figures.setup_s or 0, row.figures.memory_mb or 0
        return f"{number(setup_s)} s and {number(memory_mb)} MB ({torch} importing torch)"

    others = [row for row in cold if row.case == ours.figures.reference and row.case.entry != pick.entry]
    caveat = "" if run.machine.memory_kind == "PSS" else " That is RSS, which counts a shared library in each process."
    against = "".join(f", and {row.case.entry} {figures(row)}" for row in others)
    return f"To start with {counted(ours.case.num_envs, 'env')}, {pick.entry} takes {figures(ours)}{against}.{caveat}"


def _time_spent(run: Run) -> str:
    if not run.elapsed_s:
        return ""
    timed_s = sum(sum(trial.slices.elapsed_s) for record in run.records.values() for trial in record.trials)
    budget = f" of a budget of {run.plan.budget_s:g} s" if run.plan.budget_s else ""
    return (
        f"Measuring took {run.elapsed_s:.0f} s{budget}, and {timed_s / run.elapsed_s:.0%} of that was timed stepping."
    )


def _speedup_reaches(rows: Iterable[Measured]) -> list[float]:
    speedups = [row.figures.speedup for row in rows if row.figures.reference != row.case]
    return [speedup.reach for speedup in speedups if speedup and speedup.reach is not None]


def _intervals(sections: list[Section]) -> str:
    rows = [row for section in sections for row in section.measured]
    best = [each.row for section in sections if section.ranking for each in section.ranking.standings]
    rates = [reach for row in rows if (reach := row.figures.rate.reach) is not None]
    if not rates:
        return "There were too few turns for intervals, so don't rely on small differences."
    text = f"A typical 95% interval is ±{statistics.median(rates):.0%} on a rate"
    if speedups := _speedup_reaches(rows):
        text += f" and ±{statistics.median(speedups):.0%} on a speed-up"
    if at_best := _speedup_reaches(best):
        text += f"; at the backends' best settings, speed-ups are within ±{max(at_best):.0%}"
    return f"{text}."


def precision(run: Run, sections: list[Section]) -> str:
    """How far to trust the run."""
    rows = [row for section in sections for row in section.rows if row.figures]
    if not rows:
        return ""
    disturbed = sum(any(text.startswith("disturbed") for text in row.warnings) for row in rows)
    load = f"Other load disturbed {disturbed} of {len(rows)} cases." if disturbed else ""
    sentences = [_time_spent(run), _intervals(sections), load, "Another machine may rank the backends differently."]
    return " ".join(filter(None, sentences))


def repeating_command(run: Run) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in run.suite.items())
    return run.invocation or f"python - <<'END'\nimport vecbench\nvecbench.run({settings})\nEND"


def _who(rows: list[Row], among: list[Row]) -> str:
    """Names cases briefly: a backend stands for all of its own."""
    if len(rows) == len(among) > 1:
        return "all cases"
    sizes = {entry: len(own) for entry, own in grouped(among, lambda row: row.case.entry).items()}
    parts = []
    for entry, own in grouped(rows, lambda row: row.case.entry).items():
        if len(own) == sizes[entry]:
            parts.append(entry)
        else:
            parts.append(str(own[0].case) if len(own) == 1 else f"{entry} ({counted(len(own), 'case')})")
    return ", ".join(parts)


def failures_and_warnings(run: Run, section: Section) -> list[Block]:
    """Each failure, skip and warning once, with the cases that it concerns."""
    faults, lines = list[str](), list[str]()
    unmeasured = [row for row in section.rows if not row.figures]
    for (status, reason), rows in grouped(unmeasured, lambda row: (row.status, row.reason)).items():
        failure = run.record(rows[0].case).failure
        log = f" See {failure.log}" if failure and failure.log else ""
        (faults if status.is_fault else lines).append(f"{status}, {_who(rows, section.rows)}: {reason}{log}")
    done = [row for row in section.rows if row.figures]
    warned = [(warning, row) for row in done for warning in row.warnings]
    for warning, pairs in grouped(warned, lambda pair: pair[0]).items():
        lines.append(f"warning, {_who([row for _, row in pairs], done)}: {warning}")
    return [Bullets(items, tone) for items, tone in ((faults, Tone.ERROR), (lines, Tone.QUIET)) if items]


def machine_line(run: Run) -> str:
    machine, python = run.machine, run.machine.versions.get("python")
    return f"{machine.cpu}, CPU budget {machine.budget.cpus:g}, Python {python}, {run.started[:10]}"


def run_warnings(run: Run, if_unfinished: str = "") -> list[Block]:
    unfinished = [] if run.finished else [f"This run is not finished. {if_unfinished}".strip()]
    return [Paragraph(f"Warning: {text}", Tone.WARNING) for text in (*run.warnings, *unfinished)]


def left_out(run: Run) -> Bullets:
    """Why cases were ruled out."""
    failures = [(case, failure) for case in run.plan.cases if (failure := run.record(case).failure)]
    lines = (f"{case.env}: {failure.status}, {case.entry}: {failure.reason}" for case, failure in failures)
    return Bullets(list(dict.fromkeys(lines)), Tone.QUIET)


def exit_code(run: Run, has_result: bool) -> Exit:
    if any(record.failure and record.failure.status.is_fault for record in run.records.values()):
        return Exit.FAULT
    return Exit.FINE if has_result else Exit.BAD_INPUT
