"""Carries callables that no module holds, such as a notebook's, to the processes of trials."""

import os
import pickle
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


def save(folder: str, name: str, value: Any) -> None:
    import cloudpickle

    from vecbackends.process import registrations

    _path(folder, name).write_bytes(sealing.seal(pickle.dumps((registrations.dump(), cloudpickle.dumps(value)))))


@cache
def load(name: str) -> Any:
    from vecbackends.process import registrations

    path = _path(os.environ.get(VARIABLE, os.devnull), name)
    if not path.is_file():
        raise InputError(f"{name} was defined in a notebook or a script. Give it to vecbench.run again from there.")
    specs, value = pickle.loads(sealing.unseal(path.read_bytes()))
    registrations.add_missing(specs)
    return pickle.loads(value)
