"""The figures that a run gives for a case."""

from dataclasses import dataclass, field

from vecbench.model import Case, Status
from vecbench.stats.intervals import Estimate


@dataclass(frozen=True)
class Gain:
    """Speed-ups over a reference that has torch's default threads."""

    collecting: Estimate
    training: Estimate


@dataclass(frozen=True)
class InPpo:
    reference: Case
    usual: Gain
    one_thread: Gain
    """With one torch thread while it collects."""
    one_thread_gain: Estimate | None
    """Its collecting that way, over its own with the default threads."""
    update_share: float
    """Of the reference's time."""
    reference_rate: float
    """The reference's steps per second in whole training."""


@dataclass(frozen=True)
class Figures:
    rounds: int
    rate: Estimate
    fps: Estimate
    agent_rate: float | None
    """Agent steps per second, for an env that has several agents."""
    steps: int
    calls: int
    episodes: int
    episode_steps: float | None
    step_p50_ms: float
    step_p99_ms: float
    reset_ms: float | None
    cpu_cores: float
    setup_s: float | None
    memory_mb: float | None
    surveyed_only: bool
    """It was not measured afresh in the finals."""
    reference: Case | None = None
    speedup: Estimate | None = None
    ceiling_share: float | None = None
    in_ppo: InPpo | None = None


@dataclass(frozen=True)
class Row:
    case: Case
    status: Status
    reason: str = ""
    warnings: list[str] = field(default_factory=list)
    figures: Figures | None = None
    """Present exactly when the status is ok."""


@dataclass(frozen=True)
class Measured:
    """A row that is ok."""

    case: Case
    figures: Figures


def measured(rows: list[Row]) -> list[Measured]:
    return [Measured(row.case, row.figures) for row in rows if row.figures]
