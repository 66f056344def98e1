"""What is to be measured."""

from dataclasses import dataclass, field
from typing import Any

from vecbench.model.env import EnvDefinition
from vecbench.model.text import counted

_SEED_STRIDE = 100_003  # Above the most envs, so that no two rounds share a seed.


@dataclass(frozen=True)
class Workload:
    """An env, with how its cases are measured."""

    env: EnvDefinition
    seconds: float
    rounds: int
    timeout_s: float
    seed: int
    threads: int
    cold_num_envs: list[int]
    sizes_given: bool
    """The suite chose `num_envs`, rather than leaving it to the machine."""
    profiled_num_envs: list[int] = field(default_factory=list)
    is_baseline: bool = False
    """It runs other code than the working tree's, for comparison."""
    trains: bool = False
    """`vecbench run` also times each backend's best setting inside PPO."""

    def seed_of(self, round_number: int) -> int:
        return self.seed + _SEED_STRIDE * round_number


@dataclass(frozen=True)
class Case:
    case_id: str
    env: str
    backend: str
    copy: int
    """1, or higher where the backend was named again."""
    backend_options: dict[str, Any]
    num_envs: int
    workers: int
    start_method: str | None
    policy_ms: float
    ceiling: bool
    native: str | None
    python: str | None = None
    """The name of its interpreter, if that is not the runner's."""
    is_aside: bool = False
    """It was measured only to be mentioned, and is never ranked."""

    @property
    def installation(self) -> str:
        """The backend, with its interpreter."""
        return f"{self.backend}@{self.python}" if self.python else self.backend

    @property
    def contender(self) -> str:
        """The backend as it was asked for, told apart from a repeat of it."""
        return self.installation if self.copy == 1 else f"{self.installation} #{self.copy}"

    @property
    def entry(self) -> str:
        """The contender, told apart from its other batch sizes."""
        return self.contender if self.batch_size is None else f"{self.contender}/{self.batch_size}"

    @property
    def batch_size(self) -> int | None:
        """How many envs a call returns, where the backend is not in lockstep."""
        return self.backend_options.get("batch_size")

    @property
    def peers(self) -> tuple[str, int, float]:
        """Cases that share this are compared with one reference."""
        return self.env, self.num_envs, self.policy_ms

    @property
    def place(self) -> tuple[object, ...]:
        """What tells it from the other cases of a suite. Unlike `case_id`, it leaves out kwargs and options."""
        return self.env, self.entry, self.num_envs, self.workers, self.start_method, self.policy_ms

    @property
    def axes(self) -> dict[str, Any]:
        """The columns that name it in a table."""
        return {name: getattr(self, name) for name in ("case_id", "env", "backend", "num_envs", "workers")}

    @property
    def title(self) -> str:
        return f"{self.env}: {self}" + (f", {self.policy_ms:g} ms policy" if self.policy_ms else "")

    def __str__(self) -> str:
        parts = [counted(self.num_envs, "env"), counted(self.workers, "worker")]
        parts += [self.start_method] if self.start_method else []
        return f"{self.entry} ({', '.join(parts)})"


@dataclass(frozen=True)
class Plan:
    workloads: dict[str, Workload]
    cases: list[Case]
    """Within an env, in the order of the backends asked for, then of size and workers."""
    interleave: bool
    budget_s: float | None = None
    """For the whole command."""
    adapts: bool = False
    """Neither `rounds` nor `seconds` was set, so time goes to the cases whose answer is open."""
