"""What `tune` recommends, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vecbench.errors import Exit
from vecbench.model import NOT_REPEATABLE, Case, Run, is_busy
from vecbench.report.answer import answer, case_text, speed_text
from vecbench.report.document import Block, Code, Document, Heading, TerminalOnly
from vecbench.report.ranking_report import publish_rankings
from vecbench.report.sections import Section
from vecbench.report.style import Output
from vecbench.report.wording import listed, times
from vecbench.stats import intervals, selection
from vecbench.stats.figures import measured
from vecbench.stats.ranking import Ranking, rank
from vecbench.stats.rows import make_rows
from vecbench.storage import store


def _open_rivals(run: Run, ranking: Ranking) -> list[tuple[Case, intervals.Estimate | None]]:
    """Other backends that may yet be clearly faster than the pick, each with the pick's rate over its own."""
    pick = ranking.pick.case
    others = [standing.row.case for standing in ranking.standings if standing.row.case.entry != pick.entry]
    leads = [(case, selection.share(run, pick, case)) for case in others]
    return [(case, lead) for case, lead in leads if not (lead and (lead.low or 0) > 1 - selection.SETTLED)]


def _settling_budget_s(run: Run, leads: list[intervals.Estimate | None]) -> int:
    """Intervals narrow with the square root of the time."""
    growth = 2.0
    for lead in leads:
        if lead is None or lead.reach is None:
            growth = max(growth, 4.0)
        else:
            growth = max(growth, (math.log1p(lead.reach) / (abs(math.log(lead.value)) + selection.SETTLED)) ** 2)
    budget_s = max(min(growth, 16.0) * max(run.plan.budget_s or 120, run.elapsed_s), run.full_budget_s or 0)
    return int(float(f"{budget_s:.2g}"))


def _certainty(run: Run, ranking: Ranking) -> str:
    rivals, doubts = _open_rivals(run, ranking), []
    if rivals:
        doubts.append(f"{listed([case.entry for case, _ in rivals])} may be faster")
    if ranking.pick.figures.surveyed_only:
        doubts.append("there was no time to measure it afresh")
    if run.full_budget_s:
        doubts.append("larger cases were too slow to try")
    if doubts:
        budget_s = _settling_budget_s(run, [lead for _, lead in rivals])
        return f"It is the best so far, but {listed(doubts)}. About --budget {budget_s} (seconds) would settle it."
    if len(ranking.measured) == 1:
        return "No other case was measured."
    if ranking.pick_wins:
        return "It is the fastest."
    return "Nothing else is clearly faster, and of the cases that are as fast it needs the fewest workers."


def background_reset(run: Run, section: Section, pick: Case) -> list[str]:
    """It is named only where it was shown to pay."""
    for row in section.measured:
        if row.case.is_aside and (gain := selection.share(run, row.case, pick)) and (gain.low or 0) > 1:
            name = (run.record(row.case).measured_class or "").rpartition(".")[2]
            return [
                f"This env's resets are slow. {name} with workers={row.case.workers} and background_reset=True ran at "
                f"{times(gain, pick.entry)}. Use that only if no episode depends on an earlier one: it keeps two "
                "copies of each env, and they take turns."
            ]
    return []


def _recommendation(run: Run, section: Section, ranking: Ranking) -> list[str]:
    pick = ranking.pick
    lines = [f"Use {case_text(section, pick.case)}: {speed_text(section, pick)}.", _certainty(run, ranking)]
    lines += background_reset(run, section, pick.case)
    trials = run.record(pick.case).trials
    if pick.case.workers > (cpus := run.machine.budget.cpus):
        lines.append(f"That is more workers than your {cpus:g} CPUs, which mostly pays for an env that waits.")
    if run.record(pick.case).check == NOT_REPEATABLE:
        lines.append("The env does not repeat itself from a seed, so only the shapes of its output were checked.")
    if any(is_busy(trial.other_cpus, run.machine) for trial in trials):
        lines.append(
            f"The machine was busy: other programs used up to {max(trial.other_cpus for trial in trials):.1f} CPUs. "
            "That holds parallel backends back most, so a quiet machine may favour another choice."
        )
    return [*lines, "Training may gain less than stepping does, since the policy takes time too."]


def conclusion(run: Run, section: Section) -> list[str]:
    if (ranking := section.ranking) is None:
        return answer(run, section)
    (advice, certainty, *caveats), (headline, *gaps) = _recommendation(run, section, ranking), answer(run, section)
    # Where the pick wins, the headline would only repeat the advice.
    return [advice, certainty, *([] if ranking.pick_wins else [headline]), *gaps, *caveats]


def publish_selection(folder: Path, backends: Sequence[str] | None, out: Output) -> Document:
    return publish_rankings(folder, backends, out, conclusion)


def publish(folder: Path) -> Document:
    document, snippet = publish_selection(folder, None, Output(folder)), folder / "snippet.py"
    if not snippet.exists():
        # `vecbench report` may be given a folder whose snippet has been moved.
        if rank(run := store.read(folder), measured(make_rows(run))):
            return document
        error = "Error: no case can be recommended. The reasons are above."
        return replace(document, exit_code=document.exit_code or Exit.BAD_INPUT, error=error)
    script: list[Block] = [
        Heading("A script that builds it", note=f"saved as {snippet}"),
        Code(snippet.read_text(encoding="utf-8")),
    ]
    return replace(document, summary=[*document.summary, TerminalOnly(script)])
