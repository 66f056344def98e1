"""What every family provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vecbackends.protocol import UnsupportedError, keywords, missing_modules
from vecbench.model.env import Match

Env = gym.Env[Any, Any]
NO_COMMON_START = "the two envs draw other random numbers, so nothing shows that they do the same work"


class Family(ABC):
    name: str
    examples: str
    imports: tuple[str, ...] = ()
    install = ""
    prefixes: tuple[str, ...] = ()
    """Of the ids that the first of `imports` registers."""

    @abstractmethod
    def has(self, spec: EnvSpec) -> bool: ...

    @abstractmethod
    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        """The match for each native library. Raises `UnsupportedError` if there can be none."""

    def missing(self) -> str | None:
        return missing_modules(self.imports, self.install)

    @staticmethod
    def make_plain(spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        return gym.make(spec.id, **kwargs)

    @staticmethod
    def plain_source(spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        return [f"env = gym.make({spec.id!r}{keywords(kwargs)})"]

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        return self.make_plain(spec, kwargs, for_check)

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        """Lines that do what `make` does, and leave the result in `env`."""
        return self.plain_source(spec, kwargs)

    def start_services(self, env_id: str, kwargs: Mapping[str, Any], scratch: str) -> object:
        """Start what a trial's envs share, if `env_id` is one of ours. This comes before any env is imported."""
        return None

    def adopt_start(self, env: Env, observation: np.ndarray) -> bool:
        """Put a freshly reset env in the state that a native one showed. False if there is no need."""
        return False


def entry_module(spec: EnvSpec) -> str:
    return spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else ""


def native_options(kwargs: Mapping[str, Any], shared: Collection[str]) -> dict[str, Any]:
    """`kwargs`, if each is among those that mean the same to a native env."""
    if others := sorted(set(kwargs) - {*shared, "disable_env_checker"}):
        raise UnsupportedError(
            f"a native env can't honour the kwarg {', '.join(others)}. Drop it, or use another backend."
        )
    return {key: value for key, value in kwargs.items() if key in shared}
