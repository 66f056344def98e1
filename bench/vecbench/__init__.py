"""Benchmarks for vectorized reinforcement-learning environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vecbench.api import Results, load, run, tune
    from vecbench.envs.synthetic_env import SyntheticEnv
    from vecbench.errors import InputError
    from vecbench.testing.contract import check_backend
    from vecbench.testing.pytest_benchmark import microbench

__all__ = ["InputError", "Results", "SyntheticEnv", "check_backend", "load", "microbench", "run", "tune"]

_HOMES = {
    "InputError": "vecbench.errors",
    "Results": "vecbench.api",
    "SyntheticEnv": "vecbench.envs.synthetic_env",
    "check_backend": "vecbench.testing.contract",
    "load": "vecbench.api",
    "microbench": "vecbench.testing.pytest_benchmark",
    "run": "vecbench.api",
    "tune": "vecbench.api",
}


def __getattr__(name: str) -> Any:
    # Lazy, because measured processes import this package and must stay light.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
