"""What an adapter gives the harness: a `Backend` that describes it, and a `Vector` for each build."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cache
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

Result = tuple[Any, ...]
"""What a backend's `step` returns: observations first, rewards second, infos last."""


class UnsupportedError(Exception):
    """The backend can't run this job. The message gives the reason and the remedy; the case is skipped."""


class Workers(Enum):
    """How many processes or threads step the envs: one, one for each env, or as many as `Job.workers` says."""

    ONE = auto()
    PER_ENV = auto()
    ANY = auto()


class Api(StrEnum):
    """The interface that a trainer gets."""

    SB3 = "sb3"
    GYMNASIUM = "gymnasium"


@dataclass(frozen=True)
class NativeTask:
    """What to ask of a native library so that it does the same work as the Python env."""

    task_id: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One vector env to build. Env i is seeded with `seed + i`, and `workers` is never above `num_envs`.

    `start_method` and `native` are set only for a backend that declares them. `options` are its `--backend-kwargs`.
    """

    env_fn: Callable[[], gym.Env[Any, Any]]
    num_envs: int
    workers: int = 1
    seed: int = 0
    start_method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    native: NativeTask | None = None
    fixed_shape: bool = True
    """Every part of an observation is an array of one shape: no Text, Sequence, Graph or OneOf."""
    nested: bool = False
    """The observation space has a Dict or Tuple inside another."""
    env_fn_of: Callable[[int], Callable[[], gym.Env[Any, Any]]] | None = None
    """Gives the factory of env i, since that may differ from `env_fn`, which is env 0's."""

    @property
    def env_fns(self) -> list[Callable[[], gym.Env[Any, Any]]]:
        """One factory for each env. Build from these."""
        return list(map(self.env_fn_of, range(self.num_envs))) if self.env_fn_of else [self.env_fn] * self.num_envs


