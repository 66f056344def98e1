"""What the runner and a watched script tell each other, as pickles in the folder that `VARIABLE` names."""

import pickle
from array import array
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

VARIABLE = "VECBENCH_WATCH"
ORDERS_FILE, TRANSCRIPTS_FILE = "orders", "transcripts"
ACTIONS, OBSERVATIONS, REWARDS, EPISODE_ENDS = "actions", "observations", "rewards", "episode ends"
EXACT = "rounding"
"""The other digests are of numbers in single precision. This one is of the observations and rewards as they are."""
STEP_ENDS = ("step", "step_wait", "recv", "step_and_maybe_reset")
PLAIN_APIS = ("plain", "pettingzoo")


class Site(NamedTuple):
    """A call. Its span is that of its `ast` node."""

    file: str
    span: tuple[int, int, int, int]
    """The first line and column, and the last."""
    helper: str | None
    """The qualified name of a library's function, such as make_vec_env, that lies between it and what was watched."""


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


class TurnTaking(NamedTuple):
    """The script works only when the runner says so, which lets several share the same minutes."""

    address: tuple[str, int]
    token: bytes
    envs: frozenset[int]
    """The numbers of those that it trains on, or none for all."""
    is_in_a_child: bool
    """Of multiprocessing's."""


@dataclass(frozen=True)
class Orders:
    describes_layers: bool = False
    transcribes: bool = False
    """It also seeds what the script doesn't. If there is a `TRANSCRIPTS_FILE`, the envs are given what that holds."""
    surveys_code: bool = False
    """With `transcribes`, it looks for ties, and notes how torch is used."""
    edited: dict[str, bytes] = field(default_factory=dict)
    """What runs in place of these files."""
    turns: TurnTaking | None = None


@dataclass(frozen=True)
class Process:
    pid: int
    variables: dict[str, str]
    arguments: list[str]
    has_backends: bool
    """`vecbackends` is installed there."""
    is_child: bool


@dataclass
class Build:
    """A vector env, or the plain envs that one line resets."""

    number: int
    at_s: float
    process: Process
    stack: tuple[Site, ...]
    """Innermost first, without the libraries' frames."""
    kind: str
    api: str
    num_envs: int
    steps_per_call: int
    workers: int = 1
    start_method: str | None = None
    has_main_guard: bool = True
    """A worker that imports the script would not come to this line."""
    steps_in_caller: bool = True
    casts: bool = False
    """It rounds rewards to float32, as `DummyVecEnv` does."""

    @property
    def site(self) -> Site:
        return self.stack[0]


@dataclass
class TorchUse:
    threads: int = 1
    threads_set_at: Site | None = None
    validates: bool = False
    """It builds distributions, and they check their arguments."""
    looping_optimizers: list[Site] = field(default_factory=list)
    """Where those were built that update one tensor at a time. If the line names the class, there is no helper."""
    device: str = "cpu"
    has_gpu: bool = False
    gpu_memory_share: float = 0.0
    update_stack: tuple[Site, ...] = ()
    model_at: Site | None = None
    """Of Stable-Baselines3, as is the next."""
    sb3_optimizers: list[str] = field(default_factory=list)
    """Their paths from the model."""


@dataclass
class Learning:
    use: TorchUse | None = None
    checksums: dict[int, int] = field(default_factory=dict)
    """Of the weights after so many updates."""


@dataclass
class Calls:
    """An env's steps since its last message. Each array has one entry a step."""

    number: int
    ends_s: "array[float]" = field(default_factory=lambda: array("d"))
    spent_s: "array[float]" = field(default_factory=lambda: array("d"))
    """With the resets and other calls since the step before."""
    updates: "array[int]" = field(default_factory=lambda: array("q"))
    """How many steps torch's optimizers had made by then."""
    wrappers_s: dict[str, float] = field(default_factory=dict)
    is_evaluating: bool | None = None
    """Whether the latest step came from a function that is named so. None if that was not looked at."""
    looked_at_s: float = 0.0
    """When that was, by the calendar."""
    stack: tuple[Site, ...] = ()
    """Of the latest step, if the code is surveyed."""
    exchanges: list[Exchange] = field(default_factory=list)
    ties: list[Tie] | None = None
    """None if they were not looked for."""


def layers_prefix(pid: int, number: int) -> str:
    return f"layers-{pid}-{number}-"


def read_layers(folder: Path, pid: int, number: int) -> list[list[Layer]]:
    """Those of a vector env's first and last env."""
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob(f"{layers_prefix(pid, number)}*"))]
