"""What a run shows, in sentences."""

import statistics

from vecbench.model.figures import Measured, Row
from vecbench.model.records import Run
from vecbench.plan.cases import Case, counted, grouped
from vecbench.report.sections import Section
from vecbench.stats import comparison, intervals
from vecbench.stats.intervals import Estimate
from vecbench.stats.ranking import Ranking

_MOST_NAMED = 4
_LOOSE_TIE = 0.75


def number(value: float) -> str:
    """Three significant digits: the measurements support no more."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def with_interval(estimate: Estimate, *, ratio: bool = False) -> str:
    show = "{:.2f}".format if ratio else number
    value = show(estimate.value) + "x" * ratio
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} ({show(estimate.low)} to {show(estimate.high)})"


def _listed(cases: list[Case]) -> str:
    names = [str(case) for case in cases[:_MOST_NAMED]]
    names += [f"{len(cases) - _MOST_NAMED} more"] if len(cases) > _MOST_NAMED else []
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _lead(run: Run, ranking: Ranking, pick: Measured) -> str:
    """How `pick` compares with the best case of any other backend, where it is shown to be faster."""
    others = [row for row in ranking.measured if row.case.backend != pick.case.backend]
    if not others:
        return ""
    ours, theirs = run.record(pick.case).trials, run.record(others[0].case).trials
    lead, lag = comparison.paired(ours, theirs), comparison.paired(theirs, ours)
    if lead is None or lag is None or not intervals.is_slower(lag):
        return ""
    return f", {with_interval(lead, ratio=True)} the best {others[0].case.backend}"


def verdict(run: Run, section: Section) -> str:
    ranking = section.ranking
    if ranking is None:
        return "Only cases that are not ranked were measured." if section.measured else "Nothing was measured."
    best = ranking.top[0]
    speed = f"{number(best.figures.fps.value)} fps"
    if len(ranking.measured) == 1:
        return f"Only one case was measured: {best.case} at {speed}."
    if best.figures.rounds < 2:
        return f"No winner: one round gives no intervals. The highest rate was {best.case} at {speed}."
    if len(ranking.top) == 1:
        return f"Winner: {best.case} at {speed}{_lead(run, ranking, best)}."
    is_loose = ranking.top[-1].figures.rate.value < _LOOSE_TIE * best.figures.rate.value
    advice = "The intervals are too wide to say more: measure more rounds."
    return f"Tie: {_listed([row.case for row in ranking.top])}, at up to {speed}{_lead(run, ranking, best)}. " + (
        advice if is_loose else f"The cheapest of them is {ranking.cheapest.case}."
    )


def cost(section: Section) -> str:
    """What the pick costs in start-up and memory, at the nearest size that was started cold."""
    if section.ranking is None:
        return ""
    pick, cold = section.ranking.cheapest.case, [row for row in section.measured if row.figures.setup_s]
    own = [row for row in cold if row.case.entry == pick.entry]
    if not own:
        return ""
    ours = min(own, key=lambda row: (abs(row.case.num_envs - pick.num_envs), abs(row.case.workers - pick.workers)))

    def figures(row: Measured) -> str:
        return f"{number(row.figures.setup_s or 0)} s and {number(row.figures.memory_mb or 0)} MB"

    others = [row for row in cold if row.case == ours.figures.reference and row.case.entry != pick.entry]
    against = "".join(f", against {figures(row)} for {row.case.entry}" for row in others)
    return f"With {counted(ours.case.num_envs, 'env')}, {pick.entry} takes {figures(ours)} to start{against}."


def trust(sections: list[Section]) -> str:
    rows = [row for section in sections for row in section.rows if row.figures]
    done = [row.figures for row in rows if row.figures]
    if not done:
        return ""
    rounds = min(figures.rounds for figures in done)
    ratios = [f.speedup for f in done if f.speedup and f.speedup.high != f.speedup.low]
    reaches = [
        statistics.median(each.high / each.value - 1 for each in own if each.high)
        for own in ([f.rate for f in done if f.rate.high], ratios)
        if own
    ]
    if not reaches:
        return "How far to trust this: one round gives no intervals, so not far."
    widths = " and ".join(
        f"{reach:.0%} on {what}" for reach, what in zip(reaches, ("a rate", "a speed-up"), strict=False)
    )
    disturbed = sum(any(text.startswith("disturbed") for text in row.warnings) for row in rows)
    return (
        f"How far to trust this: each case has at least {counted(rounds, 'round')}, and a typical 95% interval "
        f"reaches {widths}. {f'{disturbed} of {len(rows)} cases were' if disturbed else 'No case was'} disturbed "
        "by other load. Another machine may rank them differently."
    )


def repeating_command(run: Run) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in run.suite.items())
    return run.invocation or f"python - <<'END'\nimport vecbench\nvecbench.run({settings})\nEND"


def _cause(run: Run, ranking: Ranking) -> str:
    """What the env's own cost says about the pick, where both one worker and several were tried."""
    pick = ranking.cheapest.case
    if pick.native:
        return "Its envs run as native code"
    if len({row.case.workers == 1 for row in ranking.measured if not row.case.native}) < 2:
        return ""
    repays = "doesn't repay" if pick.workers == 1 else "repays"
    return f"A step takes {number(run.facts[pick.env].step_s * 1000)} ms, which {repays} talking to workers here"


def recommendation(run: Run, ranking: Ranking) -> str:
    pick = ranking.cheapest
    if len(ranking.measured) == 1:
        standing = "No other case was measured"
    elif pick.figures.rounds < 3 or all(trial.screening for trial in run.record(pick.case).trials):
        standing = "It looks best, but the time was too short to confirm that (raise --budget)"
    elif len(ranking.top) == 1:
        standing = "It is the fastest"
    else:
        standing = f"It is the cheapest of {len(ranking.top)} cases that tie for fastest"
    speed = f"{number(pick.figures.rate.value)} steps/s{_lead(run, ranking, pick)}"
    caveat = "Training may gain less, since the policy takes time too"
    return ". ".join(filter(None, [f"Use {pick.case}", f"{standing}: {speed}", _cause(run, ranking), caveat])) + "."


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


def notes(run: Run, section: Section) -> list[str]:
    """Each failure, skip and warning once, with the cases that it concerns."""
    lines = []
    unmeasured = [row for row in section.rows if not row.figures]
    for (status, reason), rows in grouped(unmeasured, lambda row: (row.status, row.reason)).items():
        failure = run.record(rows[0].case).failure
        log = f" See {failure.log}" if failure and failure.log else ""
        lines.append(f"{status}, {_who(rows, section.rows)}: {reason}{log}")
    done = [row for row in section.rows if row.figures]
    warned = [(warning, row) for row in done for warning in row.warnings]
    for warning, pairs in grouped(warned, lambda pair: pair[0]).items():
        lines.append(f"warning, {_who([row for _, row in pairs], done)}: {warning}")
    return lines


def machine_line(run: Run) -> str:
    machine, python = run.machine, run.machine.versions.get("python")
    return f"{machine.cpu}, CPU budget {machine.budget.cpus:g}, Python {python}, {run.started[:10]}"


def run_warnings(run: Run) -> list[str]:
    unfinished = "This run is not finished." + " Finish it with --resume." * (run.command == "run")
    return [*run.warnings, *([] if run.finished else [unfinished])]
