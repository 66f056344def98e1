"""What a profile of the step loop found."""

from dataclasses import dataclass
from enum import StrEnum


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


COLOURS = {
    Activity.ENV_STEP: "#009E73",
    Activity.RESET: "#F0E442",
    Activity.SERIALISING: "#D55E00",
    Activity.TRANSPORT: "#E69F00",
    Activity.BATCHING: "#56B4E9",
    Activity.WAITING: "#D9D9D9",
    Activity.IMPORTS: "#CC79A7",
    Activity.OTHER: "#999999",
}
"""Flame graphs and charts both use these."""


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
