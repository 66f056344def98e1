"""What is stored about training: of a user's script, or of the one that `explain` brings."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from vecbench.model import Run

DIFF, OFFERS = "change.diff", "offers"
UNCHANGED = "unchanged"
"""The key of the script as it is, among the contenders."""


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
    """The envs of one class, size and role that one line built."""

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
    updates_per_step: float = 0.0
    """Of torch's optimizers."""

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
    SAME_TASK = auto()
    """With other rounding or random numbers."""
    OTHER_LEARNING = auto()
    TIED = auto()
    """Its code ties the envs to their process."""
    DIFFERENT = auto()
    """The envs returned something else for the same seeds and actions."""
    NOT_REPEATABLE = auto()
    UNTESTED = auto()

    @property
    def has_diff(self) -> bool:
        return self in (Outcome.IDENTICAL, Outcome.SAME_TASK, Outcome.OTHER_LEARNING)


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
    updates: int
    """After how many the weights were last compared."""
    has_same_actions: bool
    """The script chose the same by itself. If not, the envs were given those of its first run."""
    ignored_infos: list[str]
    """They differ between any two runs."""
    objections: list[Objection]


@dataclass(frozen=True)
class Backend:
    name: str
    workers: int
    start_method: str | None


@dataclass(frozen=True)
class Described:
    """A change to a script."""

    title: str
    phases: list[Phase]
    """Those whose time it can change."""
    instruction: str
    """How to make it, where there is no diff."""
    caveat: str = ""
    backend: Backend | None = None


@dataclass
class Contender:
    """The script with some changes."""

    changes: list[str]
    source: str = ""
    """A digest of the edited files."""
    proof: Proof | None = None
    """In the survey, it is about the last change alone."""
    failure: str | None = None
    """What happened, if the script didn't work so."""
    predicted_gain: float | None = None
    updates_per_step: float | None = None
    """If it has its own."""
    diff: str | None = None
    """The file's name."""
    why_no_diff: str = ""

    @property
    def key(self) -> str:
        return "+".join(self.changes)

    @property
    def parent(self) -> str:
        """The key of the one that lacks only its last change."""
        return "+".join(self.changes[:-1]) or UNCHANGED


@dataclass(frozen=True)
class Lap:
    """One or more turns."""

    steps: int
    updates: int
    phases_s: dict[str, float]


@dataclass(frozen=True)
class HeatResult:
    is_final: bool
    is_interleaved: bool
    laps: dict[str, list[Lap]]
    """By the key of the contender. Laps in the same place hold the same work."""


@dataclass
class Script:
    command: list[str]
    watches: list[Watch]
    """The first is of the script as it is."""
    protection: str | None = None
    """How the user's files were kept from it. None if it ran in place."""
    obstacle: str | None = None
    """Why `tune` could try no other backend."""
    changes: dict[str, Described] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    """The changes that could not be written into it, and why."""
    untried: list[str] = field(default_factory=list)
    """The changes for which there was no time."""
    survey: list[Contender] = field(default_factory=list)
    finalists: list[Contender] = field(default_factory=list)
    heats: list[HeatResult] = field(default_factory=list)
    layer_samples: list[tuple[str, int]] = field(default_factory=list)
    """From a profile: the samples in each wrapper of an env, outermost first, and last in the env itself."""


@dataclass(kw_only=True)
class ScriptRun(Run):
    """Its first case stands for the script's own env."""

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
