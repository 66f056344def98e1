"""Turns the callables among settings into references that trials can load."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

from vecbench.envs import in_memory
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.model.references import IN_MEMORY

_ENV_KEYS = ("envs", "env")
_CALLABLE_KEYS = ("id", "wrappers", "wrapper", "vector_wrappers", "vector_wrapper", "actions")


class _Carrier:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._names: set[str] = set()

    def _reference(self, function: Any) -> str:
        own = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        stem = re.sub(r"\W", "", own)
        name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in self._names)
        self._names.add(name)
        try:
            in_memory.save(self._folder, name, function)
        except Exception as error:
            raise InputError(
                f"{own} can't be sent to the processes that measure it ({type(error).__name__}: {error}). "
                "Have it make what it needs, rather than refer to an object outside it."
            ) from error
        return f"{IN_MEMORY}:{name}"

    def _value(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        return self._reference(value) if callable(value) else value

    def _env(self, env: Any) -> Any:
        if hasattr(env, "step") and not isinstance(env, type):
            raise InputError("Give a function that makes the env, such as lambda: MyEnv(), rather than an env.")
        entry = {"id": env} if callable(env) else env
        if not isinstance(entry, Mapping):
            return env
        found = self.settings(entry)
        return {"name": found["id"].partition(":")[2], **found} if callable(entry.get("id")) else found

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        found = {key: self._value(value) if key in _CALLABLE_KEYS else value for key, value in given.items()}
        for key in [key for key in _ENV_KEYS if key in found]:
            found[key] = list(map(self._env, found[key] if isinstance(found[key], list | tuple) else [found[key]]))
        return found


@contextmanager
def carried(settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The settings that are not None. Trials that start during the block can load their callables."""
    with scratch.folder() as folder:
        os.environ[in_memory.VARIABLE] = str(folder)
        try:
            yield _Carrier(str(folder)).settings({key: value for key, value in settings.items() if value is not None})
        finally:
            os.environ.pop(in_memory.VARIABLE, None)
