"""What the gate stores besides the trials."""

from dataclasses import dataclass, field

from vecbench.model import Case, Run
from vecbench.model.pairs import PairNotes, Slowdown
from vecbench.stats.sequential import Verdict
from vecbench.stats.verdicts import Bisection


@dataclass
class Pairing:
    """A case of the candidate, and its twin in the base."""

    base_id: str
    tolerance: float
    settled: Verdict | None = None
    """Where the two sides can't be compared, for `reason`."""
    reason: str = ""
    leak_tolerance: float = 0.0
    """Earlier formats watch no memory."""
    notes: list[PairNotes] = field(default_factory=list)
    """One for each pair of trials."""
    slowdowns: list[Slowdown] = field(default_factory=list)
    """After a regression, the functions that grew most."""


@dataclass
class Gating:
    """What a run of the gate holds besides its trials."""

    base: str
    base_commit: str | None
    base_versions: dict[str, str]
    allow_missing: bool
    strict: bool
    pairings: dict[str, Pairing]
    """By the candidate's `case_id`."""
    dropped: list[Case]
    """Cases that only the base's version of the suite file has."""
    bisection: Bisection | None = None


@dataclass(kw_only=True)
class GateRun(Run):
    gating: Gating

    def __post_init__(self) -> None:
        for case_id, pairing in self.gating.pairings.items():
            if not {case_id, pairing.base_id} <= {case.case_id for case in self.plan.cases}:
                raise ValueError(f"case {case_id} is paired with none")

    def pairs(self) -> list[tuple[Case, Case, Pairing]]:
        """Each case of the candidate with its twin in the base."""
        by_id = {case.case_id: case for case in self.plan.cases}
        return [(by_id[case_id], by_id[pairing.base_id], pairing) for case_id, pairing in self.gating.pairings.items()]

    def live_pairs(self) -> list[tuple[Case, Case, Pairing]]:
        """Those of which neither side has been ruled out."""
        return [(case, twin, pairing) for case, twin, pairing in self.pairs() if len(self.live([case, twin])) == 2]
