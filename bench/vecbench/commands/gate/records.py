"""What the gate stores besides the trials."""

from dataclasses import dataclass

from vecbench.model import Case, Run
from vecbench.stats.sequential import Verdict


@dataclass
class Pairing:
    """A case of the candidate, and its twin in the base."""

    base_id: str
    tolerance: float
    settled: Verdict | None = None
    """Where the two sides can't be compared, for `reason`."""
    reason: str = ""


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

    def ratios(self, case: Case, twin: Case) -> list[float]:
        """The candidate's rate over the base's, for each pair of trials in order."""
        base = {trial.round: trial.steps_per_s for trial in self.record(twin).trials}
        return [trial.steps_per_s / base[trial.round] for trial in self.record(case).trials if trial.round in base]
