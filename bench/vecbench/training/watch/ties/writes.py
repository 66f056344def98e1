"""The changes to objects and variables that a piece of the user's code may make."""

import ast
import random
import re
import sys
from collections.abc import Iterator
from types import BuiltinMethodType, ModuleType
from typing import Any, NamedTuple

from vecbench.training.watch.ties.reach import CONSTRUCTORS
from vecbench.training.watch.ties.source import Scope
from vecbench.training.watch.ties.values import Stand, Values

_CHANGING_METHODS = re.compile(
    r"(append|extend|insert|pop|remove|discard|clear|update|add|sort|reverse|fill|put|write|set|load|learn|reset|step)"
    r"(left|item|default|row|_\w+)?|[a-z]\w*[a-z]_"
)
"""Those of containers and of libraries' objects. torch's end in an underscore."""
_LIBRARY_DRAWS = re.compile(r".*\.rvs|(torch|th)\.(rand\w*|normal|multinomial|bernoulli)")
_GENERATORS = {"Generator", "RandomState", "Random"}


class Write(NamedTuple):
    target: Any
    """An object, a module, or the `Scope` of a variable."""
    key: object
    """The attribute, item or variable. None if it may be any."""


def _is_generator(value: object) -> bool:
    return any(base.__name__ in _GENERATORS for base in type(value).__mro__)


def draws_from_a_global_generator(values: Values, scope: Scope, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or {own.arg for own in node.keywords} & {"generator", "random_state"}:
        return False
    if _LIBRARY_DRAWS.fullmatch(name := ast.unparse(node.func)):
        return True
    numpys = getattr(sys.modules.get("numpy.random"), "uniform", random.random)
    ours = {id(getattr(function, "__self__", None)) for function in (random.random, numpys)}
    called = [] if name.endswith("seed") else values.of(scope, node.func)
    return any(callable(own) and id(getattr(own, "__self__", own)) in ours for own in called)


def fills_a_cache(scope: Scope, node: ast.AST) -> bool:
    """As in `if key not in CACHE: CACHE[key] = ...`, which gives every process the same."""
    changed = ast.unparse(node.value if isinstance(node, ast.Subscript) else node)
    for outer in scope.ancestors(node):
        match outer:
            case ast.If(
                ast.Compare(tested, [ast.Is()], [ast.Constant(None)]) | ast.Compare(_, [ast.NotIn()], [tested])
            ):
                if ast.unparse(tested) == changed and not isinstance(scope.parents[node], ast.AugAssign):
                    return True
            case ast.ExceptHandler(ast.Name("KeyError")) if isinstance(scope.parents[node], ast.Assign):
                return True
    return False


def _keys(call: ast.Call, method: str) -> list[object]:
    """Those of a dict that a call changes."""
    match method, call.args:
        case "update", [] if all(own.arg for own in call.keywords):
            return [own.arg for own in call.keywords]
        case "update", [ast.Dict(keys)] if not call.keywords:
            return [key.value if isinstance(key, ast.Constant) else None for key in keys]
        case "pop" | "setdefault", [ast.Constant(str() as key), *_]:
            return [key]
    return [None]


def changed_expression(node: ast.AST) -> str | None:
    """The object that it changes, going by its text alone."""
    match node:
        case ast.Attribute(base, _, ast.Store()) | ast.Subscript(base, _, ast.Store()):
            return ast.unparse(base)
        case ast.Call(ast.Attribute(base, name)) if _CHANGING_METHODS.fullmatch(name):
            return ast.unparse(base)
    return None


def writes(values: Values, scope: Scope, node: ast.AST) -> Iterator[Write]:
    def to(base: ast.expr, key: object = None) -> Iterator[Write]:
        for target in values.of(scope, base):
            yield Write(target, key)
            if target is Stand.UNKNOWN and isinstance(base, ast.Attribute):  # It may be a view, as `frame.loc` is.
                yield from (Write(owner, None) for owner in values.of(scope, base.value))

    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            statement = next(own for own in scope.ancestors(node) if not isinstance(own, ast.Tuple))
            if not isinstance(statement, ast.comprehension):
                yield Write(scope.home(name), name)
            if isinstance(scope.parents[node], ast.AugAssign):  # A list or an array changes in place.
                yield from (write for write in to(node) if hasattr(type(write.target), "__iadd__"))
        case ast.Attribute(base, key, ast.Store() | ast.Del()):
            if not (scope.name in CONSTRUCTORS and ast.unparse(base) == "self"):  # That is a new object.
                yield from to(base, key)
        case ast.Subscript(base, key, ast.Store() | ast.Del()):
            yield from to(base, key.value if isinstance(key, ast.Constant) else None)
        case ast.Call(ast.Name("setattr"), [base, key, _]):
            yield from to(base, key.value if isinstance(key, ast.Constant) else None)
        case ast.Call(ast.Name("next") | ast.Attribute(attr="shuffle" | "copyto" | "heappush" | "heappop"), [base, *_]):
            yield from to(base)
        case ast.Call(ast.Attribute(base, name) as method):
            if not any(map(values.is_users_function, values.of(scope, method))):  # That has its own writes.
                for write in (own for key in _keys(node, name) for own in to(base, key)):
                    is_object = not issubclass(type(write.target), ModuleType | type)
                    if is_object and (_CHANGING_METHODS.fullmatch(name) or _is_generator(write.target)):
                        yield write
    if isinstance(node, ast.Call):
        yield from (write for own in node.keywords if own.arg == "out" for write in to(own.value))
        for called in values.of(scope, node.func):
            if type(called) is BuiltinMethodType and _CHANGING_METHODS.fullmatch(called.__name__):
                # It was passed on, as `results.append` may be.
                yield from [] if type(called.__self__) is ModuleType else [Write(called.__self__, None)]
