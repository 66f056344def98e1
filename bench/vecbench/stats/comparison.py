"""Rates of cases, and ratios between them, from their trials."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import geometric_mean

from vecbench.model.records import Trial
from vecbench.stats import intervals
from vecbench.stats.intervals import Estimate


def counted_trials(trials: list[Trial]) -> list[Trial]:
    """A finalist is judged on fresh trials alone: those that selected it are biased in its favour."""
    return [trial for trial in trials if not trial.screening] or trials


def _by_round(trials: Iterable[Trial]) -> dict[int, list[Trial]]:
    """A reference has several trials in a round that was split into groups."""
    rounds = defaultdict(list)
    for trial in trials:
        rounds[trial.round].append(trial)
    return rounds


def _totals(trials: list[Trial]) -> tuple[int, float]:
    return sum(sum(t.slices.steps) for t in trials), sum(sum(t.slices.elapsed_s) for t in trials)


def rate(trials: list[Trial]) -> Estimate:
    steps, elapsed_s = zip(*map(_totals, _by_round(counted_trials(trials)).values()), strict=True)
    return intervals.rate(steps, elapsed_s)


def round_rates(trials: list[Trial]) -> list[float]:
    return [steps / elapsed_s for steps, elapsed_s in map(_totals, _by_round(counted_trials(trials)).values())]


def paired(ours: list[Trial], theirs: list[Trial]) -> Estimate | None:
    ratios = round_ratios(ours, theirs)
    return intervals.ratio(ratios) if ratios else None


def round_ratios(ours: list[Trial], theirs: list[Trial]) -> list[float]:
    """Our rate over theirs within each round that both ran, and within one group where they shared one."""
    their_rounds = _by_round(theirs)
    ratios = []
    for number, own in _by_round(counted_trials([t for t in ours if t.round in their_rounds])).items():
        pairs = [(our, their) for our in own for their in their_rounds[number]]
        together = [(our, their) for our, their in pairs if our.group == their.group]
        ratios.append(geometric_mean(our.steps_per_s / their.steps_per_s for our, their in together or pairs))
    return ratios
