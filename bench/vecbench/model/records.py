"""Everything that a run observes. These classes are the schema of run.json: see docs/results.md."""

from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from typing import Any

from vecbackends.protocol import Api
from vecbench.envs.families.family import Match
from vecbench.plan.budget import Budget
from vecbench.plan.cases import Case, Plan

FORMAT = 2
NOT_REPEATABLE = "shapes only: the env does not repeat itself from a seed"
"""A case's `check`, where its steps could not be compared with a plain loop's."""


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    INVALID = "invalid"
    FAILED = "failed"
    TIMEOUT = "timeout"

    @property
    def is_fault(self) -> bool:
        return self not in (Status.OK, Status.SKIPPED)


@dataclass(frozen=True)
class Machine:
    cpu: str
    logical_cpus: int
    usable_cpus: int
    """Those in the affinity mask."""
    physical_cores: int | None
    sockets: int | None
    budget: Budget
    load: float
    system: str
    versions: dict[str, str]
    commit: str | None
    inherited_threads: dict[str, str]
    """Thread variables that the runner was started with, and that trials don't get."""
    tracer: str | None


@dataclass(frozen=True)
class Facts:
    """What one copy of an env showed when it ran alone."""

    family: str | None
    matches: dict[str, Match]
    no_match_reason: str | None
    frame_skip: int
    fixed_shape: bool
    nested: bool
    obs_bytes: int
    sb3_policy: str | None
    records_episodes: bool
    mask_hint: str | None
    forkable: bool
    """It is one of the families' envs, whose import makes nothing that forks would share, so launchers import it."""
    import_s: float
    import_mb: float
    build_s: float
    env_mb: float
    step_s: float
    episode_steps: float | None
    stall_period: int | None
    source: list[str]
    source_folders: list[str]
    own_code: dict[str, str]
    """A digest of each module that it loaded from outside the installed packages."""
    reset_s: float = 0.0
    episodes_end_together: bool = False
    """Its episodes have one length, so all the envs of a vector env reset in the same call."""
    build_waits: bool = False
    step_waits: bool = False
    """Most of that time goes to waiting, as on a simulator, so copies of it need no CPUs of their own."""
    odd_reward: str | None = None
    """What its reward is, if not one number."""


@dataclass(frozen=True)
class Interface:
    """Which trainers can use a backend."""

    api: Api | None
    """That of the class which was measured."""
    has_sb3_front: bool = False
    """It has another class for Stable-Baselines3."""
    imports_torch: bool = False


@dataclass(frozen=True)
class Footprint:
    """What importing a backend's libraries costs a process."""

    import_s: float
    total_mb: float
    private_mb: float


@dataclass(frozen=True)
class Slices:
    """One entry a slice in each list."""

    calls: list[int]
    steps: list[int]
    episodes: list[int]
    episode_steps: list[int]
    """The whole length of the episodes that ended in the slice."""
    elapsed_s: list[float]
    cpu_s: list[float]
    follows: list[int] = field(default_factory=list)
    """The indices of the slices that came right after the one before, in a long turn."""


@dataclass(frozen=True)
class EpisodeEnds:
    """What ends of episodes add to a trial's time, where it was too short to meet them at their true rate."""

    cost_s: float
    every_steps: float


