"""Copies that stand for what a fork would hold, so that envs in one process don't change each other's objects.

`copy.deepcopy` would not do. It leaves a function's closure shared, fails on a lock, and makes shared memory private.
"""

import ctypes
import io
import pickle
import sys
from collections.abc import Container, Sized
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.process.pickling import Kept, load

MOST_BYTES = 2**24
"""What one copy may add. A fork costs nothing for a data set or a replay buffer that a factory happens to hold."""
_ITEM_BYTES = 100
_NUMBERS = {int, float, bool, type(None)}
_CONTAINERS = {list, tuple, dict, set, frozenset}
_NEVER_COPIED = (str, bytes, type, ModuleType, CodeType, ctypes.Array, ctypes.Structure, ctypes._SimpleCData, gym.Env)
"""ctypes' objects may lie in shared memory, and an env may pickle as no more than its constructor's arguments."""


def module_globals() -> set[int]:
    """The ids of what imported modules hold, which belongs to the whole process."""
    main = sys.modules["__main__"]
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType and module is not main]
    return set().union(*(map(id, list(vars(module).values())) for module in modules))


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and issubclass(type(value), sys.modules["torch"].Tensor)


def _has_private_memory(array: np.ndarray) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner is None or isinstance(owner, bytes | bytearray)


def _is_plain(kind: type) -> bool:
    """Whether an object of that class is no more than its attributes, with no native part."""
    try:
        object.__new__(kind)
    except TypeError:
        return False
    return True


def _can_be_copied(value: Any) -> bool:
    kind = type(value)
    if kind in _CONTAINERS or kind is CellType:
        return True
    if kind is FunctionType:
        return bool(value.__closure__ or value.__defaults__ or value.__kwdefaults__)
    if kind is object or issubclass(kind, _NEVER_COPIED) or hasattr(kind, "__del__"):  # Such as a pipe or a file.
        return False
    if issubclass(kind, np.ndarray):
        return value.flags.writeable and _has_private_memory(value)
    if _is_tensor(value):
        return not value.is_shared()
    if kind.__module__.startswith("multiprocessing"):
        return False
    if _is_plain(kind):  # One that says how to make it anew, as a logger or an enum does, may be the only one.
        return all(getattr(kind, name) is getattr(object, name) for name in ("__reduce__", "__reduce_ex__"))
    try:
        return not isinstance(value.__reduce_ex__(5), str)
    except Exception:
        return False


def _bytes(value: Any) -> int:
    if issubclass(type(value), np.ndarray):
        return int(value.nbytes)
    if _is_tensor(value):
        return int(value.untyped_storage().nbytes())
    return _ITEM_BYTES * len(value) if type(value) in _CONTAINERS and isinstance(value, Sized) else 0


def _fill(target: Any, attributes: dict[str, Any]) -> None:
    for name in attributes:
        setattr(target, name, attributes[name])


def _restore(target: Any, state: Any) -> None:
    attributes, slots = state if type(state) is tuple else (state, {})
    if attributes:
        object.__getattribute__(target, "__dict__").update(attributes)
    for name, value in slots.items():
        object.__setattr__(target, name, value)


class _Copier(pickle.Pickler):
    def __init__(self, file: io.BytesIO, kept: Kept, process_wide: Container[int]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept, self._process_wide = kept, process_wide
        self._copied: dict[int, Any] = {}
        self._bytes_left = MOST_BYTES

    def persistent_id(self, value: Any) -> int | None:
        """None has it copied."""
        key = id(value)
        if type(value) in _NUMBERS or key in self._copied:
            return None
        if key not in self._kept and key not in self._process_wide:
            size = _bytes(value)
            if size <= self._bytes_left and _can_be_copied(value):
                self._bytes_left -= size
                self._copied[key] = value
                return None
        self._kept[key] = value
        return key

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CellType:
            contents = {} if value == CellType() else {"cell_contents": value.cell_contents}
            return CellType, (), contents, None, None, _fill
        if type(value) is FunctionType:
            self._kept[id(value.__globals__)] = value.__globals__
            arguments = (value.__code__, value.__globals__, value.__name__, None, value.__closure__)
            names = ("__defaults__", "__kwdefaults__", "__qualname__", "__dict__")
            return FunctionType, arguments, {name: getattr(value, name) for name in names}, None, None, _fill
        if _is_plain(type(value)):  # Its own `__getstate__` may drop parts, which a fork would have.
            return object.__new__, (type(value),), object.__getstate__(value), None, None, _restore
        return NotImplemented


class Snapshot:
    """A value as it is now. Each call of `copy` gives another of it, which shares only what can't be copied."""

    def __init__(self, value: Any, process_wide: Container[int] = ()) -> None:
        self._value = value
        self._kept: Kept = {}
        file = io.BytesIO()
        try:
            _Copier(file, self._kept, process_wide).dump(value)
            self._content = file.getvalue()
        except Exception:
            self._content = b""

    def copy(self) -> Any:
        try:
            return load(self._content, self._kept)
        except Exception:  # Its classes don't survive their own pickling, which a fork never asks of them.
            return self._value


def own_copy(value: Any) -> Any:
    return Snapshot(value).copy()
