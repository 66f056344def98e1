"""What a comparison found, whether its trials were paired or not."""

from collections import Counter
from dataclasses import dataclass, field

from vecbench.model.cases import Case
from vecbench.model.run import Verdict
from vecbench.model.text import counted
from vecbench.stats.intervals import Estimate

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
        failing = [Verdict.REGRESSION, Verdict.BROKEN] + [Verdict.LOST] * (not self.allow_missing)
        if worst := [verdict for verdict in failing if verdict in seen]:
            return str(worst[0])
        # Without an interval, no loss however large could have failed.
        if not any(finding.ratio and finding.ratio.low for finding in self.findings):
            return NOTHING_COMPARED
        return str(Verdict.INCONCLUSIVE if seen & {Verdict.INCONCLUSIVE, Verdict.NO_BASELINE} else Verdict.PASS)

    @property
    def exit_code(self) -> int:
        codes = {Verdict.PASS: 0, Verdict.INCONCLUSIVE: 3 if self.strict else 0, NOTHING_COMPARED: 2}
        return codes.get(self.verdict, 1)

    @property
    def headline(self) -> str:
        counts = Counter(finding.verdict for finding in self.findings)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
        named = [finding.case.title for finding in self.findings if finding.verdict == self.verdict]
        cases = "; ".join(named[:3]) + (f"; and {len(named) - 3} more" if len(named) > 3 else "")
        sentences = {
            Verdict.PASS: "Pass: no case lost more than its tolerance.",
            Verdict.REGRESSION: f"Regression in {cases}.",
            Verdict.BROKEN: f"The candidate is broken in {cases}.",
            Verdict.LOST: f"The candidate has lost {cases}. If that is meant, pass --allow-missing.",
            Verdict.INCONCLUSIVE: "Inconclusive: a regression is neither shown nor ruled out."
            + (" That fails under --strict." if self.strict else " That fails only under --strict."),
            NOTHING_COMPARED: "Nothing could be compared, which is not a pass.",
        }
        return f"{sentences[self.verdict]} Of {counted(len(self.findings), 'case')}: {tally}."


def version_changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    shared = [name for name in before if name in after and before[name] != after[name]]
    return [f"{name} {before[name]} to {after[name]}" for name in shared]