@dataclass(frozen=True)
class Trial:
    """The turns that one case took in one stage of a round."""

    round: int
    group: int
    """Trials of one round and group took turns with each other."""
    slices: Slices
    latency_bins: list[tuple[int, int]]
    phases_s: dict[str, float]
    steal_share: float = 0.0
    """Of the CPU time that the group wanted, the share that the hypervisor kept."""
    other_cpus: float = 0.0
    """CPUs' worth of other programs' work meanwhile."""
    screening: bool = False
    """Used to choose finalists, which are then judged on fresh trials."""
    blocks: int = 1
    """Into how many blocks its slices may be cut to see their noise."""
    episode_ends: EpisodeEnds | None = None
    yardstick_s: float | None = None
    """What a fixed piece of work took between the turns, which tells how fast the machine was."""

    def time_s(self, start: int = 0, end: int | None = None) -> float:
        """The time of some slices or of all, with the ends of episodes at their true rate."""
        elapsed_s, ends = sum(self.slices.elapsed_s[start:end]), self.episode_ends
        if ends is None:
            return elapsed_s
        met, due = sum(self.slices.episodes[start:end]), sum(self.slices.steps[start:end]) / ends.every_steps
        return max(0.0, elapsed_s - met * ends.cost_s) + due * ends.cost_s

    @property
    def steps_per_s(self) -> float:
        return sum(self.slices.steps) / self.time_s()

    def rates(self, count: int) -> list[float]:
        """Steps per second in each of `count` consecutive blocks of slices."""
        edges = [len(self.slices.steps) * index // count for index in range(count + 1)]
        # A block may hold nothing but a call that resets every env, and a rate of zero has no logarithm.
        return [max(1, sum(self.slices.steps[start:end])) / self.time_s(start, end) for start, end in pairwise(edges)]


@dataclass(frozen=True)
class Cold:
    """From one trial in a new interpreter, with no other alive."""

    phases_s: dict[str, float]
    memory_mb: float


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str
    log: str | None = None
    """The log's path inside the run's folder."""
    lacking: str | None = None
    """The file that the gate's base has no version of, if that was the cause."""


class Activity(StrEnum):
    ENV_STEP = "env_step"
    RESET = "reset"
    SERIALISING = "serialising"
    TRANSPORT = "transport"
    BATCHING = "batching"
    WAITING = "waiting"
    IMPORTS = "imports"
    OTHER = "other"
    """The loop itself, choosing actions, and --policy-ms."""


@dataclass(frozen=True)
class Breakdown:
    """Where the caller, or the workers together, spent their time."""

    role: str
    threads: int
    samples: int
    """0 where py-spy can't see the threads, and the shares come from their CPU time."""
    shares: dict[str, float]
    leading: list[tuple[str, float]]
    """The functions at the top of the most stacks, apart from waiting, with their shares."""
    cpu_cores: float


@dataclass(frozen=True)
class ThreadTime:
    role: str
    name: str
    cpu_share: float


@dataclass(frozen=True)
class Profile:
    breakdowns: list[Breakdown]
    threads: list[ThreadTime]
    native_frames: bool
    path: str
    """In the run's folder, without the endings .svg and .speedscope.json."""
    overstates_waiting: bool = False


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


@dataclass
class CaseRecord:
    failure: Failure | None = None
    check: str | None = None
    """What the check before timing found, once it has passed."""
    measured_class: str | None = None
    resets_next_step: bool = False
    """The call after an episode's end resets that env instead of stepping it."""
    warnings: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    reset_s: float | None = None
    cold: Cold | None = None
    cold_tried: bool = False
    profile: Profile | None = None
    profile_error: str | None = None
    trainings: list[Training] = field(default_factory=list)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


class Verdict(StrEnum):
    """What a comparison says of a case. Only the first three come from comparing it."""

    PASS = "pass"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    LOST = "lost"
    BROKEN = "broken"
    NO_BASELINE = "no-baseline"
    SKIPPED = "skipped"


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


@dataclass
class Run:
    format: int
    command: str
    started: str
    suite: dict[str, Any]
    suite_folder: str | None
    machine: Machine
    plan: Plan
    records: dict[str, CaseRecord]
    facts: dict[str, Facts] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    """By backend."""
    warnings: list[str] = field(default_factory=list)
    finished: bool = False
    gating: Gating | None = None
    learner: Learner | None = None
    invocation: str | None = None
    """The command line that repeats it, where that needs no suite file."""
    interfaces: dict[str, Interface] = field(default_factory=dict)
    """By backend."""
    elapsed_s: float = 0.0
    """How long it has been measuring, over all its resumptions."""
    full_budget_s: float | None = None
    """The budget that every case would need, if some were too slow for the one given."""

    def record(self, case: Case) -> CaseRecord:
        return self.records[case.case_id]

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    @property
    def own_cases(self) -> list[Case]:
        """Without those of a gate's base."""
        return [case for case in self.plan.cases if self.gating is None or case.case_id in self.gating.pairings]

    def difference(self, case: Case) -> str | None:
        """How the case's env does other work than the Python env, if it does."""
        match = self.facts[case.env].matches.get(case.native or "") if case.env in self.facts else None
        return match.difference if match else None

    def is_ranked(self, case: Case) -> bool:
        """Whether a learner that steps all its envs together could use it for this env."""
        return not (case.ceiling or case.batch_size or self.difference(case))

    def imports_torch(self, case: Case) -> bool:
        """Whether its start-up time and memory include importing torch."""
        return case.backend in self.interfaces and self.interfaces[case.backend].imports_torch

    def references(self) -> dict[tuple[str, int, float], Case]:
        """By `Case.peers`, the case that speed-ups are against: the first that does the env's work in lockstep."""
        alike = [case for case in self.live(self.plan.cases) if not self.difference(case)]
        alike.sort(key=lambda case: bool(case.batch_size))
        return {case.peers: case for case in reversed(alike)}

    def live(self, cases: list[Case]) -> list[Case]:
        """Those that nothing has ruled out so far."""
        return [case for case in cases if self.record(case).failure is None]
