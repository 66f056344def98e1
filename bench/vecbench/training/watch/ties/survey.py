"""A running script, divided into what its envs can get at and what it may still do itself."""

import ast
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from vecbench.training.watch import anatomy
from vecbench.training.watch.messages import Site, Tie, TieKind
from vecbench.training.watch.ties.reach import CONSTRUCTORS, Namespace, Reach, is_framework
from vecbench.training.watch.ties.source import Part, Scope, Source
from vecbench.training.watch.ties.values import Values

_LONGEST_CODE = 60


@dataclass(frozen=True)
class Call:
    """A function that was running at some moment."""

    namespace: Namespace
    code: CodeType
    line: int
    """The last of the expression that it was at."""
    variables: Mapping[str, Any]


def stack(frame: FrameType | None) -> Iterator[Call]:
    while frame:
        if not is_framework(frame.f_globals.get("__name__")):
            line = getattr(inspect.getframeinfo(frame, 0).positions, "end_lineno", None) or frame.f_lineno
            variables = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
            yield Call(frame.f_globals, frame.f_code, line, variables)
        frame = frame.f_back


@dataclass(frozen=True)
class Subject:
    """A vector env, as its constructor met it."""

    vector: Any
    env_fns: Sequence[Any]
    stack: list[Call]
    site: Site


def tie(kind: TieKind, part: Part, reason: str) -> Tie:
    """`{}` in `reason` stands for the code."""
    scope, node = part
    code = ast.unparse(node)
    code = code if len(code) <= _LONGEST_CODE else f"{code[: _LONGEST_CODE - 3]}..."
    return Tie(kind, scope.file, node.lineno, reason.replace("{}", f"`{code}`"))


def _outside_frameworks(module: object) -> bool:
    return not is_framework(module)


def _held_variables(function: FunctionType) -> dict[str, Any]:
    """Its defaults and its closure."""
    code = function.__code__
    last_parameters = reversed(code.co_varnames[: code.co_argcount])
    held = dict(zip(last_parameters, reversed(function.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            held[name] = cell.cell_contents
    return held


def _is_passed_on(scope: Scope, node: ast.AST) -> bool:
    """As a function is, when it is to be called later."""
    is_own = isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self")
    parent = scope.parents[node]
    return is_own and node is not getattr(parent, "func", None) and not isinstance(parent, ast.Attribute)


def _is_in_a_main_guard(scope: Scope, node: ast.AST) -> bool:
    return any(isinstance(own, ast.If) and "__name__" in ast.unparse(own.test) for own in scope.ancestors(node))


class Survey:
    """`classes` are those of an env and its wrappers, and `now` is the script's stack during a step."""

    def __init__(self, subject: Subject, classes: list[type], now: list[Call]) -> None:
        self.subject = subject
        self.envs = anatomy.envs_in_caller(subject.vector)
        """Empty if they are in workers."""
        self.source = Source(call.namespace for call in subject.stack)
        self.running = Reach([*self.envs, *classes], _outside_frameworks, CONSTRUCTORS)
        """What the envs can get at once they are built."""
        self.ever = Reach([*subject.env_fns, *self.envs, *classes], _outside_frameworks)
        self.at_build = {
            own: call.line for call in subject.stack for own in self.source.of_code(call.namespace, call.code)
        }
        """The scopes that were running then, and their lines."""
        self.values = Values(self.source, self._built_by)
        self._bind([*subject.stack, *now])
        self._functions = {scope for scope in self.source.scopes if scope.parent and scope not in self.at_build}
        self.env_code = self._env_code()
        self.script_code = self._script_code()

    def _built_by(self, scope: Scope, call: ast.Call) -> list[Any]:
        """The change reaches whatever that call builds later too, such as envs for a last evaluation."""
        is_there = scope in self.at_build and (call.end_lineno, call.end_col_offset) == self.subject.site.span[2:]
        return [self.subject.vector] if is_there else []

    def _bind(self, calls: list[Call]) -> None:
        for call in calls:
            for scope in self.source.of_code(call.namespace, call.code):
                self.values.bind(scope, call.variables)
        for function in self.ever.functions:
            for scope in self.source.of_code(function.__globals__, function.__code__):
                self.values.bind(scope, _held_variables(function))

    def scopes(self, reach: Reach) -> set[Scope]:
        tops = (scope for own in reach.functions for scope in self.source.of_code(own.__globals__, own.__code__))
        return {scope for top in tops for scope in top.with_inner()} & self._functions

    def _env_code(self) -> list[Part]:
        """What the factories and the envs may run in training."""

        def is_entered(scope: Scope) -> bool:
            return scope.owner is None or scope.name in CONSTRUCTORS or self.source.is_called_by_a_library(scope)

        of_envs = self.scopes(self.ever)
        return self.source.run_from([], (own for own in of_envs if is_entered(own) and own.name != "render"), of_envs)

    def _script_code(self) -> list[Part]:
        """What the script may run once the envs are built."""
        source = self.source
        later = [
            (own, node)
            for own, line in self.at_build.items()
            for node in own.nodes
            if getattr(node, "lineno", 0) > line
        ]
        called_back = {own for own in self._functions if own.name == "<lambda>" or source.is_called_by_a_library(own)}
        for scope in source.scopes:
            for node in scope.nodes:
                if _is_passed_on(scope, node):
                    called_back.update(source.mentioned(scope, node))
        others = self._functions - {scope for scope, _ in self.env_code}
        return source.run_from(later, called_back - self.scopes(self.ever), others)

    def code_before_the_build(self) -> list[Part]:
        """Without what runs on import, and so in a new worker too."""
        earlier = [
            (scope, node)
            for scope, line in self.at_build.items()
            for node in scope.nodes
            if getattr(node, "lineno", line) < line and (scope.parent or _is_in_a_main_guard(scope, node))
        ]
        return self.source.run_from(earlier, [], self._functions)
