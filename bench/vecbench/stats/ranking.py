"""Who is fastest, and who ties."""

from dataclasses import dataclass

from vecbench.model.figures import Measured
from vecbench.model.records import Run
from vecbench.stats import comparison, intervals


@dataclass(frozen=True)
class Ranking:
    measured: list[Measured]
    """Fastest first. Never the ceiling, nor another workload."""
    top: list[Measured]
    """The fastest, and every case that was not shown to be slower than it."""

    @property
    def cheapest(self) -> Measured:
        """Of the top: fewest workers, then envs, then memory. Without intervals, simply the fastest."""
        if self.top[0].figures.rounds < 2:
            return self.top[0]
        fewest = min((row.case.workers, row.case.num_envs) for row in self.top)
        level = [row for row in self.top if (row.case.workers, row.case.num_envs) == fewest]
        if all(row.figures.memory_mb for row in level):
            return min(level, key=lambda row: row.figures.memory_mb or 0)
        return level[0]


def rank(run: Run, rows: list[Measured]) -> Ranking | None:
    """Rank rows of one env and policy cost. Where there are finalists, only they contend."""
    usable = sorted((row for row in rows if run.is_ranked(row.case)), key=lambda row: -row.figures.rate.value)
    finalists = [row for row in usable if not all(t.screening for t in run.record(row.case).trials)]
    contenders = finalists or usable
    if not contenders:
        return None
    best = run.record(contenders[0].case).trials
    ratios = [comparison.paired(run.record(row.case).trials, best) for row in contenders]
    top = [row for row, ratio in zip(contenders, ratios, strict=True) if not (ratio and intervals.is_slower(ratio))]
    return Ranking(usable, top)
