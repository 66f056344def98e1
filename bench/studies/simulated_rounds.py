"""How often the interval of a speed-up holds the truth, in seeded simulations."""

import numpy as np

from vecbench.model import Slices, Trial
from vecbench.stats import comparison

_SLICES, _SLICE_NOISE, _DRIFT = 6, 0.08, 0.1


def coverage(rounds: int, spread: float, repeats: int) -> float:
    """Two equal backends take turns. Each process has a speed of its own, with `spread` as its standard deviation."""
    generator, covered = np.random.default_rng([rounds, round(1000 * spread)]), 0

    def trial(number: int, machine: float) -> Trial:
        times_s = (machine * generator.lognormal(0, spread) * generator.lognormal(0, _SLICE_NOISE, _SLICES)).tolist()
        ones = [1] * _SLICES
        return Trial(number, 0, Slices(ones, ones, [], [], times_s, []), [], {}, blocks=_SLICES)

    for _ in range(repeats):
        machines = generator.lognormal(0, _DRIFT, rounds).tolist()
        ours, theirs = ([trial(*pair) for pair in enumerate(machines)] for _ in range(2))
        found = comparison.paired(ours, theirs)
        assert found and found.low and found.high
        covered += found.low < 1 < found.high
    return covered / repeats
