"""Carries the caller's Gymnasium ids to other processes, which lack those that a script registers in its main block."""

import pickle
import pkgutil
from contextlib import suppress
from dataclasses import replace

import gymnasium as gym

from vecbackends.process.pickling import ship, unship


def dump() -> bytes:
    specs = {}
    for name, spec in gym.registry.items():
        with suppress(Exception):  # Most ids are not the one in use, so none may stand in the way.
            if str(spec.entry_point).startswith("__main__:"):  # They may have another main module.
                spec = replace(spec, entry_point=pkgutil.resolve_name(str(spec.entry_point)))
            specs[name] = ship(spec)
    return pickle.dumps(specs)


def add_missing(dumped: bytes) -> None:
    for name, spec in pickle.loads(dumped).items():
        if name not in gym.registry:
            with suppress(Exception):
                gym.registry[name] = unship(spec)
