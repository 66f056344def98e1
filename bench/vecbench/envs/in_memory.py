"""Carries callables that no module holds, such as a notebook's or a script's, to the processes of trials."""

import os
import pickle
import pkgutil
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from vecbench import sealing
from vecbench.errors import InputError
from vecbench.model import digest

VARIABLE = "VECBENCH_IN_MEMORY"
"""Names the folder that holds the pickles."""


def _path(folder: str, name: str) -> Path:
    return Path(folder, f"{digest(name)}.pickle")


def _own_ids() -> dict[str, bytes]:
    """Gymnasium's registry, for the ids that the user's code added. It is pickled apart, so that none is in the way."""
    import cloudpickle
    import gymnasium as gym

    specs = {}
    for name, spec in gym.registry.items():
        with suppress(Exception):
            if str(spec.entry_point).startswith("__main__:"):  # A trial has another main module.
                spec = replace(spec, entry_point=pkgutil.resolve_name(str(spec.entry_point)))
            specs[name] = cloudpickle.dumps(spec)
    return specs


def save(folder: str, name: str, value: Any) -> None:
    import cloudpickle

    _path(folder, name).write_bytes(sealing.seal(pickle.dumps((_own_ids(), cloudpickle.dumps(value)))))


@cache
def load(name: str) -> Any:
    import gymnasium as gym

    path = _path(os.environ.get(VARIABLE, os.devnull), name)
    if not path.is_file():
        raise InputError(f"{name} was defined in a notebook or a script. Give it to vecbench.run again from there.")
    specs, value = pickle.loads(sealing.unseal(path.read_bytes()))
    for env_id in specs.keys() - gym.registry.keys():
        with suppress(Exception):
            gym.registry[env_id] = pickle.loads(specs[env_id])
    return pickle.loads(value)
