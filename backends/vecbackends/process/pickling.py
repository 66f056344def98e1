"""Pickles what passes between the caller and its workers."""

import io
import pickle
import sys
from collections import ChainMap
from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle

Kept = dict[int, Any]
"""Objects that a pickle only refers to, by their id in the caller."""
_shipped: dict[int, type] = {}
"""Classes that went to the workers as copies, by their id in the caller. Both sides keep this.

cloudpickle would send such a class back as a copy too, which then overwrites the caller's methods and attributes.
"""


def _find_shipped(key: int) -> type:
    return _shipped[key]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """With `shares`, a tensor or a pipe is shared and not copied, as by multiprocessing's own pipes."""

    def __init__(self, file: io.BytesIO, shares: bool) -> None:
        if shares:
            self.dispatch_table = ChainMap(cloudpickle.Pickler.dispatch_table, ForkingPickler(file).dispatch_table)
        super().__init__(file)


class _ShippingPickler(_Pickler):
    def __init__(self, file: io.BytesIO, shares: bool, inherited: Mapping[str, Any]) -> None:
        super().__init__(file, shares)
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

    def ship(self, value: Any) -> None:
        self.dump(value)
        self.dump(dict(self.copied))
        _shipped.update(self.copied)


class _FactoryPickler(_ShippingPickler):
    def __init__(self, file: io.BytesIO, kept: Kept) -> None:
        super().__init__(file, False, {})
        self._kept = kept

    def persistent_id(self, value: Any) -> int | None:
        if not str(type(value).__module__).startswith("multiprocessing."):
            return None
        self._kept[id(value)] = value
        return id(value)


class _ReplyPickler(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        keys = [key for key, kind in _shipped.items() if kind is value] if isinstance(value, type) else []
        return (_find_shipped, (keys[0],)) if keys else super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, kept: Mapping[int, Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._kept = kept

    def persistent_load(self, key: int) -> Any:
        return self._kept[key]


def main_classes() -> dict[str, type]:
    """The classes of the script or notebook, which a fork that starts now will have too."""
    return {name: value for name, value in vars(sys.modules["__main__"]).items() if isinstance(value, type)}


def ship(value: Any, inherited: Mapping[str, type] = {}, *, shares: bool = False) -> bytes:
    """Pickle for a worker, with a copy of each class that it can't import and has not `inherited`."""
    _ShippingPickler(file := io.BytesIO(), shares, inherited).ship(value)
    return file.getvalue()


def ship_factory(env_fn: Any, kept: Kept) -> bytes:
    """Queues, locks and the like go to `kept`, since multiprocessing passes them only to a process that is starting."""
    try:
        _FactoryPickler(file := io.BytesIO(), kept).ship(env_fn)
    except Exception as error:
        error.add_note("Env factories are pickled to reach their workers. Only start_method='fork' does without.")
        raise
    return file.getvalue()


def load(content: bytes, kept: Kept) -> Any:
    return _Unpickler(content, kept).load()


def unship(content: bytes, kept: Mapping[int, Any] = {}) -> Any:
    unpickler = _Unpickler(content, kept)
    value = unpickler.load()
    _shipped.update(unpickler.load())
    return value


def dumps(value: Any, *, is_reply: bool = False, shares: bool = False) -> bytes:
    """cloudpickle is slower, but takes lambdas and classes that can't be imported."""
    try:
        if shares:
            return bytes(ForkingPickler.dumps(value, pickle.HIGHEST_PROTOCOL))
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        (_ReplyPickler if is_reply else _Pickler)(file := io.BytesIO(), shares).dump(value)
        return file.getvalue()
