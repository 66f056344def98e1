"""Compares stored runs of one suite: `make repeatability` makes five default runs, and gives them to this script.

docs/accuracy.md holds the figures.
"""

import statistics
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path

from vecbench.commands.compare import unpaired
from vecbench.model import Run
from vecbench.plan.tolerances import Tolerances
from vecbench.report.sections import Section, make_sections
from vecbench.stats.intervals import Estimate
from vecbench.stats.rows import make_rows
from vecbench.storage import store


def _speedups(sections: list[Section]) -> dict[str, Estimate]:
    rows = [row for section in sections for row in section.measured if row.figures.reference != row.case]
    return {row.case.case_id: row.figures.speedup for row in rows if row.figures.speedup}


def describe(name: str, run: Run, sections: list[Section]) -> None:
    timed_s = sum(sum(trial.slices.elapsed_s) for record in run.records.values() for trial in record.trials)
    speedups, rankings = _speedups(sections), [section.ranking for section in sections if section.ranking]
    best = [standing.row.case.case_id for ranking in rankings for standing in ranking.standings]
    at_best = sorted(speedups[case_id].reach or 0 for case_id in best if case_id in speedups)
    winners = [" = ".join(row.case.entry for row in ranking.top) for ranking in rankings]
    print(
        f"{name}: {run.elapsed_s:.0f} s, {timed_s:.0f} s timed; median interval "
        f"{statistics.median(each.reach or 0 for each in speedups.values()):.1%}; at the best settings "
        f"{' '.join(f'{reach:.1%}' for reach in at_best)}; fastest: {', '.join(winners)}"
    )


def main(folders: list[str]) -> None:
    runs = [store.read(Path(folder)) for folder in folders]
    sections = [make_sections(run, make_rows(run)) for run in runs]
    for name, run, own in zip(folders, runs, sections, strict=True):
        describe(name, run, own)
    overlaps = [
        (ours.low or 0) <= (theirs.high or 0) and (theirs.low or 0) <= (ours.high or 0)
        for first, second in combinations(map(_speedups, sections), 2)
        for ours, theirs in ((first[case_id], second[case_id]) for case_id in first.keys() & second.keys())
    ]
    print(f"A speed-up's intervals overlap in {sum(overlaps)} of {len(overlaps)} pairs.")
    for before, after in combinations(runs, 2):
        outcome = unpaired.compare(
            before, after, Tolerances.parse([]), speedups=False, allow_missing=False, strict=False
        )
        print("compare:", dict(Counter(str(finding.verdict) for finding in outcome.findings)))


if __name__ == "__main__":
    main(sys.argv[1:])
