"""What an expression of the user's code may stand for, going by the live objects and else by assignments and calls."""

import ast
import builtins
import gc
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from vecbench.training.watch.ties.reach import VECTOR_CLASSES, untimed
from vecbench.training.watch.ties.source import Part, Scope, Source

_FETCHERS = ("get_attr", "env_method", "call")
_PLAIN_PROPERTIES = ("training_env", "unwrapped")
"""Those of libraries that are safe to evaluate."""
_MOST_VALUES = 200
_ABSENT = object()


class Stand(Enum):
    """Takes the place of an object that is not at hand. One that is still to be made has no value at all."""

    UNKNOWN = auto()
    FETCHED = auto()
    """A vector env has handed it out: the env's own object if the env is in this process, and otherwise a copy."""


def is_vector_env(value: object) -> bool:
    return any(base.__name__ in VECTOR_CLASSES for base in type(value).__mro__)


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({id(value): value for value in islice(values, _MOST_VALUES)}.values())


def _items(container: Any, key: ast.expr) -> Iterator[Any]:
    kind = type(container)
    if kind is Stand:
        yield container
    elif issubclass(kind, Mapping):
        with suppress(Exception):
            found = [container[own] for own in container if not isinstance(key, ast.Constant) or own == key.value]
            yield from found or [Stand.UNKNOWN]  # It may get one later.
    elif issubclass(kind, list | tuple | set | deque):
        yield from container
    elif hasattr(kind, "shape") and not isinstance(key, ast.Compare | ast.List):  # Such a part of an array is a view.
        yield container


def _cached_results(function: Any) -> Iterator[Any]:
    for part in gc.get_referents(function):
        yield from [part, *part.values()] if type(part) is dict else () if callable(part) else [part]


