"""Finds what a program has changed in an env since its constructor ran, or in its class or module."""

import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

_ENV_PACKAGES = ("gymnasium.envs.", "ale_py.")
_WRAPPER_PACKAGES = ("gymnasium.wrappers.", "stable_baselines3.")
_NO_PART_IN_A_STEP = {"spec", "metadata", "render_mode", "_ezpickle_args", "_ezpickle_kwargs", "_address"}
_VALUES: Any = (int, float, str, bytes, type(None), np.generic, np.ndarray)


def _is_same(ours: Any, stock: Any) -> bool:
    """Of objects that can't be looked into, such as a simulator's, it compares only the type."""
    if isinstance(stock, _VALUES):
        return isinstance(ours, _VALUES) and np.array_equal(ours, stock)
    if type(ours).__name__ != type(stock).__name__:
        return False
    if isinstance(stock, list | tuple):
        return len(ours) == len(stock) and all(map(_is_same, ours, stock))
    if isinstance(stock, dict):
        return _is_same(list(ours.items()), list(stock.items()))
    if isinstance(stock, FunctionType):
        return bool(ours.__code__ == stock.__code__) and _is_same(ours.__defaults__, stock.__defaults__)
    if isinstance(stock, property):
        return _is_same(ours.fget, stock.fget)
    return not isinstance(stock, gym.Space) or bool(ours == stock)


def _differing(ours: Any, stock: Any, prefix: str = "") -> Iterator[str]:
    for name in dir(stock):
        is_compared = name not in _NO_PART_IN_A_STEP and not name.startswith("__")
        if is_compared and not _is_same(getattr(ours, name, None), getattr(stock, name, None)):
            yield prefix + name


@cache
def _as_written(name: str) -> ModuleType:
    """A second copy of the module, which nobody has patched."""
    spec: Any = sys.modules[name].__spec__
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def in_class(kind: type) -> Iterator[str]:
    """For an env's class or a wrapper's. An env's module counts too, since it holds constants of the physics."""
    if not (issubclass(kind, gym.Wrapper) or kind.__module__.startswith(_ENV_PACKAGES)):
        yield f"its class, {kind.__name__}"
    for base in kind.__mro__:
        if (module := base.__module__).startswith(_ENV_PACKAGES):
            yield from _differing(sys.modules[module], _as_written(module), f"{module}.")
        if module.startswith(_ENV_PACKAGES + _WRAPPER_PACKAGES):
            yield from _differing(base, getattr(_as_written(module), base.__name__), f"{base.__name__}.")


def replaced_methods(layer: Any) -> Iterator[str]:
    """Those that one env or wrapper has in place of its class's."""
    kind = type(layer)
    return (f"{kind.__name__}.{name}" for name in vars(layer) if isinstance(getattr(kind, name, None), FunctionType))


def _emulator_settings(ale: Any) -> dict[str, Any]:
    state = ale.cloneState()
    return {
        "mode": state.getCurrentMode(),
        "difficulty": state.getDifficulty(),
        "repeat_action_probability": ale.getFloat("repeat_action_probability"),
        "color_averaging": ale.getBool("color_averaging"),
        **{name: ale.getInt(name) for name in ("frame_skip", "max_num_frames_per_episode")},
    }


def in_env(core: Any, stock: Any) -> Iterator[str]:
    """`stock` is new from the same constructor. Both are unwrapped, and have had the same reset."""
    yield from _differing(core, stock)
    if hasattr(stock, "model"):
        yield from _differing(core.model, stock.model, "model.")
        yield from _differing(core.model.opt, stock.model.opt, "model.opt.")
    if hasattr(stock, "ale"):
        ours, theirs = _emulator_settings(core.ale), _emulator_settings(stock.ale)
        yield from (f"the emulator's {name}" for name in theirs if ours[name] != theirs[name])
