"""What a comparison found, whether its trials were paired or not."""

from dataclasses import dataclass, field

from vecbench.errors import Exit
from vecbench.model import Case
from vecbench.stats.intervals import Estimate
from vecbench.stats.sequential import Verdict

NOTHING_COMPARED = "nothing-compared"


@dataclass(frozen=True)
class Finding:
    case: Case
    verdict: Verdict
    tolerance: float | None = None
    ratio: Estimate | None = None
    """The candidate over the base."""
    samples: int = 0
    base_value: float | None = None
    candidate_value: float | None = None
    reason: str = ""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    base: str
    candidate: str
    findings: list[Finding]
    warnings: list[str]
    allow_missing: bool
    strict: bool
    paired: bool
    metric: str = "steps_per_s"
    """Or speedup."""

    @property
    def verdict(self) -> str:
        """The worst that applies."""
        seen = {finding.verdict for finding in self.findings}
        failing = [Verdict.REGRESSION, Verdict.BROKEN] + ([] if self.allow_missing else [Verdict.LOST])
        if worst := [verdict for verdict in failing if verdict in seen]:
            return str(worst[0])
        # Without an interval, no loss however large could have failed.
        if not any(finding.ratio and finding.ratio.low for finding in self.findings):
            return NOTHING_COMPARED
        return str(Verdict.INCONCLUSIVE if seen & {Verdict.INCONCLUSIVE, Verdict.NO_BASELINE} else Verdict.PASS)

    @property
    def exit_code(self) -> Exit:
        inconclusive = Exit.INCONCLUSIVE if self.strict else Exit.FINE
        codes = {Verdict.PASS: Exit.FINE, Verdict.INCONCLUSIVE: inconclusive, NOTHING_COMPARED: Exit.BAD_INPUT}
        return codes.get(self.verdict, Exit.FAULT)


def version_changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    shared = [name for name in before if name in after and before[name] != after[name]]
    return [f"{name} {before[name]} to {after[name]}" for name in shared]
