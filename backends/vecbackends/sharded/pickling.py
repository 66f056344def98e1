"""Pickles what passes between the caller and its workers."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

_shipped: dict[int, type] = {}
"""Classes that went to the workers as copies, by their id in the caller. Both sides keep this.

cloudpickle would send such a class back as a copy too, which then overwrites the caller's methods and attributes.
"""


def _find_shipped(key: int) -> type:
    return _shipped[key]


class _FactoryPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.copied: dict[int, type] = {}

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.copied[id(value)] = value
        return reduced


class _ReplyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        keys = [key for key, kind in _shipped.items() if kind is value] if isinstance(value, type) else []
        return (_find_shipped, (keys[0],)) if keys else super().reducer_override(value)


def dump_factories(env_fns: Sequence[Any]) -> bytes:
    pickler = _FactoryPickler(file := io.BytesIO())
    try:
        pickler.dump(env_fns)
    except Exception as error:
        error.add_note("Env factories are pickled to reach their workers. Only start_method='fork' does without.")
        raise
    pickler.dump(dict(pickler.copied))
    _shipped.update(pickler.copied)
    return file.getvalue()


def load_factories(content: bytes) -> Sequence[Any]:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    env_fns: Sequence[Any] = unpickler.load()
    _shipped.update(unpickler.load())
    return env_fns


def dumps(value: Any, *, is_reply: bool = False) -> bytes:
    """cloudpickle is slower, but takes lambdas and classes that can't be imported."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        (_ReplyPickler if is_reply else cloudpickle.Pickler)(file := io.BytesIO()).dump(value)
        return file.getvalue()
