"""The options that both fronts take."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypedDict

from vecbackends.process import system
from vecbackends.process.limits import split_envs
from vecbackends.sharded.observations import Store

START_METHODS = ("fork", "forkserver", "spawn")
Transport = Literal["shared", "pipe"]


class Keywords(TypedDict, total=False):
    workers: int | None
    in_series: int | None
    isolate: bool
    transport: Transport
    step_timeout: float | None
    close_timeout: float | None
    threads: int | None
    background_reset: bool
    restarts: int
    max_memory_mb: float | None


@dataclass(frozen=True)
class Options:
    start_method: str
    store_observation: Store
    workers: int | None = None
    in_series: int | None = None
    isolate: bool = True
    transport: Transport = "shared"
    step_timeout: float | None = None
    close_timeout: float | None = None
    threads: int | None = 1
    background_reset: bool = False
    restarts: int = 0
    max_memory_mb: float | None = None
    batch_size: int | None = None
    most_workers: int | None = None

    @classmethod
    def given(cls, start_method: str, store_observation: Store, keywords: Keywords) -> "Options":
        if unknown := sorted(set(keywords) - set(Keywords.__annotations__)):
            raise TypeError(
                f"Unknown option {unknown[0]!r}. There are: start_method, {', '.join(Keywords.__annotations__)}."
            )
        return cls(start_method, store_observation, **keywords)

    def __post_init__(self) -> None:
        for name, least in (("workers", 1), ("in_series", 1), ("threads", 1), ("batch_size", 1), ("restarts", 0)):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        for name, unit in (("step_timeout", "seconds"), ("close_timeout", "seconds"), ("max_memory_mb", "megabytes")):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1e9):
                raise ValueError(f"{name} must be a number of {unit} above 0, not {value!r}.")
        if self.workers and self.in_series:
            raise ValueError("Give workers or in_series, not both.")
        for name in ("batch_size", "restarts", "max_memory_mb"):
            if getattr(self, name) and self.background_reset:
                raise ValueError(f"Give {name} or background_reset, not both.")
        if self.transport not in ("shared", "pipe"):
            raise ValueError(f"transport must be 'shared' or 'pipe', not {self.transport!r}.")
        if self.start_method not in START_METHODS:
            raise ValueError(f"start_method must be one of {', '.join(START_METHODS)}, not {self.start_method!r}.")

    @property
    def replaces_workers(self) -> bool:
        return bool(self.restarts or self.max_memory_mb)

    @property
    def caller_steps(self) -> bool:
        """An env in the caller could not be stopped or replaced, nor step while the caller does other work."""
        return not (self.isolate or self.step_timeout or self.batch_size or self.replaces_workers)

    @property
    def uses_mailboxes(self) -> bool:
        """A mailbox holds one message, and with a batch size several are on their way."""
        return self.transport == "shared" and not self.batch_size

    def spinning(self, workers: int, cpus: float) -> list[bool]:
        """For each worker in a process of its own, whether it and the caller poll when they wait for each other.

        Polling pays only while no more processes run than there are CPUs. Where the workers alone take them all, the
        caller shares one with the first worker: each of the two sleeps while the other works.
        """
        if workers + 1 <= cpus:
            return [True] * workers
        takes_turns = workers <= cpus and not (self.caller_steps or self.batch_size)
        return [takes_turns and number > 0 for number in range(workers)]

    def shards(self, num_envs: int, cpus: float) -> list[range]:
        if self.batch_size and self.batch_size > num_envs:
            raise ValueError(f"batch_size must be at most the number of envs, {num_envs}, not {self.batch_size}.")
        limit = system.most_pipes_in_a_wait if self.batch_size else math.inf
        default = num_envs if self.max_memory_mb else max(1, int(min(cpus, limit)))
        wanted = math.ceil(num_envs / self.in_series) if self.in_series else self.workers or default
        if (workers := min(num_envs, wanted, self.most_workers or num_envs)) > limit:
            raise ValueError(f"With a batch_size, this system can wait for up to {limit} workers, not {workers}.")
        if self.max_memory_mb and workers < num_envs:
            raise ValueError(
                "max_memory_mb needs a worker for each env, since several envs are never all between episodes. "
                "Leave out workers, in_series and max_concurrency."
            )
        return split_envs(num_envs, workers)
