"""The report of a comparison, from `gate` or `compare`: gate.json, its chart and its pages."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from vecbench import privacy
from vecbench.model import counted, grouped
from vecbench.report import change_details
from vecbench.report.change_chart import draw_changes
from vecbench.report.document import Block, Bullets, Chart, Document, Heading, Paragraph, Table, TerminalOnly, Tone
from vecbench.report.pages import write_pages
from vecbench.report.wording import first_few, number
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import NOTHING_COMPARED, Comparison, Finding
from vecbench.storage import store


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def headline(result: Comparison) -> str:
    counts = Counter(finding.verdict for finding in result.findings)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    cases = first_few([finding.case.title for finding in result.findings if finding.verdict == result.verdict], 3)
    fails = "That fails under --strict." if result.strict else "That fails only under --strict."
    sentences = {
        Verdict.PASS: f"Pass: no case lost more than its tolerance.{change_details.coverage(result)}",
        Verdict.REGRESSION: f"Regression in {cases}.",
        Verdict.LEAK: f"Memory leak in {cases}.",
        Verdict.BROKEN: f"The candidate is broken in {cases}.",
        Verdict.LOST: f"The candidate has lost {cases}. If that is meant, pass --allow-missing.",
        Verdict.INCONCLUSIVE: f"Inconclusive: a regression is neither shown nor ruled out. {fails}",
        NOTHING_COMPARED: "Nothing could be compared, which is not a pass.",
    }
    return f"{sentences[result.verdict]} Of {counted(len(result.findings), 'case')}: {tally}."


def _table(result: Comparison) -> Table:
    unit = "speed-up" if result.metric == "speedup" else "steps/s"
    samples = "pairs" if result.paired else "rounds"
    headings = ["case", "verdict", "change", "99% interval", "tolerance", f"base {unit}", f"new {unit}", samples]
    rows = []
    for finding in result.findings:
        cells, ratio = [""] * 6, finding.ratio
        if ratio:
            cells = [
                _percent(ratio.value),
                f"{_percent(ratio.low)} to {_percent(ratio.high)}" if ratio.low and ratio.high else "none",
                f"{100 * (finding.tolerance or 0):g}%",
                *(number(value or 0) for value in (finding.base_value, finding.candidate_value)),
                str(finding.samples),
            ]
        rows.append([finding.case.title, str(finding.verdict), *cells])
    return Table(headings, rows, expendable=headings[:4:-1])


def notes(result: Comparison) -> list[str]:
    """Each reason and warning once, with the cases that it is about."""
    said = [(finding, f"{finding.verdict}", finding.reason) for finding in result.findings if finding.reason]
    said += [(finding, "warning", f"{text}.") for finding in result.findings for text in finding.warnings]
    lines = []
    for (kind, text), own in grouped(said, lambda entry: entry[1:]).items():
        lines.append(f"{kind}, {first_few([finding.case.title for finding, _, _ in own], 1)}: {text}")
    return lines + result.warnings


def _entry(finding: Finding) -> dict[str, Any]:
    case, ratio = finding.case, finding.ratio
    bounds = (ratio.value, ratio.low, ratio.high) if ratio else (None, None, None)
    changes = [None if bound is None else round(bound - 1, 6) for bound in bounds]
    return {
        **case.axes,
        "start_method": case.start_method,
        "policy_ms": case.policy_ms,
        "verdict": str(finding.verdict),
        "reason": finding.reason,
        **dict(zip(("change", "change_low", "change_high"), changes, strict=True)),
        "tolerance": finding.tolerance,
        "samples": finding.samples,
        "base": finding.base_value,
        "candidate": finding.candidate_value,
        "warnings": finding.warnings,
        **change_details.case_entry(finding),
    }


def publish_comparison(folder: Path, result: Comparison, trend: Chart | None = None) -> Document:
    content = {
        "format": 1,
        **{name: getattr(result, name) for name in ("verdict", "exit_code", "base", "candidate", "metric", "paired")},
        "warnings": result.warnings,
        "cases": [_entry(finding) for finding in result.findings],
        **change_details.bisection_entry(result.bisection),
    }
    store.write_text(folder / "gate.json", privacy.hide_home(json.dumps(content, indent=2)) + "\n")
    details = [*filter(None, [draw_changes(folder, result), trend]), *change_details.flame_graphs(folder, result)]
    summary: list[Block] = [
        Heading(f"Throughput: {result.verdict}"),
        Paragraph(headline(result), Tone.LEAD),
        Paragraph(f"Compared {result.candidate} with {result.base}."),
        _table(result),
        *change_details.summary(result),
        Bullets(notes(result), Tone.WARNING),
        TerminalOnly([Paragraph(f"Report{', with charts' if details else ''}: {folder / 'gate.html'}")]),
    ]
    document = Document(summary, details, result.exit_code)
    write_pages(document, "gate", folder)
    return document