class Values:
    """`built` gives what a call stands for, if it is the one that builds the vector env."""

    def __init__(self, source: Source, built: Callable[[Scope, ast.Call], list[Any]]) -> None:
        self._source, self._built = source, built
        self._bound: dict[tuple[Scope, str], list[Any]] = defaultdict(list)
        self._known: dict[ast.AST, list[Any]] = {}

    def bind(self, scope: Scope, variables: Mapping[str, Any]) -> None:
        """Those of a frame or a closure."""
        for name, value in variables.items():
            self._bound[scope.home(name), name].append(value)

    def of(self, scope: Scope, node: ast.AST) -> list[Any]:
        if node not in self._known:
            self._known[node] = []  # For an expression that depends on itself.
            self._known[node] = _distinct(self._find(scope, node))
        return self._known[node]

    def _of_all(self, scope: Scope, nodes: Iterable[ast.AST]) -> list[Any]:
        return [value for node in nodes for value in self.of(scope, node)]

    def _find(self, scope: Scope, node: ast.AST) -> Iterator[Any]:
        match node:
            case ast.Name(name):
                yield from self._variable(scope.home(name), name)
            case ast.Attribute(base, name):
                for owner in self.of(scope, base):
                    yield from self._attribute(owner, name)
                if scope.owner and scope.parent and not self._has_instances(scope):
                    for method in filter(lambda own: own.owner == scope.owner, scope.parent.children):
                        yield from self._of_all(method, method.assigned.get(ast.unparse(node), ()))
            case ast.Subscript(base, key):
                for container in self.of(scope, base):
                    yield from _items(container, key)
            case ast.Call():
                yield from self._built(scope, node) or self._result(scope, node)
            case ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts):
                yield self._of_all(scope, parts)
            case ast.ListComp(part):
                yield self._of_all(scope, [part])
            case ast.IfExp(_, first, second):
                yield from self._of_all(scope, [first, second])
            case ast.BoolOp(_, parts):
                yield from self._of_all(scope, parts)

    def _has_instances(self, method: Scope) -> bool:
        return any(instances for _, instances in self._source.classes(method))

    def _variable(self, home: Scope, name: str) -> Iterator[Any]:
        if home.parent is None:
            value = home.namespace.get(name, vars(builtins).get(name, _ABSENT))
            yield from [value] if value is not _ABSENT else () if name in home.assigned else [Stand.UNKNOWN]
        elif (home, name) in self._bound:
            yield from self._bound[home, name]
        elif home.owner and home.parameters[:1] == [name] and name in ("self", "cls"):
            for kind, instances in self._source.classes(home):
                yield from [kind] if name == "cls" else instances or [Unbuilt(kind)]
        elif name in home.parameters:
            yield from self._arguments(home, name)
        yield from self._of_all(home, home.assigned.get(name, ()))

    @cached_property
    def _calls(self) -> dict[Scope, list[Part]]:
        found = defaultdict(list)
        for scope in self._source.scopes:
            for call in filter(lambda node: isinstance(node, ast.Call), scope.nodes):
                for called in self._source.mentioned(scope, call.func):
                    found[called].append((scope, call))
        return found

    def _arguments(self, function: Scope, name: str) -> Iterator[Any]:
        place = function.parameters.index(name) - (function.parameters[0] in ("self", "cls"))
        for scope, call in self._calls.get(function, ()):
            given = [*call.args[place : place + 1], *(own.value for own in call.keywords if own.arg == name)]
            yield from self._of_all(scope, given)
        if function not in self._calls:
            yield Stand.UNKNOWN

    def _returned(self, function: Any) -> list[Any] | None:
        """None unless it is the user's."""
        function = inspect.unwrap(function.__func__ if type(function) is MethodType else function)
        if type(function) is not FunctionType or not (
            scopes := self._source.of_code(function.__globals__, function.__code__)
        ):
            return None
        returns = [
            (own, node.value) for own in scopes for node in own.nodes if isinstance(node, ast.Return) and node.value
        ]
        return [value for part in returns for value in self.of(*part)]

    def is_users_function(self, value: Any) -> bool:
        return type(value) in (FunctionType, MethodType) and self._returned(value) is not None

    def _attribute(self, owner: Any, name: str) -> Iterator[Any]:
        if type(owner) is Stand:
            yield owner
            return
        holder = owner.kind if type(owner) is Unbuilt else owner
        if name == "__class__":
            yield holder if type(owner) is Unbuilt else type(owner)
            return
        found = untimed(inspect.getattr_static(holder, name, _ABSENT))
        is_computed = found is _ABSENT and hasattr(type(owner), "__getattr__") and not is_vector_env(owner)
        is_computed |= name in _PLAIN_PROPERTIES and holder is owner
        if is_computed or type(found) is MemberDescriptorType or (found is _ABSENT and type(owner) is ModuleType):
            with suppress(Exception):  # As in a Hydra config, or a module that imports its parts lazily.
                yield getattr(owner, name)
        elif type(found) is property:
            yield from self._returned(found.fget) or [Stand.UNKNOWN]
        elif type(found) in (staticmethod, classmethod):
            yield found.__func__
        elif found is not _ABSENT:
            yield Stand.UNKNOWN if hasattr(type(found), "__get__") and not callable(found) else found
        elif is_vector_env(owner):
            yield Stand.UNKNOWN

    def _result(self, scope: Scope, call: ast.Call) -> Iterator[Any]:
        match call.func, call.args:
            case ast.Attribute(attr=name), [ast.Constant(str()), *_] if name in _FETCHERS:
                yield [Stand.FETCHED]
            case ast.Attribute(base, "get" | "setdefault"), [key, *_]:
                yield from self.of(scope, ast.Subscript(base, key, ast.Load()))
            case ast.Attribute(base, "values"), []:
                yield self.of(scope, ast.Subscript(base, base, ast.Load()))
            case ast.Attribute(base, "items"), []:
                yield [self.of(scope, ast.Subscript(base, base, ast.Load()))]
            case ast.Name("enumerate" | "zip"), parts:
                yield [self._of_all(scope, [ast.Subscript(part, part, ast.Load()) for part in parts])]
            case ast.Name("getattr"), [base, ast.Constant(str() as name), *_]:
                yield from self.of(scope, ast.Attribute(base, name, ast.Load()))
            case ast.Name("vars"), [base]:
                yield from self.of(scope, base)
            case ast.Name("type"), [base]:
                yield from self.of(scope, ast.Attribute(base, "__class__", ast.Load()))
            case _:
                for function in self.of(scope, call.func) or [Stand.UNKNOWN]:
                    yield from self._result_of(scope, function, call)

    def _result_of(self, scope: Scope, function: Any, call: ast.Call) -> list[Any]:
        """A class or a library's function makes something new, which may wrap a vector env."""
        if hasattr(type(function), "cache_info"):
            return list(_cached_results(function))
        if self.is_users_function(function):
            return self._returned(function) or []
        is_method = type(function) is FunctionType and "." in function.__qualname__
        if function is Stand.UNKNOWN or is_method:
            return [Stand.UNKNOWN]
        return list(filter(is_vector_env, self._of_all(scope, call.args)))


class Unbuilt:
    """An instance that this process doesn't hold, such as an env in a worker."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
