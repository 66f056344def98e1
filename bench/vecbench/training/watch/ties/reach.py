"""The objects, module variables and functions that can be reached from some objects."""

import dis
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

Namespace = dict[str, Any]
Variable = tuple[int, str]
"""The `id` of a module's namespace, and a name in it."""

CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
FRAMEWORKS = {
    *("vecbench", "vecbackends", "gymnasium", "gym", "stable_baselines3", "sb3_contrib", "rl_zoo3"),
    *("tianshou", "torchrl", "tensordict", "supersuit", "pettingzoo", "envpool"),
    *("numpy", "torch", "scipy", "pandas", "matplotlib"),
}
"""Their own module state is taken to tie nothing."""
_VALUES = (str, bytes, int, float, complex, type(None), range, CodeType, FrameType, ModuleType, os.PathLike)
_OPAQUE_PACKAGES = ("logging", "multiprocessing", "weakref", "enum", "vecbench.training.watch")
VECTOR_CLASSES = {"VecEnv", "VectorEnv", "BaseVectorEnv", "BatchedEnvBase"}
_OPAQUE_CLASSES = {*VECTOR_CLASSES, "EnvSpec", "Space", "Thread"}
_PYTHONS_FOLDER = str(Path(os.__file__).parent)
_MOST_OBJECTS, _MOST_ITEMS = 200_000, 2000


def is_framework(module: object) -> bool:
    """Or Python's own, given its name."""
    package = str(module).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or os.__file__
    is_pythons = package in sys.stdlib_module_names and file.startswith(_PYTHONS_FOLDER)
    return package in FRAMEWORKS or (is_pythons and package != "__main__")


def module_of(kind: type) -> str:
    """A class from C, such as one of Box2D's, may name none."""
    return str(getattr(kind, "__module__", ""))


@cache
def _is_opaque(kind: type) -> bool:
    names = {base.__name__ for base in kind.__mro__}
    return issubclass(kind, _VALUES) or bool(names & _OPAQUE_CLASSES) or module_of(kind).startswith(_OPAQUE_PACKAGES)


def untimed(member: Any) -> Any:
    """A class's attribute, without the timer that the watch may have put around it."""
    return member.__wrapped__ if module_of(type(member)) == "vecbench.training.watch.plain" else member


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class Reach:
    """`follows` says whether to go on through a function or a class of that module, and `skipped` names methods."""

    def __init__(
        self,
        roots: Iterable[object] = (),
        follows: Callable[[object], bool] = lambda module: False,
        skipped: tuple[str, ...] = (),
    ) -> None:
        self._follows, self._skipped = follows, skipped
        self.objects: dict[int, Any] = {}
        self.variables: dict[Variable, Any] = {}
        self.class_attributes: list[tuple[type, Any]] = []
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        """The attributes and strings that its code mentions."""
        self.add(roots)

    def __contains__(self, value: object) -> bool:
        return id(value) in self.objects

    def add(self, roots: Iterable[object]) -> list[Any]:
        """Returns the objects that are new."""
        found, waiting = [], list[Any](roots)
        for value in waiting:
            kind: Any = type(value)
            if id(value) not in self.objects and not _is_opaque(kind) and len(self.objects) < _MOST_OBJECTS:
                self.objects[id(value)] = value
                found.append(value)
                waiting += self._parts(value)
        return found

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) is FunctionType:
            return self._of_function(value)
        if issubclass(type(value), type):
            return self._of_class(value)
        return [type(value), *gc.get_referents(value)[:_MOST_ITEMS]]

    def _of_class(self, kind: type) -> Iterator[Any]:
        members = [(name, untimed(own)) for name, own in vars(kind).items() if name not in self._skipped]
        if self._follows(module_of(kind)):
            yield from kind.__bases__
            self.class_attributes += [(kind, own) for name, own in members if name != "metadata"]
            yield from (own for name, own in members if name != "metadata")
        elif module_of(kind) != "builtins":
            self.names.update(name for _, own in members if type(own) is FunctionType for name in own.__code__.co_names)

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        yield from (*(function.__closure__ or ()), function.__defaults__, function.__kwdefaults__)
        is_generated = function.__code__.co_filename == "<string>"  # A dataclass's `__repr__` mentions every field.
        if is_generated or not self._follows(function.__globals__.get("__name__")):
            return
        self.functions.append(function)
        for code in _codes(function.__code__):
            self.names.update(code.co_names, (own for own in code.co_consts if isinstance(own, str)))
            for step in dis.get_instructions(code):
                if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"):
                    yield from self._of_variable(function.__globals__, step.argval, code)
                elif step.opname == "IMPORT_NAME":
                    yield from self._of_module(sys.modules.get(step.argval), code)

    def _of_variable(self, namespace: Namespace, name: str, code: CodeType, depth: int = 0) -> Iterator[Any]:
        self.variables[id(namespace), name] = value = namespace.get(name)
        yield value
        if depth < 4:
            yield from self._of_module(value, code, depth + 1)

    def _of_module(self, module: object, code: CodeType, depth: int = 0) -> Iterator[Any]:
        if module is os and {"environ", "getenv"} & set(code.co_names):
            yield os.environ
        elif type(module) is ModuleType and self._follows(module.__name__):
            for name in vars(module).keys() & set(code.co_names):
                yield from self._of_variable(vars(module), name, code, depth)
