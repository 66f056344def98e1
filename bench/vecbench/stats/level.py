"""Corrects the absolute rates of one env. Speed-ups need none of this, since both sides share each factor."""

import math
import statistics
from collections.abc import Iterator

from vecbench.model import Trial, grouped
from vecbench.stats.comparison import Level

_FEWEST_LONG_TURNS = 8


def _long_turns(trial: Trial) -> Iterator[tuple[float, float]]:
    """For each long turn, the seconds a call in its first slice and in the rest of it."""
    slices, follows = trial.slices, set(trial.slices.follows)
    for first in (index - 1 for index in sorted(follows) if index - 1 not in follows):
        end = first + 1
        while end in follows:
            end += 1
        later_s = sum(slices.elapsed_s[first + 1 : end]) / sum(slices.calls[first + 1 : end])
        yield slices.elapsed_s[first] / slices.calls[first], later_s


def slow_start(trials: list[Trial]) -> float:
    """How many times as long a turn's first slice takes as it would in steady stepping.

    Some machines need longer than a lead-in to get up to speed, and the long turns show by how much. As much of
    the difference as noise could explain is left out, so that a machine without it gets no correction.
    """
    logs = [math.log(first_s / later_s) for trial in trials for first_s, later_s in _long_turns(trial)]
    if len(logs) < _FEWEST_LONG_TURNS:
        return 1.0
    mean, variance = statistics.fmean(logs), statistics.variance(logs) / len(logs)
    return math.exp(mean - variance / mean) if mean > math.sqrt(variance) else 1.0


def _steady_factor(trials: list[Trial], slowness: float) -> float:
    """What the rates of trials that took turns gain if their first slices run as the later ones do."""
    if not any(trial.slices.follows for trial in trials):
        return 1.0
    total_s = sum(sum(trial.slices.elapsed_s) for trial in trials)
    later_s = sum(trial.slices.elapsed_s[index] for trial in trials for index in trial.slices.follows)
    return total_s / (later_s + (total_s - later_s) / slowness)


def _place(trial: Trial) -> tuple[int, int]:
    return trial.round, trial.group


def of(cases: list[list[Trial]]) -> Level:
    """`cases` holds the trials of each case of one env.

    The machine's speed drifts between the survey and the finals. The finalists ran in both, so they tell by how
    much, and the survey's rates are moved by that. Otherwise a chart would show the drift as a bend in a curve.
    """
    everything = [trial for trials in cases for trial in trials]
    if all(trial.blocks == 1 for trial in everything):
        return Level()
    slowness = slow_start(everything)
    factors = {place: _steady_factor(own, slowness) for place, own in grouped(everything, _place).items()}
    moves: dict[tuple[int, int], list[float]] = {}
    drifts: dict[int, list[float]] = {}
    for trials in cases:
        finals = [trial for trial in trials if not trial.screening]
        if not finals:
            continue
        final_rate = statistics.geometric_mean(trial.steps_per_s * factors[_place(trial)] for trial in finals)
        for trial in trials:
            if trial.screening:
                moves.setdefault(_place(trial), []).append(final_rate / trial.steps_per_s)
            else:
                drifts.setdefault(trial.round, []).append(math.log(trial.steps_per_s / final_rate))
    factors |= {place: statistics.geometric_mean(own) for place, own in moves.items()}
    by_round = [statistics.fmean(own) for own in drifts.values()]
    spread = statistics.stdev(by_round) / math.sqrt(len(by_round)) if len(by_round) > 1 else 0.0
    return Level(factors, spread)
