"""What `explain` stores besides the trials."""

from dataclasses import dataclass, field
from typing import Any

from vecbench.model import Run


@dataclass(frozen=True)
class Training:
    """Whole iterations of an algorithm, after one or more untimed ones."""

    round: int
    steps: int
    calls: int
    wall_s: float
    phases_s: dict[str, float]
    """env, inference, update and other."""


@dataclass(frozen=True)
class Learner:
    """How `explain` trains."""

    algo: str
    kwargs: dict[str, Any]
    policy: str | None
    normalize: bool | None
    torch_threads: int
    device: str


@dataclass(kw_only=True)
class TrainingRun(Run):
    learner: Learner
    trainings: dict[str, list[Training]] = field(default_factory=dict)
    """By `case_id`."""
