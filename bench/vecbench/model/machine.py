"""The machine that a run was measured on."""

import math
from dataclasses import dataclass

DISTURBING_STEAL_SHARE = 0.1
DISTURBING_OTHER_SHARE = 0.2
"""Of the CPUs that this process may run on."""


@dataclass(frozen=True)
class Budget:
    cpus: float
    cpus_source: str
    memory_mb: float
    memory_source: str

    @property
    def whole_cpus(self) -> int:
        return math.ceil(self.cpus)


@dataclass(frozen=True)
class Machine:
    cpu: str
    logical_cpus: int
    usable_cpus: int
    """Those in the affinity mask."""
    physical_cores: int | None
    sockets: int | None
    budget: Budget
    load: float | None
    system: str
    versions: dict[str, str]
    commit: str | None
    inherited_threads: dict[str, str]
    """Thread variables that the runner was started with, and that trials don't get."""
    tracer: str | None
    memory_kind: str = "PSS"
    """What `ColdStart.memory_mb` sums. It is RSS where the system has no PSS."""
    has_launchers: bool = True
    """If not, every trial is a new interpreter."""


@dataclass(frozen=True)
class Interpreter:
    """Another Python than the runner's."""

    path: str
    """As it was given."""
    versions: dict[str, str]
    instead_of: dict[str, str]
    """The runner's version of Python, and of each package, where this one has another."""


def is_busy(other_cpus: float, machine: Machine) -> bool:
    return other_cpus > DISTURBING_OTHER_SHARE * machine.usable_cpus