class Vector(ABC):
    """A built vector env, as the step loop sees it. The spaces are those of one env."""

    resets_next_step = False
    """The call after an episode's end resets that env instead of stepping it."""
    reuses_buffers = False
    """A later call may overwrite the observations that an earlier one returned."""
    notes: tuple[str, ...] = ()
    """What a reader of the figures should know about this build."""
    compile_s: float | None = None
    """How long it spent compiling its step and reset while it was built."""

    def __init__(self, raw: Any, job: Job, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.raw = raw
        self.num_envs = job.num_envs
        self.all_envs = job.num_envs
        """More than `num_envs` where a call returns only some of them."""
        self.observation_space = observation_space
        self.action_space = action_space
        # The library's own bound method, so that the adapter adds nothing to the timed call.
        self.step: Callable[[Any], Result] = raw.step
        self._batched_space = batch_space(observation_space, job.num_envs)

    @abstractmethod
    def reset(self) -> Result:
        """Reset every env, seeded the first time only. Returns a result in which nothing has ended."""

    def end_flags(self, result: Result) -> bytes:
        """One or more runs of `num_envs` bytes, each non-zero where an episode ended.

        This is called inside the timed loop, so it should cost well under a microsecond. The default is for
        Gymnasium's arrays `terminated` and `truncated`.
        """
        flags: bytes = result[2].tobytes() + result[3].tobytes()
        return flags

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        """For each env, the info that belongs to the observation in `result`."""
        return [{}] * self.num_envs

    def call(self, method: str) -> Sequence[Any]:
        """Call a method of every env, through the backend."""
        raise UnsupportedError("it can't call its envs' methods. Use another kind of --actions.")

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        """One entry of every env's info. Raises `KeyError` where it is missing."""
        return [info[key] for info in self.infos(result)]

    def observations(self, result: Result) -> Sequence[Any]:
        """The observations in `result`, one for each env."""
        return list(iterate(self._batched_space, result[0]))

    def batch(self, actions: Any) -> Any:
        """Turn a sequence of one action for each env into what `step` takes."""
        if self.action_space.shape is None:
            return list(actions)
        return np.asarray(actions, dtype=self.action_space.dtype)

    def finish(self) -> None:  # noqa: B027
        """Wait for work that is still going on. It ends each timed slice, so that nothing is done for free."""

    def env_ids(self, result: Result) -> np.ndarray:
        """The env that each row of `result` is from."""
        return np.arange(self.num_envs)

    def take_ages(self, calls: int) -> np.ndarray | None:
        """Where rows are other envs in each call: for the oldest calls, each row's steps since its reset."""
        return None

    def close(self) -> None:
        self.raw.close()


class WrappableVector(Vector):
    """A vector that can be stepped through vector wrappers. `raw` stays the backend's own object."""

    step_methods: tuple[str, ...] = ("step",)
    """Those through which a wrapper steps the layer below it."""
    _wrapper: Any = None

    @property
    def outermost(self) -> Any:
        return self.raw if self._wrapper is None else self._wrapper

    def step_through(self, wrapper: Any) -> None:
        self._wrapper, self.step = wrapper, wrapper.step
        self.observation_space = getattr(wrapper, "single_observation_space", wrapper.observation_space)
        self.action_space = getattr(wrapper, "single_action_space", wrapper.action_space)
        self._batched_space = batch_space(self.observation_space, self.num_envs)

    def close(self) -> None:
        self.outermost.close()


@dataclass(frozen=True)
class Code:
    """Source that builds a job's vector env from a list named `env_fns` and an int named `SEED`."""

    import_line: str
    expression: str


@dataclass(frozen=True)
class Constructor:
    """A class that takes a list of env factories, and its further arguments. It serves as `Code` too."""

    module: str
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def import_line(self) -> str:
        return f"from {self.module} import {self.name}"

    @property
    def expression(self) -> str:
        return f"{self.name}(env_fns{keywords(self.options)})"


@dataclass(frozen=True)
class Backend:
    """One way to step many envs. Its module must be light: import any library but Gymnasium inside `build`.

    `summary` is its line in `vecbench list`. `tune` recommends it only if it has an `api` and `code`.
    """

    summary: str
    build: Callable[[Job], Vector]
    workers: Workers
    api: Api | None = None
    imports: tuple[str, ...] = ()
    """Modules that it needs, in the order to preload them."""
    install: str = ""
    """The command that provides them."""
    native: str | None = None
    """The library whose own implementation of the env it steps, if not the Python env."""
    has_start_method: bool = False
    """It starts processes through multiprocessing, with `Job.start_method`."""
    options: frozenset[str] = frozenset()
    """The backend kwargs that users may set."""
    ceiling: bool = False
    """Not a way to train: the harness runs one independent copy a worker, as an upper bound."""
    lockstep: bool = True
    """Every call steps every env. If not, it takes the option `batch_size`, and is ranked apart."""
    code: Callable[[Job], Constructor | Code] | None = None
    """How a user builds it. From a `Constructor`, `tune` makes both its trial of a script and the diff."""
    sb3_front: str | None = None
    """The `module:attribute` of the same backend as a `VecEnv`, which `tune` and `explain` use for that trainer."""
    tells_env_ids: bool = False
    """Its vector implements `env_ids`, so its output can be checked while it is not in lockstep."""
    equal_shares: bool = False
    """The number of workers must divide the number of envs."""
    spins: bool = False
    """Its workers poll while they wait, so they are stopped between turns."""
    resets_ahead: bool = False
    """It swaps in copies that were reset earlier, so only each env's first episode is that of a plain loop."""
    forkable: bool = True
    """Its imports start no threads, so its trials may be forks of a process that has done them."""
    caller_spins: bool = False
    """Its caller keeps a CPU busy while it waits, so it needs one more than it has workers."""

    def fitted_workers(self, wanted: int, num_envs: int) -> int:
        """The count that it fixes itself, or else the nearest below that it can run, which is 1 only if wanted."""
        if self.workers is not Workers.ANY:
            return 1 if self.workers is Workers.ONE else num_envs
        if not self.equal_shares or num_envs % wanted == 0:
            return wanted
        counts = _divisors(num_envs)[1:]
        return counts[max(0, bisect_left(counts, wanted) - 1)]

    def missing(self) -> str | None:
        """Why it can't run in this interpreter, with the remedy, or None."""
        return missing_modules(self.imports, self.install)


@cache
def _divisors(number: int) -> list[int]:
    return [count for count in range(1, number + 1) if number % count == 0]


def missing_modules(modules: Sequence[str], install: str) -> str | None:
    """Names those that are not installed, with the command `install` as the remedy. None if all are."""
    absent = [name for name in modules if find_spec(name.partition(".")[0]) is None]
    return f"not installed: {', '.join(absent)}. Run: {install}" if absent else None


def keywords(options: Mapping[str, Any]) -> str:
    """Source for `options` as further keyword arguments of a call."""
    return "".join(f", {key}={value!r}" for key, value in options.items())
