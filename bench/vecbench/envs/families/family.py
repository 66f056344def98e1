"""What every family provides."""

from collections.abc import Collection, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import equal_work
from vecbackends.protocol import UnsupportedError, keywords, missing_modules
from vecbench.model import Match

Env = gym.Env[Any, Any]
NO_COMMON_START = "the two envs draw other random numbers, so nothing shows that they do the same work"


class Family:
    """Envs that share a recipe. This base class is the recipe for an env that belongs to no family."""

    name = examples = install = ""
    package = ""
    """The one that its envs' entry points lie in."""
    imports: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    """Of the ids that the first of `imports` registers."""

    def has(self, spec: EnvSpec) -> bool:
        return str(spec.entry_point).startswith(self.package)

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        """The match for each native library. Raises `UnsupportedError` if there can be none."""
        unknown = "nothing shows that its vector entry point does the same work"
        return {"gymnasium": Match(spec.id, dict(kwargs), difference=unknown)}

    def missing(self) -> str | None:
        return missing_modules(self.imports, self.install)

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        return gym.make(spec.id, **kwargs)

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        """Lines that do what `make` does, and leave the result in `env`."""
        return [f"env = gym.make({spec.id!r}{keywords(kwargs)})"]

    def start_services(self, env_id: str, kwargs: Mapping[str, Any], scratch: str) -> object:
        """Start what a trial's envs share, if `env_id` is one of ours. This comes before any env is imported."""
        return None

    def adopt_start(self, env: Env, observation: np.ndarray) -> bool:
        """Put a freshly reset env in the state that a native one showed. False if there is no need."""
        return False


def native_options(spec: EnvSpec, kwargs: Mapping[str, Any], shared: Collection[str]) -> dict[str, Any]:
    """The options for equal work, and `kwargs`, if each is among those that mean the same to a native env."""
    if others := sorted(set(kwargs) - {*shared, "disable_env_checker"}):
        raise UnsupportedError(
            f"a native env can't honour the kwarg {', '.join(others)}. Drop it, or use another backend."
        )
    return (equal_work.options(spec) or {}) | {key: value for key, value in kwargs.items() if key in shared}
