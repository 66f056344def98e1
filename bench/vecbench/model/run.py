"""The stored run. With the classes that it refers to, this is the schema of run.json: see docs/results.md."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from vecbench.model.cases import Case, Plan
from vecbench.model.env import EnvFacts
from vecbench.model.machine import Interpreter, Machine
from vecbench.model.profiles import Profile
from vecbench.model.samples import ColdStart, Trial

FORMAT = 3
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
class Interface:
    """Which trainers can use a backend."""

    api: str | None
    """The interface of the class that was measured: "sb3" or "gymnasium"."""
    has_sb3_front: bool = False
    """It has another class for Stable-Baselines3."""
    imports_torch: bool = False
    keeps_spares: bool = False
    """It holds two copies of each env."""
    caller_spins: bool = False
    """It needs a CPU more than it has workers."""
    sb3_backend: str | None = None
    """The backend, if any, that is its class for Stable-Baselines3."""


@dataclass(frozen=True)
class Footprint:
    """What importing a backend's libraries costs a process."""

    import_s: float
    total_mb: float
    private_mb: float


@dataclass(frozen=True)
class Failure:
    status: Status
    reason: str
    log: str | None = None
    """The log's path inside the run's folder."""
    lacking: str | None = None
    """The file that the gate's base has no version of, if that was the cause."""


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
    cold: ColdStart | None = None
    cold_tried: bool = False
    profile: Profile | None = None
    profile_error: str | None = None
    compile_s: float | None = None
    vector_wrappers_s: list[tuple[str, float]] = field(default_factory=list)
    """Each vector wrapper's own time in a call, innermost first."""
    collecting: list[Trial] = field(default_factory=list)
    """Its turns inside PPO, with torch's default threads."""
    collecting_on_one_thread: list[Trial] = field(default_factory=list)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


@dataclass
class Run:
    """What every command that measures stores. A command that has more to store subclasses it."""

    format: int
    command: str
    started: str
    suite: dict[str, Any]
    suite_folder: str | None
    machine: Machine
    plan: Plan
    records: dict[str, CaseRecord]
    facts: dict[str, EnvFacts] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    """By `Case.installation`."""
    warnings: list[str] = field(default_factory=list)
    finished: bool = False
    invocation: str | None = None
    """The command line that repeats it, where that needs no suite file."""
    interfaces: dict[str, Interface] = field(default_factory=dict)
    """By backend."""
    elapsed_s: float = 0.0
    """How long it has been measuring, over all its resumptions."""
    full_budget_s: float | None = None
    """The budget that every case would need, if some were too slow for the one given."""
    interpreters: dict[str, Interpreter] = field(default_factory=dict)
    """By name."""

    def record(self, case: Case) -> CaseRecord:
        return self.records[case.case_id]

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    @property
    def own_cases(self) -> list[Case]:
        """The cases without those that measure a baseline."""
        return [case for case in self.plan.cases if not self.plan.workloads[case.env].is_baseline]

    def env_entry(self, env: str) -> dict[str, Any]:
        """The settings that the suite gives for this env alone."""
        entries: dict[str, dict[str, Any]] = dict(zip(self.plan.workloads, self.suite["envs"], strict=False))
        return entries[self.plan.workloads[env].env.name]

    def difference(self, case: Case) -> str | None:
        """How the case's env does other work than the Python env, if it does."""
        match = self.facts[case.env].matches.get(case.native or "") if case.env in self.facts else None
        return match.difference if match else None

    def is_ranked(self, case: Case) -> bool:
        """Whether a learner that steps all its envs together could use it for this env."""
        return not (case.ceiling or case.batch_size or case.is_aside or self.difference(case))

    def is_ranked_apart(self, case: Case) -> bool:
        """Whether a learner that takes any envs in any order could."""
        return bool(case.batch_size) and not self.difference(case)

    def lacks_cpus(self, case: Case) -> bool:
        """Whether its caller spins on a CPU that a worker needs. Its rate then says nothing of its design."""
        spins = case.backend in self.interfaces and self.interfaces[case.backend].caller_spins
        return spins and case.workers + 1 > self.machine.budget.cpus

    def imports_torch(self, case: Case) -> bool:
        """Whether its start-up time and memory include importing torch."""
        return case.backend in self.interfaces and self.interfaces[case.backend].imports_torch

    def references(self, cases: list[Case]) -> dict[tuple[str, int, float], Case]:
        """By `Case.peers`, the case that speed-ups are against: the first that does the env's work in lockstep."""
        ordered = sorted(cases, key=lambda case: (bool(self.difference(case)), bool(case.batch_size), case.is_aside))
        return {case.peers: case for case in reversed(ordered)}

    def api_reference(self, case: Case) -> Case:
        """The first case of its size that the same trainers can use, as `SyncVectorEnv` is for Gymnasium's."""
        api = self.interfaces[case.backend].api
        peers = (own for own in self.live(self.plan.cases) if own.peers == case.peers and self.is_ranked(own))
        return next((own for own in peers if self.interfaces[own.backend].api == api), case)

    def live(self, cases: list[Case]) -> list[Case]:
        """Those that nothing has ruled out so far."""
        return [case for case in cases if self.record(case).failure is None]
