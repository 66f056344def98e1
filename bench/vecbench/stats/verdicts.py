"""What a comparison found, whether its trials were paired or not."""

from dataclasses import dataclass, field

from vecbench.errors import Exit
from vecbench.model import Case
from vecbench.model.pairs import Both, Difference, Slowdown
from vecbench.stats.intervals import Estimate
from vecbench.stats.sequential import Verdict

NOTHING_COMPARED = "nothing-compared"
GOOD, BAD = "good", "bad"


@dataclass(frozen=True)
class Vitals:
    """What the gate saw of a case besides its rate. The counts are the candidate's."""

    steps: int
    episodes: int
    depth: int
    """The steps of each env in the longest pair."""
    growth: Both | None
    """In MB for each million steps."""
    peak_mb: Both
    startup_s: Both
    difference: Difference | None


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass
class Bisection:
    """The search for the commit that made a case slower, or made it leak."""

    case_id: str
    suspects: list[Commit] = field(default_factory=list)
    """Newest first. One of them did it, or, if `may_be_uncommitted`, a change that is not committed."""
    may_be_uncommitted: bool = True
    tried: dict[str, str] = field(default_factory=dict)
    """By commit: `GOOD`, `BAD`, or why it can't be compared."""
    unfinished: str = ""
    """Why the search gave no answer, if it didn't."""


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
    vitals: Vitals | None = None
    slowdowns: list[Slowdown] = field(default_factory=list)
    no_cause: str = ""
    """Why a regression has no `slowdowns`."""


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
    bisection: Bisection | None = None

    @property
    def verdict(self) -> str:
        """The worst that applies."""
        seen = {finding.verdict for finding in self.findings}
        failing = [Verdict.REGRESSION, Verdict.LEAK, Verdict.BROKEN] + ([] if self.allow_missing else [Verdict.LOST])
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
