"""Pickles what passes between the caller and its workers."""

import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle

_shipped: dict[int, type] = {}
"""Classes that went to the workers as copies, by their id in the caller. Both sides keep this.

cloudpickle would send such a class back as a copy too, which then overwrites the caller's methods and attributes.
"""


def _find_shipped(key: int) -> type:
    return _shipped[key]


class _ShippingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, inherited: Mapping[str, Any]) -> None:
        super().__init__(file)
        self.copied: dict[int, type] = {}
        self._inherited = inherited

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__module__ == "__main__":
            name = value.__qualname__
            if self._inherited.get(name) is value and getattr(sys.modules["__main__"], name, None) is value:
                return NotImplemented  # By name: a copy would not be the class that the fork has.
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.copied[id(value)] = value
        return reduced


class _ReplyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        keys = [key for key, kind in _shipped.items() if kind is value] if isinstance(value, type) else []
        return (_find_shipped, (keys[0],)) if keys else super().reducer_override(value)


def main_classes() -> dict[str, type]:
    """The classes of the script or notebook, which a fork that starts now will have too."""
    return {name: value for name, value in vars(sys.modules["__main__"]).items() if isinstance(value, type)}


def ship(value: Any, inherited: Mapping[str, type] = {}) -> bytes:
    """Pickle for a worker, with a copy of each class that it can't import and has not `inherited`."""
    pickler = _ShippingPickler(file := io.BytesIO(), inherited)
    pickler.dump(value)
    pickler.dump(dict(pickler.copied))
    _shipped.update(pickler.copied)
    return file.getvalue()


def unship(content: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    value = unpickler.load()
    _shipped.update(unpickler.load())
    return value


def dump_factories(env_fns: Sequence[Any]) -> bytes:
    try:
        return ship(env_fns)
    except Exception as error:
        error.add_note("Env factories are pickled to reach their workers. Only start_method='fork' does without.")
        raise


def dumps(value: Any, *, is_reply: bool = False) -> bytes:
    """cloudpickle is slower, but takes lambdas and classes that can't be imported."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        (_ReplyPickler if is_reply else cloudpickle.Pickler)(file := io.BytesIO()).dump(value)
        return file.getvalue()
