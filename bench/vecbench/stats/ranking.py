"""Which backend is fastest at its best setting, and which tie with it."""

from dataclasses import dataclass

from vecbench.model import Run, grouped
from vecbench.stats import intervals, selection
from vecbench.stats.figures import Measured
from vecbench.stats.intervals import Estimate


@dataclass(frozen=True)
class Standing:
    """A backend at its best setting."""

    row: Measured
    share: Estimate | None
    """Its rate over the fastest backend's."""

    @property
    def is_behind(self) -> bool:
        return self.share is not None and intervals.is_slower(self.share)


@dataclass(frozen=True)
class Ranking:
    measured: list[Measured]
    """Fastest first. Never the ceiling, nor another workload."""
    standings: list[Standing]
    """One for each backend, fastest first."""
    pick: Measured
    """What `tune` recommends: the cheapest case that measured as fast as the fastest, give or take 3%."""

    @property
    def top(self) -> list[Measured]:
        """The fastest backend, and every other that was not shown to be slower."""
        return [standing.row for standing in self.standings if not standing.is_behind]

    @property
    def pick_wins(self) -> bool:
        return self.top == [self.pick]


def finalists_among(rows: list[Measured]) -> list[Measured]:
    """Where some were measured afresh after the survey, only those can stand for their backend."""
    return [row for row in rows if not row.figures.surveyed_only] or rows


def best_setting(rows: list[Measured]) -> Measured:
    return max(finalists_among(rows), key=lambda row: row.figures.rate.value)


def rank(run: Run, rows: list[Measured], *, asynchronous: bool = False) -> Ranking | None:
    """Rank rows of one env and policy cost: those in lockstep, or else the others."""
    takes_part = run.is_ranked_apart if asynchronous else run.is_ranked
    usable = sorted((row for row in rows if takes_part(row.case)), key=lambda row: -row.figures.rate.value)
    if not usable:
        return None
    best = [best_setting(own) for own in grouped(usable, lambda row: row.case.contender).values()]
    first = selection.leader(run, [row.case for row in finalists_among(best)])
    standings = [Standing(row, selection.share(run, row.case, first)) for row in best]
    standings.sort(key=lambda each: (each.row.case != first, -each.share.value if each.share else 0))
    pick = selection.cheapest_near(run, [row.case for row in finalists_among(usable)], intervals.TIE_MARGIN)
    return Ranking(usable, standings, next(row for row in usable if row.case == pick))
