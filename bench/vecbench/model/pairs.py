"""A pair of the gate: how long it is, and what it shows besides its two trials."""

from dataclasses import dataclass

Both = tuple[float, float]
"""A figure of the base, and the same of the candidate."""


@dataclass(frozen=True)
class Length:
    """A pair lasts `seconds` on its slower side, and on until each side has had `episodes` whole episodes."""

    seconds: float
    episodes: int
    most_s: float
    """On the wall clock, whatever it has covered by then."""
    is_long: bool = False
    may_duet: bool = False
    """Both sides may step at the same moment. That halves the time, and adds noise, which a long pair averages out."""


@dataclass(frozen=True)
class Difference:
    """Where the two sides first returned something else."""

    what: str
    by_step: int
    """Of each env."""


@dataclass(frozen=True)
class PairNotes:
    is_long: bool
    was_duet: bool
    """Both sides stepped at the same moment throughout, each on a core of its own."""
    memory_mb: list[tuple[int, Both]]
    """Private memory, after that many turns."""
    peak_mb: Both
    difference: Difference | None


@dataclass(frozen=True)
class Slowdown:
    """A function that takes longer in the candidate."""

    function: str
    file: str
    line: int
    """The candidate's line that grew most."""
    step_s: Both
    """Its time in each step, with that of the libraries and unchanged helpers that it calls."""

    @property
    def growth_s(self) -> float:
        return self.step_s[1] - self.step_s[0]
