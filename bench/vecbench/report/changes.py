"""An outcome as a table, as gate.json, and as Markdown for the folder and the GitHub job summary."""

import json
import os
from pathlib import Path
from typing import Any

from vecbench.model.grouping import grouped
from vecbench.report.change_chart import draw_changes
from vecbench.report.style import Chart
from vecbench.report.text import markdown_table, markdown_text
from vecbench.report.wording import number
from vecbench.stats.verdicts import Comparison, Finding
from vecbench.storage import store

_MOST_SUMMARY_BYTES = 2**20
_CUT = "\n\nCut short: gate.json has every case.\n"


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}"


def table(outcome: Comparison) -> tuple[list[str], list[list[str]]]:
    unit = "speed-up" if outcome.metric == "speedup" else "steps/s"
    samples = "pairs" if outcome.paired else "rounds"
    headings = ["case", "verdict", "change", "99% interval", "tolerance", f"base {unit}", f"new {unit}", samples]
    rows = []
    for finding in outcome.findings:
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
    return headings, rows


def notes(outcome: Comparison) -> list[str]:
    """Each reason and warning once, with the cases that it is about."""
    said = [(finding, f"{finding.verdict}", finding.reason) for finding in outcome.findings if finding.reason]
    said += [(finding, "warning", f"{text}.") for finding in outcome.findings for text in finding.warnings]
    lines = []
    for (kind, text), own in grouped(said, lambda entry: entry[1:]).items():
        more = f" and {len(own) - 1} more" * (len(own) > 1)
        lines.append(f"{kind}, {own[0][0].case.title}{more}: {text}")
    return lines + outcome.warnings


def _entry(finding: Finding) -> dict[str, Any]:
    case, ratio = finding.case, finding.ratio
    bounds = (ratio.value, ratio.low, ratio.high) if ratio else (None, None, None)
    changes = [None if bound is None else round(bound - 1, 6) for bound in bounds]
    return {
        **{name: getattr(case, name) for name in ("case_id", "env", "backend", "num_envs", "workers")},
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
    }


def _markdown(outcome: Comparison) -> str:
    lines = [
        f"## Throughput: {outcome.verdict}\n",
        f"{markdown_text(outcome.headline)}\n",
        f"Compared {markdown_text(outcome.candidate)} with {markdown_text(outcome.base)}.\n",
        markdown_table(*table(outcome), 2),
        "",
        *(f"- {markdown_text(note)}" for note in notes(outcome)),
    ]
    return store.hide_home("\n".join(lines) + "\n")


def write(folder: Path, outcome: Comparison, more_charts: list[Chart]) -> None:
    content = {
        "format": 1,
        **{name: getattr(outcome, name) for name in ("verdict", "exit_code", "base", "candidate", "metric", "paired")},
        "warnings": outcome.warnings,
        "cases": [_entry(finding) for finding in outcome.findings],
    }
    store.write_text(folder / "gate.json", store.hide_home(json.dumps(content, indent=2)) + "\n")
    drawn = filter(None, [draw_changes(folder, outcome), *more_charts])
    pictures = "".join(f"\n![{chart.description}]({chart.stem}.png)\n" for chart in drawn)
    store.write_text(folder / "gate.md", _markdown(outcome) + pictures)


def add_to_job_summary(outcome: Comparison) -> str | None:
    """Returns what went wrong, which is no reason to lose the verdict."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return None
    try:
        with Path(name).open("ab") as summary:
            text, room = f"\n{_markdown(outcome)}".encode(errors="replace"), _MOST_SUMMARY_BYTES - summary.tell()
            if len(text) > room:  # GitHub drops a summary that is too long, whole.
                kept = text[: max(0, room - len(_CUT))].rpartition(b"\n")[0]
                text = kept and kept + _CUT.encode()
            summary.write(text)
    except OSError as error:
        return f"Can't add to the job summary {name}: {error.strerror}."
    return None
