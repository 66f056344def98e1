"""Gives a fork its own random streams. Otherwise all forks of a process would draw the same numbers."""

import random
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_NOT_SEARCHED = sys.stdlib_module_names - {"__main__"} | {"numpy", "scipy", "torch", "pandas", "matplotlib", "sympy"}
"""They are large, and hold no generator of an env's but the global ones of NumPy and torch."""
_DEPTH, _MOST_ITEMS = 3, 200


def _parts(value: Any, module: str) -> Iterable[Any]:
    kind = type(value)
    if kind is FunctionType:
        return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    if issubclass(kind, type):
        return list(vars(value).values()) if vars(value).get("__module__") == module else ()
    # The script's other objects are likely to come from its main block, and may each have been seeded for one env.
    if module == "__main__" or issubclass(kind, ModuleType):
        return ()
    if kind in (list, tuple, dict):
        return list(islice(value.values() if kind is dict else value, _MOST_ITEMS))
    try:
        return list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return ()


def _search(values: Iterable[Any], module: str, kinds: tuple[type, ...], depth: int) -> Iterator[Any]:
    for value in values:
        if issubclass(type(value), kinds):
            yield value
        elif depth > 1 and (parts := _parts(value, module)):
            yield from _search(parts, module, kinds, depth - 1)


def held_by_modules() -> list[Any]:
    """The generators that modules hold: as globals, in their classes and objects, or as default arguments."""
    kinds: tuple[type, ...] = (np.random.Generator, np.random.RandomState, random.Random)
    found = [np.random]
    if torch := sys.modules.get("torch"):
        kinds += (torch.Generator,)
        found.append(torch.default_generator)
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.partition(".")[0] not in _NOT_SEARCHED and name != "__mp_main__":
            own = [value for key, value in list(vars(module).items()) if key != "__builtins__"]
            found += _search(own, name, kinds, _DEPTH)
    return list({id(generator): generator for generator in found}.values())


def _derived(draw: Any, number: int) -> np.random.SeedSequence:
    return np.random.SeedSequence([int(draw), number])


def _seed(draw: Any, number: int) -> int:
    return int(_derived(draw, number).generate_state(1, np.uint64)[0])


def branch(generators: Iterable[Any], number: int) -> None:
    """Seed each from its next draw and the fork's `number`, so that a seeded program still repeats itself."""
    for generator in generators:
        if isinstance(generator, np.random.Generator):
            bits = generator.bit_generator
            bits.state = type(bits)(_derived(bits.random_raw(), number)).state
        elif generator is np.random or isinstance(generator, np.random.RandomState):
            generator.seed(_derived(generator.randint(2**62, dtype=np.int64), number).generate_state(4))
        elif isinstance(generator, random.Random):
            generator.seed(_seed(generator.getrandbits(64), number))
        elif generator.device.type == "cpu":
            draw = sys.modules["torch"].randint(2**62, (), generator=generator, device="cpu")
            generator.manual_seed(_seed(draw, number))
