"""A run's rates in the formats of services that keep their history."""

from enum import StrEnum
from typing import Any

from vecbench.errors import InputError
from vecbench.model import Run
from vecbench.report.notes import machine_line
from vecbench.stats.figures import Measured, measured
from vecbench.stats.rows import own_rows


class Format(StrEnum):
    GITHUB_ACTION_BENCHMARK = "github-action-benchmark"
    BENCHER = "bencher"


def _github_action_benchmark(run: Run, rows: list[Measured]) -> Any:
    """For its tool `customBiggerIsBetter`."""
    entries = []
    for row in rows:
        rate = row.figures.rate
        entry = {"name": row.case.title, "unit": "steps/s", "value": round(rate.value, 3), "extra": machine_line(run)}
        if rate.low is not None and rate.high is not None:
            entry["range"] = f"± {(rate.high - rate.low) / 2:.3f}"
        entries.append(entry)
    return entries


def _bencher(rows: list[Measured]) -> Any:
    """Bencher Metric Format, for its adapter `json`."""
    entries = {}
    for row in rows:
        rate = row.figures.rate
        parts = {"value": rate.value, "lower_value": rate.low, "upper_value": rate.high}
        entries[row.case.title] = {"throughput": {key: round(part, 3) for key, part in parts.items() if part}}
    return entries


def export(run: Run, kind: Format) -> Any:
    rows = measured(list(own_rows(run).values()))
    if not rows:
        raise InputError("The run has no case with figures, so there is nothing to export.")
    return _bencher(rows) if kind is Format.BENCHER else _github_action_benchmark(run, rows)
