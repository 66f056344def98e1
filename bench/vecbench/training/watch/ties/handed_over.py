"""What the script passes to its envs, or fetches from them, in calls that it may not have made yet.

In its own process that is the object itself. A worker gets a copy, if one can be made.
"""

import ast
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from vecbench.training.watch.messages import Tie, TieKind
from vecbench.training.watch.ties.reach import Reach, module_of
from vecbench.training.watch.ties.source import Part
from vecbench.training.watch.ties.survey import Survey, tie
from vecbench.training.watch.ties.values import Stand
from vecbench.training.watch.ties.writes import changed_expression

_DATA_PACKAGES = {"builtins", "collections", "numpy", "argparse", "types", "omegaconf"}


def _calls(survey: Survey, *methods: str) -> Iterator[tuple[Part, str, list[ast.expr]]]:
    """With the name that each is given, and its other arguments."""
    for part in survey.script_code:
        match part[1]:
            case ast.Call(ast.Attribute(attr=method), [ast.Constant(str() as name), *more], keywords) if (
                method in methods
            ):
                yield part, name, [*more, *(own.value for own in keywords)]


def _arguments(survey: Survey) -> Iterator[Part]:
    for (scope, _), _, arguments in _calls(survey, "set_attr", "env_method", "call"):
        yield from ((scope, argument) for argument in arguments)


def objects(survey: Survey) -> list[Any]:
    return [own for part in _arguments(survey) for own in survey.values.of(*part) if type(own) is not Stand]


def _is_data(survey: Survey, value: Any) -> bool:
    kind = type(value)
    is_users = any(scope.namespace["__name__"] == module_of(kind) for scope in survey.source.scopes)
    is_plain = module_of(kind).partition(".")[0] in _DATA_PACKAGES or kind.__name__ == "Tensor"
    return kind is not FunctionType and (is_users or is_plain or kind is Stand or issubclass(kind, type))


def _where_envs_keep_it(survey: Survey, name: str) -> set[str]:
    """The argument for an attribute or a method of that name."""
    found = {f"self.{name}"}
    for method in survey.source.named(name):
        for target, values in method.assigned.items():
            if any(ast.unparse(value) in method.parameters for value in values):
                found.add(target)
    return found


def ties(survey: Survey) -> Iterator[Tie]:
    for scope, node in _arguments(survey):
        is_made_here = isinstance(node, ast.Lambda) or ast.unparse(node).startswith("open(")
        reached = Reach(survey.values.of(scope, node)).objects.values()
        if is_made_here or not all(_is_data(survey, own) for own in reached):
            yield tie(
                TieKind.WITH_SCRIPT,
                (scope, node),
                "the script hands {} to the envs, and a worker would get only a copy",
            )
    changed = {changed_expression(node) for _, node in survey.env_code}
    for (scope, call), name, arguments in _calls(survey, "set_attr", "env_method", "call"):
        is_mutable = any(Reach(survey.values.of(scope, own)).objects for own in arguments)
        if is_mutable and changed & _where_envs_keep_it(survey, name):
            yield tie(TieKind.WITH_SCRIPT, (scope, call), "{} gives the envs one object, which they then change")
    for part, name, _ in _calls(survey, "get_attr", "call"):
        if name in ("env", "unwrapped"):
            yield tie(TieKind.WITH_SCRIPT, part, "{} fetches the envs themselves, and a worker would send only copies")
