"""What the runner tells a trial."""

from dataclasses import dataclass, field, fields
from typing import Any

from vecbackends.protocol import Job, NativeTask
from vecbench.envs.factory import EnvFactory
from vecbench.model import EnvDefinition
from vecbench.trial.forkserver import Loan


@dataclass(frozen=True)
class TrialSpec:
    """All that a trial is told."""

    env: EnvDefinition
    backend: str
    """Where the `Backend` is, as module:attribute."""
    num_envs: int
    workers: int = 1
    seed: int = 0
    start_method: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    policy_ms: float = 0.0
    native: NativeTask | None = None
    fixed_shape: bool = True
    nested: bool = False
    replicated: bool = False
    warm: bool = True
    for_check: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The suite's settings for this env, by their keys. A new setting arrives here by itself."""
    first_rank: int = 0
    """Above 0 where it holds only a part of a case's envs."""
    forkserver: Loan | None = None

    def job(self) -> Job:
        shared = {each.name: getattr(self, each.name) for each in fields(Job) if not each.name.startswith("env_fn")}
        return Job(self._factory(0), env_fn_of=self._factory, **shared)

    def _factory(self, index: int) -> EnvFactory:
        return EnvFactory(self.env, self.for_check, self.first_rank + index)
