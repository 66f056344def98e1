"""The options that both fronts take."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypedDict

from vecbackends.process.limits import split_envs
from vecbackends.sharded.processes import START_METHODS

Transport = Literal["shared", "pipe"]


class Keywords(TypedDict, total=False):
    workers: int | None
    in_series: int | None
    isolate: bool
    transport: Transport
    step_timeout: float | None
    close_timeout: float
    threads: int | None


@dataclass(frozen=True)
class Options:
    start_method: str | None = None
    workers: int | None = None
    in_series: int | None = None
    isolate: bool = False
    transport: Transport = "shared"
    step_timeout: float | None = None
    close_timeout: float = 5.0
    threads: int | None = 1

    @classmethod
    def given(cls, start_method: str | None, keywords: Keywords) -> "Options":
        if unknown := sorted(set(keywords) - set(Keywords.__annotations__)):
            raise TypeError(
                f"Unknown option {unknown[0]!r}. There are: start_method, {', '.join(Keywords.__annotations__)}."
            )
        return cls(start_method, **keywords)

    def __post_init__(self) -> None:
        for name in ("workers", "in_series", "threads"):
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        for name, value in (("step_timeout", self.step_timeout), ("close_timeout", self.close_timeout)):
            if (value is not None or name == "close_timeout") and not (
                isinstance(value, Real) and 0 < float(value) < 1e9
            ):
                raise ValueError(f"{name} must be a number of seconds above 0, not {value!r}.")
        if self.workers and self.in_series:
            raise ValueError("Give workers or in_series, not both.")
        if self.transport not in ("shared", "pipe"):
            raise ValueError(f"transport must be 'shared' or 'pipe', not {self.transport!r}.")
        if self.start_method not in (None, *START_METHODS):
            raise ValueError(f"start_method must be one of {', '.join(START_METHODS)}, not {self.start_method!r}.")

    @property
    def caller_steps(self) -> bool:
        """An env in the caller could not be stopped when its time is up."""
        return not self.isolate and self.step_timeout is None

    def shards(self, num_envs: int, cpus: float) -> list[range]:
        if self.in_series:
            return split_envs(num_envs, math.ceil(num_envs / self.in_series))
        return split_envs(num_envs, min(num_envs, self.workers or max(1, int(cpus))))
