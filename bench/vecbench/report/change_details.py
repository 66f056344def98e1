"""What the gate says besides rates: coverage, memory, start-up, the functions that grew, and the bad commit."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vecbench.model import counted
from vecbench.model.pairs import Both
from vecbench.report.document import Block, Bullets, Chart, Fold, Paragraph, Table, Tone
from vecbench.report.wording import first_few, milliseconds, number
from vecbench.stats.verdicts import BAD, GOOD, Bisection, Comparison, Finding


def coverage(result: Comparison) -> str:
    """For a headline. It begins with a space, if there is anything to say."""
    if not (seen := [finding.vitals for finding in result.findings if finding.vitals]):
        return ""
    steps, episodes = sum(own.steps for own in seen), sum(own.episodes for own in seen)
    return f" That covers {counted(steps, 'step')} and {counted(episodes, 'episode')} on each side."


def _vitals(result: Comparison) -> Table:
    def change(both: Both | None, form: str) -> str:
        return "not seen" if both is None else " -> ".join(format(value, form) for value in both)

    headings = ["case", "steps", "episodes", "depth", "growth, MB/million steps", "peak MB", "start-up s"]
    rows = [
        [
            finding.case.title,
            *(f"{count:,}" for count in (own.steps, own.episodes, own.depth)),
            *(change(own.growth, ",.0f"), change(own.peak_mb, ",.0f"), change(own.startup_s, ".2f")),
        ]
        for finding in result.findings
        if (own := finding.vitals)
    ]
    return Table(headings, rows, left_columns=1, expendable=["depth", "steps", "episodes"])


def _causes(finding: Finding) -> Iterator[Block]:
    if finding.no_cause:
        yield Paragraph(f"No cause is named for {finding.case.title}: {finding.no_cause}", Tone.WARNING)
    if finding.slowdowns:
        yield Paragraph(f"The functions whose time in a step grew most, in {finding.case.title}:")
        rows = [
            [own.function, f"{own.file}:{own.line}", f"+{milliseconds(own.growth_s)}"]
            + [number(1000 * seconds) for seconds in own.step_s]
            for own in finding.slowdowns
        ]
        yield Table(["function", "line", "growth", "base ms", "new ms"], rows, expendable=["base ms", "new ms"])


def _bisection(result: Comparison, found: Bisection) -> Iterator[Block]:
    title = next(finding.case.title for finding in result.findings if finding.case.case_id == found.case_id)
    names = [f"{commit.id[:12]} ({commit.subject})" for commit in found.suspects]
    if found.unfinished and not names:
        answer = f"No commit is to blame: {found.unfinished}"
    elif not names:
        answer = "Every commit is good, so the cause is in changes that are not committed."
    elif len(names) == 1 and not found.may_be_uncommitted:
        answer = f"The first bad commit is {names[0]}."
    else:
        rest = "; and changes that are not committed" * found.may_be_uncommitted
        why = found.unfinished or "only a commit that doesn't run could tell them apart."
        answer = f"The suspects, newest first, are {first_few(names, 5)}{rest}. The search ended there, since {why}"
    yield Paragraph(f"Bisected {title}. {answer}", Tone.LEAD)
    skipped = {commit: why for commit, why in found.tried.items() if why not in (GOOD, BAD)}
    yield Bullets([f"Stepped over {commit[:12]}: {why}" for commit, why in skipped.items()])


def summary(result: Comparison) -> Iterator[Block]:
    if any(finding.vitals for finding in result.findings):
        yield Paragraph("What the pairs covered, and memory and start-up as base -> new:")
        yield _vitals(result)
    for finding in result.findings:
        yield from _causes(finding)
    if result.bisection:
        yield from _bisection(result, result.bisection)


def flame_graphs(folder: Path, result: Comparison) -> list[Block]:
    """They are recordings, which can't be drawn again if they are gone."""
    cases = [finding.case for finding in result.findings if finding.slowdowns or finding.no_cause]
    charts = [Chart(Path(case.case_id).name, f"Differential flame graph of {case.title}") for case in cases]
    return [Fold(own.description, [own], is_open=True) for own in charts if (folder / f"{own.stem}.svg").is_file()]


def case_entry(finding: Finding) -> dict[str, Any]:
    """For gate.json."""
    if not (vitals := finding.vitals):
        return {}

    def sides(both: Both | None) -> dict[str, float] | None:
        return both and {"base": round(both[0], 6), "candidate": round(both[1], 6)}

    return {
        **{name: getattr(vitals, name) for name in ("steps", "episodes", "depth")},
        "growth_mb_per_million_steps": sides(vitals.growth),
        "peak_mb": sides(vitals.peak_mb),
        "startup_s": sides(vitals.startup_s),
        "difference": vitals.difference and asdict(vitals.difference),
        "causes": [
            {"function": own.function, "file": own.file, "line": own.line}
            | {"step_ms": sides((1000 * own.step_s[0], 1000 * own.step_s[1]))}
            for own in finding.slowdowns
        ],
        "no_cause": finding.no_cause,
    }


def bisection_entry(found: Bisection | None) -> dict[str, Any]:
    """For gate.json."""
    if found is None:
        return {}
    is_certain = len(found.suspects) == 1 and not found.may_be_uncommitted
    return {"bisection": {"first_bad": found.suspects[0].id if is_certain else None, **asdict(found)}}
