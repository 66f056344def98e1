"""What is stored about training: of a user's script, or of the one that `explain` brings."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from vecbench.model import Run

DIFF = "change.diff"


class Role(StrEnum):
    TRAINING = auto()
    EVALUATION = auto()
    IDLE = auto()
    """It made no step while the script was watched."""


class Coverage(StrEnum):
    """What a watch's figures are from. A cycle is collecting steps and then learning from them."""

    CYCLES = auto()
    """Whole cycles after the first."""
    FIRST_CYCLE = auto()
    NO_CYCLE = auto()


class Phase(StrEnum):
    ENV = auto()
    WRAPPERS = auto()
    """Those around the whole vector env."""
    COLLECTING = auto()
    """Between two calls with no learning in between: mostly the policy."""
    LEARNING = auto()
    EVALUATION = auto()


@dataclass(frozen=True)
class SeenEnv:
    """The vector envs of one class, size and role that one line built."""

    kind: str
    place: str
    num_envs: int
    role: Role
    calls: int
    spent_s: float
    wrappers_s: list[tuple[str, float]]
    """Each vector wrapper's own time in a call, innermost first."""


@dataclass(frozen=True)
class Stretch:
    """One or more consecutive cycles."""

    calls: int
    phases_s: dict[str, float]

    @property
    def wall_s(self) -> float:
        return sum(self.phases_s.values())


@dataclass(frozen=True)
class Watch:
    """One run of the script."""

    envs: list[SeenEnv]
    """The one that it mainly trains on comes first."""
    coverage: Coverage
    cycles: int
    stretches: list[Stretch]
    steps_per_call: int
    between_calls_s: float
    """The median."""
    is_changed: bool = False

    @property
    def wall_s(self) -> float:
        return sum(stretch.wall_s for stretch in self.stretches)

    @property
    def calls(self) -> int:
        return sum(stretch.calls for stretch in self.stretches)

    def spent_s(self, phase: Phase) -> float:
        return sum(stretch.phases_s[phase] for stretch in self.stretches)


class Outcome(StrEnum):
    """Of comparing the script's results with a change and without."""

    IDENTICAL = auto()
    TIED = auto()
    """They were the same so far, but its code ties the envs to their process."""
    DIFFERENT = auto()
    NOT_REPEATABLE = auto()
    UNTESTED = auto()


@dataclass(frozen=True)
class Objection:
    place: str
    reason: str


@dataclass(frozen=True)
class Proof:
    outcome: Outcome
    steps: int
    """How many were compared, over all envs."""
    episodes: int
    has_same_actions: bool
    """The script chose the same by itself. If not, the envs were given those of its first run."""
    ignored_infos: list[str]
    """They differ between any two runs."""
    objections: list[Objection]


@dataclass
class Change:
    """Another backend for the script."""

    case_id: str
    predicted_gain: float
    instruction: str = ""
    """How to make it, where there is no diff."""
    failure: str | None = None
    """What happened, if the script didn't work with it."""
    proof: Proof | None = None
    """None if the change was not worth trying, or the run is from a release that compared nothing."""
    passed_over: str = ""
    """Why a faster backend was not taken."""


@dataclass
class Script:
    command: list[str]
    watches: list[Watch]
    protection: str | None = None
    """How the user's files were kept from it. None if it ran in place."""
    obstacle: str | None = None
    """Why `tune` could try no other backend."""
    change: Change | None = None
    has_policy_calls: bool = False
    """The backends were measured with the script's own, and not with a busy loop between their calls."""
    layer_samples: list[tuple[str, int]] = field(default_factory=list)
    """From a profile: the samples in each wrapper of an env, outermost first, and last in the env itself."""


@dataclass(kw_only=True)
class ScriptRun(Run):
    """Its first case stands for the script's own vector env."""

    script: Script


PARTS = {"env": Phase.ENV, "inference": Phase.COLLECTING, "update": Phase.LEARNING, "other": Phase.WRAPPERS}
"""The phases by the names that explain.csv has for them. Evaluation counts as other."""


@dataclass(frozen=True)
class Training:
    """One round's whole cycles."""

    round: int
    steps: int
    calls: int
    wall_s: float
    phases_s: dict[str, float]
    """By the keys of `PARTS`."""


@dataclass(frozen=True)
class Learner:
    """How `explain` trains."""

    algo: str
    kwargs: dict[str, Any]
    policy: str | None
    normalize: bool | None
    torch_threads: int | None
    """None leaves them to torch."""
    device: str


@dataclass(kw_only=True)
class TrainingRun(Run):
    learner: Learner
    trainings: dict[str, list[Training]] = field(default_factory=dict)
    """By `case_id`."""
