"""What the runner and a watched script tell each other, as pickles in the folder that `VARIABLE` names."""

import pickle
from array import array
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

VARIABLE = "VECBENCH_WATCH"
ORDERS_FILE, TRANSCRIPTS_FILE = "orders", "transcripts"
ACTIONS, OBSERVATIONS, REWARDS, EPISODE_ENDS = "actions", "observations", "rewards", "episode ends"
KEPT_ARGUMENTS = ("env_fns", "copy", "observation_mode", "autoreset_mode")
"""Of a vector env's arguments, those that go on to the class that replaces it."""


class Site(NamedTuple):
    """The call that builds a vector env. Its span is that of its `ast` node."""

    file: str
    span: tuple[int, int, int, int]
    """The first line and column, and the last."""
    helper: str | None
    """make_vec_env or make_vec, if it calls that rather than the class."""


class Layer(NamedTuple):
    """An env or one of its wrappers."""

    name: str
    code: tuple[tuple[str, str], ...]
    """The file and qualified name of its `step` and `reset`."""
    module: str = ""


class Exchange(NamedTuple):
    """One reset or step of a vector env."""

    given: bytes
    """Its seeds or actions, pickled. Only the first run keeps them."""
    digests: dict[str, int]
    """Of the actions that the script chose, and of each part of the result."""
    episodes: int
    """How many ended."""


class TieKind(Enum):
    AMONG_ENVS = auto()
    WITH_SCRIPT = auto()
    BEFORE_BUILD = auto()
    """The script has set something in a module."""
    OLD_CLASS = auto()


class Tie(NamedTuple):
    """A line that depends on which process the envs live in."""

    kind: TieKind
    file: str
    line: int
    reason: str


@dataclass(frozen=True)
class Replacement:
    module: str
    name: str
    keywords: dict[str, Any]


@dataclass(frozen=True)
class Orders:
    saves_factories: bool = False
    """With `transcribes`, it saves the policy's calls too."""
    describes_layers: bool = False
    swap: tuple[Site, Replacement] | None = None
    transcribes: bool = False
    """It also seeds what the script doesn't. If there is a `TRANSCRIPTS_FILE`, the envs are given what that holds."""
    looks_for_ties: bool = False
    takes_turns: bool = False
    """It works only when the runner says so, which lets several scripts share the same minutes."""


@dataclass(frozen=True)
class Process:
    """What it takes to run the script's factories elsewhere."""

    pid: int
    python: str
    import_path: list[str]
    folder: str
    variables: dict[str, str]
    arguments: list[str]
    has_backends: bool
    """`vecbackends` is installed there."""


@dataclass(frozen=True)
class Build:
    number: int
    at_s: float
    process: Process
    site: Site
    kind: str
    api: str
    num_envs: int
    steps_per_call: int
    workers: int
    start_method: str | None
    autoreset_mode: str | None
    has_main_guard: bool
    """A worker that imports the script would not come to this line."""
    steps_in_caller: bool
    casts: bool
    """It rounds rewards to float32, as `DummyVecEnv` does."""
    unsaved_because: str | None
    """Why its factories were not saved, if they were to be."""


@dataclass
class Calls:
    """A vector env's steps since its last message. Each array has one entry a step."""

    number: int
    ends_s: "array[float]" = field(default_factory=lambda: array("d"))
    spent_s: "array[float]" = field(default_factory=lambda: array("d"))
    """With the resets and other calls since the step before."""
    updates: "array[int]" = field(default_factory=lambda: array("q"))
    """How many steps torch's optimizers had made by then."""
    wrappers_s: dict[str, float] = field(default_factory=dict)
    is_evaluating: bool | None = None
    """Whether the latest step came from a function that is named so. None if that was not looked at."""
    asks_for_masks: bool = False
    exchanges: list[Exchange] = field(default_factory=list)
    ties: list[Tie] | None = None
    """None if they were not looked for."""


def factories_name(pid: int, number: int) -> str:
    """For `in_memory`."""
    return f"make_env_{pid}_{number}"


def policy_name(pid: int, number: int) -> str:
    return f"policy_{pid}_{number}"


def layers_prefix(pid: int, number: int) -> str:
    return f"layers-{pid}-{number}-"


def read_layers(folder: Path, pid: int, number: int) -> list[list[Layer]]:
    """Those of a vector env's first and last env."""
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob(f"{layers_prefix(pid, number)}*"))]
