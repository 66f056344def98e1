"""Compares stored runs of one suite: `make repeatability` makes five default runs, and gives them to this script.

results/studies/accuracy.md holds the figures.
"""

import statistics
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path

import parts
from vecbench.commands.compare import unpaired
from vecbench.model import Run, grouped
from vecbench.plan.tolerances import Tolerances
from vecbench.report.sections import Section, make_sections
from vecbench.stats.intervals import Estimate
from vecbench.stats.rows import make_rows
from vecbench.storage import store


def _speedups(sections: list[Section]) -> dict[str, Estimate]:
    rows = [row for section in sections for row in section.measured if row.figures.reference != row.case]
    return {row.case.case_id: row.figures.speedup for row in rows if row.figures.speedup}


def _span(shares: list[float], sign: str = "") -> str:
    return f"{sign}{min(shares):.1%} to {sign}{max(shares):.1%}"


def measures(runs: list[Run]) -> dict[str, str]:
    sections = [make_sections(run, make_rows(run)) for run in runs]
    speedups, rankings = list(map(_speedups, sections)), [(each.env, each.ranking) for own in sections for each in own]
    timed = [
        sum(sum(t.slices.elapsed_s) for own in run.records.values() for t in own.trials) / run.elapsed_s for run in runs
    ]
    best = [standing.row for _, ranking in rankings if ranking for standing in ranking.standings]
    at_best = [
        row.figures.speedup.reach or 0 for row in best if row.figures.speedup and row.figures.reference != row.case
    ]
    overlaps = [
        (ours.low or 0) <= (theirs.high or 0) and (theirs.low or 0) <= (ours.high or 0)
        for first, second in combinations(speedups, 2)
        for ours, theirs in ((first[case_id], second[case_id]) for case_id in first.keys() & second.keys())
    ]
    found = {
        "Share of a run that was timed stepping": _span(timed),
        "Median interval of a speed-up": _span(
            [statistics.median(e.reach or 0 for e in own.values()) for own in speedups], "±"
        ),
        "The same at each backend's best setting": f"±{statistics.median(at_best):.1%}, and from {_span(at_best, '±')}",
        "Pairs of runs in which a speed-up's intervals overlap": f"{sum(overlaps)} of {len(overlaps)}",
    }
    for env, own in grouped(rankings, lambda pair: pair[0]).items():
        winners = Counter("a tie" if len(each.top) > 1 else f"`{each.top[0].case.entry}`" for _, each in own if each)
        found[f"Fastest on {env}"] = ", ".join(f"{name} in {count}" for name, count in winners.most_common())
    switches = {"speedups": False, "allow_missing": False, "strict": False}
    compared = [
        unpaired.compare(first, second, Tolerances.parse([]), **switches) for first, second in combinations(runs, 2)
    ]
    verdicts = Counter(finding.verdict for each in compared for finding in each.findings)
    return found | {
        "What `compare` says of each case, over all pairs": ", ".join(f"{n} `{name}`" for name, n in verdicts.items())
    }


if __name__ == "__main__":
    found = measures([store.read(Path(folder)) for folder in sys.argv[1:]])
    parts.store("runs", ({"Measure": measure, "Result": result} for measure, result in found.items()))
