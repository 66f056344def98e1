"""Finds the lines of a script that would do something else if its envs lived in other processes."""

import ast
import inspect
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType, ModuleType
from typing import Any

from vecbench.watch.messages import Tie, TieKind
from vecbench.watch.ties import writes
from vecbench.watch.ties.reach import CONSTRUCTORS, Namespace, Reach, Variable, is_framework
from vecbench.watch.ties.source import Part, Scope, Source
from vecbench.watch.ties.values import Stand, Values, is_vector_env
from vecbench.watch.ties.writes import Write

_TELLING_ATTRIBUTES = {
    "envs",
    "buf_obs",
    "buf_rews",
    "buf_dones",
    "buf_infos",
    "remotes",
    "work_remotes",
    "parent_pipes",
}
"""On an object that is not at hand, only these show that it is a vector env."""
_IN_EVERY_CLASS = {"env_fns", "copy", "observation_mode", "autoreset_mode", "waiting", "closed"}
_COPIERS = ("deepcopy", "dump", "dumps")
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
            yield Call(
                frame.f_globals, frame.f_code, line, {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
            )
        frame = frame.f_back


@dataclass(frozen=True)
class Subject:
    """A vector env, as its constructor met it."""

    vector: Any
    env_fns: Sequence[Any]
    stack: list[Call]
    helper: str | None


def _outside_frameworks(module: object) -> bool:
    return not is_framework(module)


def _variable(write: Write) -> Variable | None:
    if type(write.target) is ModuleType:
        return id(vars(write.target)), str(write.key)
    is_global = type(write.target) is Scope and write.target.parent is None
    return (id(write.target.namespace), str(write.key)) if is_global else None


def _tie(kind: TieKind, part: Part, reason: str) -> Tie:
    """`{}` in `reason` stands for the code."""
    scope, node = part
    code = ast.unparse(node)
    code = code if len(code) <= _LONGEST_CODE else f"{code[: _LONGEST_CODE - 3]}..."
    return Tie(kind, scope.file, node.lineno, reason.replace("{}", f"`{code}`"))


def _is_in_a_main_guard(scope: Scope, node: ast.AST) -> bool:
    return any(isinstance(own, ast.If) and "__name__" in ast.unparse(own.test) for own in scope.ancestors(node))


def _is_passed_on(scope: Scope, node: ast.AST) -> bool:
    """As a function is, when it is to be called later."""
    is_own = isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self")
    parent = scope.parents[node]
    return is_own and node is not getattr(parent, "func", None) and not isinstance(parent, ast.Attribute)


class Search:
    """`classes` are those of an env and its wrappers, and `now` is the script's stack during a step."""

    def __init__(self, subject: Subject, classes: list[type], now: list[Call]) -> None:
        self._subject, self._envs = subject, list(vars(subject.vector).get("envs", ()))
        self._source = Source(call.namespace for call in subject.stack)
        self._values = Values(self._source)
        # What the envs can get at while they run, and that with what their factories and constructors can.
        self._running = Reach([*self._envs, *classes], _outside_frameworks, CONSTRUCTORS)
        self._ever = Reach([*subject.env_fns, *self._envs, *classes], _outside_frameworks)
        self._in_modules = Reach(
            [*self._ever.variables.values(), *(own for pair in self._ever.class_attributes for own in pair)]
        )
        self._bind([*subject.stack, *now])
        self._at_build = {
            scope: call.line for call in subject.stack for scope in self._source.of_code(call.namespace, call.code)
        }
        self._env_code, self._script_code = self._divide_code()

    def _scopes(self, reach: Reach) -> set[Scope]:
        tops = (scope for own in reach.functions for scope in self._source.of_code(own.__globals__, own.__code__))
        return {scope for top in tops for scope in top.with_inner()}

    def _bind(self, calls: list[Call]) -> None:
        for call in calls:
            for scope in self._source.of_code(call.namespace, call.code):
                self._values.bind(scope, call.variables)
        for function in self._ever.functions:
            code = function.__code__
            defaults = zip(
                reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
            )
            held = dict(defaults)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):
                    held[name] = cell.cell_contents
            for scope in self._source.of_code(function.__globals__, code):
                self._values.bind(scope, held)

    def _divide_code(self) -> tuple[list[Part], list[Part]]:
        """What the envs may run, and what the script may run once they are built."""
        source, of_envs = self._source, self._scopes(self._ever) - set(self._at_build)
        functions = {scope for scope in source.scopes if scope.parent and scope not in self._at_build}
        called_back = {scope for scope in functions if source.is_called_by_a_library(scope)}
        env_roots = [own for own in of_envs if own.owner is None or own.name in CONSTRUCTORS or own in called_back]
        env_code = source.run_from([], (own for own in env_roots if own.name != "render"), of_envs)
        later = [
            (own, node)
            for own, line in self._at_build.items()
            for node in own.nodes
            if getattr(node, "lineno", 0) > line
        ]
        passed = [
            own
            for scope in source.scopes
            for node in scope.nodes
            if _is_passed_on(scope, node)
            for own in source.mentioned(scope, node)
        ]
        lambdas = [scope for scope in functions if scope.name == "<lambda>"]
        return env_code, source.run_from(later, {*called_back, *passed, *lambdas} - of_envs, functions)

    def _writes(self, parts: list[Part]) -> Iterator[tuple[Part, Write]]:
        for scope, node in parts:
            is_on_a_new_object = (
                scope.name in CONSTRUCTORS and isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
            )
            if not is_on_a_new_object:
                yield from (((scope, node), write) for write in writes.writes(self._values, scope, node))

    def _is_read(self, write: Write, reach: Reach) -> bool:
        """A dict none of whose keys is mentioned may be read whole."""
        if variable := _variable(write):
            return variable in reach.variables
        if type(write.target) is Scope:
            return write.target in self._at_build and any(
                write.key in own.__code__.co_freevars and scope.home(str(write.key)) is write.target
                for own in reach.functions
                for scope in self._source.of_code(own.__globals__, own.__code__)
            )
        if write.target not in reach:
            return False
        is_read_whole = issubclass(type(write.target), dict) and reach.names.isdisjoint(write.target)
        return not isinstance(write.key, str) or write.key in reach.names or is_read_whole

    def _held_by_the_script(self) -> dict[int, Part]:
        """By an object's `id`, the first expression that leads to it."""
        reach, found = Reach(), dict[int, Part]()
        for scope, node in self._script_code:
            is_path = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
            parent = scope.parents[node]
            is_whole = not isinstance(parent, ast.Attribute | ast.Subscript) or parent.value is not node
            if is_path and (
                is_whole or parent is getattr(scope.parents.get(parent), "func", None) or self._is_env(scope, node)
            ):
                found |= dict.fromkeys(map(id, reach.add(self._values.of(scope, node))), (scope, node))
        return found

    def _is_env(self, scope: Scope, node: ast.AST) -> bool:
        return any(own in self._running for own in self._values.of(scope, node))

    def _changes_by_envs(self, held: dict[int, Part]) -> Iterator[Tie]:
        holders = Counter(key for env in self._envs for key in Reach([env]).objects)
        given = Reach(self._subject.env_fns)
        for scope, node in self._env_code:
            if writes.draws_from_a_global_generator(self._values, scope, node):
                yield _tie(
                    TieKind.AMONG_ENVS, (scope, node), "the env calls {}, whose generator is the whole process's"
                )
        for part, write in self._writes(self._env_code):
            key = id(write.target)
            if writes.fills_a_cache(*part):
                continue
            if _variable(write) or write.target in self._in_modules:
                yield _tie(TieKind.AMONG_ENVS, part, "the env changes {}, which all the envs of one process share")
            elif (
                holders[key] > 1
                or (write.target in given and (key in held or not self._envs))
                or (type(write.target) is Scope and write.target in self._at_build)
            ):
                yield _tie(TieKind.WITH_SCRIPT, part, "the env changes {}, which other envs or the script hold too")

    def _changes_by_the_script(self) -> Iterator[Tie]:
        of_envs = self._scopes(self._running)
        given = Reach(self._subject.env_fns)
        for (scope, node), write in self._writes(self._script_code):
            is_its_own = (
                scope in of_envs
                and write.target not in given
                and write.target not in self._in_modules
                and not _variable(write)
            )
            is_read = self._is_read(write, self._running if self._envs else self._ever)
            if write.target is Stand.FETCHED or (is_read and not is_its_own):
                yield _tie(
                    TieKind.WITH_SCRIPT, (scope, node), "the script changes {}, which only envs in its own process see"
                )

    def _settings_before_the_build(self) -> Iterator[Tie]:
        """A worker that starts afresh imports every module again. It is sent only what the factories hold by value."""
        sent = Reach(self._subject.env_fns, "__main__".__eq__)
        variables = self._ever.variables.keys() - sent.variables.keys()
        classes = [
            own
            for pair in self._ever.class_attributes
            if pair[0].__module__ != "__main__" or pair[0] not in sent
            for own in pair
        ]
        lost = Reach([*(self._ever.variables[own] for own in variables), *classes])
        earlier = [
            (scope, node)
            for scope, line in self._at_build.items()
            for node in scope.nodes
            if getattr(node, "lineno", line) < line and (scope.parent or _is_in_a_main_guard(scope, node))
        ]
        functions = {scope for scope in self._source.scopes if scope.parent and scope not in self._at_build}
        for part, write in self._writes(self._source.run_from(earlier, [], functions)):
            is_lost = _variable(write) in variables or (write.target in lost and write.target is not os.environ)
            if is_lost and self._is_read(write, self._ever) and not writes.fills_a_cache(*part):
                yield _tie(
                    TieKind.BEFORE_BUILD,
                    part,
                    "the script sets {} for the envs, which only its own process and its forks have",
                )

    def _is_ours(self, scope: Scope, node: ast.AST) -> bool:
        """The vector env, or a wrapper around it."""

        def innermost(vector: Any) -> Any:
            inner = vars(vector).get("venv", vars(vector).get("env"))
            return innermost(inner) if is_vector_env(inner) else vector

        return any(
            is_vector_env(own) and innermost(own) is self._subject.vector for own in self._values.of(scope, node)
        )

    def _uses_of_the_class(self) -> Iterator[Tie]:
        vector = self._subject.vector
        base = next(own for own in type(vector).__mro__ if own.__name__ in ("VecEnv", "VectorEnv"))
        common = {*dir(base), *base.__annotations__, *base.__init__.__code__.co_names, *_IN_EVERY_CLASS}  # type: ignore[misc]
        special = vars(vector).keys() - common | ({"spec"} if self._subject.helper == "make_vec" else set())
        reason = f"the script uses {{}}, which needs a {type(vector).__name__}"
        for scope, node in self._script_code:
            match node:
                case ast.Attribute(owner, name, ast.Load()) | ast.Call(
                    ast.Name("getattr" | "hasattr"), [owner, ast.Constant(str() as name), *_]
                ) if name in special:
                    is_likely = name in _TELLING_ATTRIBUTES and not isinstance(scope.parents[node], ast.Attribute)
                    is_unknown = any(own is Stand.UNKNOWN for own in self._values.of(scope, owner))
                    if self._is_ours(scope, owner) or (is_likely and is_unknown):
                        yield _tie(TieKind.OLD_CLASS, (scope, node), reason)
                case ast.Call(ast.Name("isinstance"), [tested, kinds]):
                    named = self._values.of(scope, kinds if isinstance(kinds, ast.Tuple) else ast.Tuple([kinds]))
                    may_be_ours = self._is_ours(scope, tested) or any(
                        own is Stand.UNKNOWN for own in self._values.of(scope, tested)
                    )
                    if may_be_ours and any(own is type(vector) for own in named[0]):
                        yield _tie(TieKind.OLD_CLASS, (scope, node), reason)
                case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [copied, *_]) if name in _COPIERS:
                    if self._envs and self._is_ours(scope, copied):
                        yield _tie(TieKind.OLD_CLASS, (scope, node), reason)

    def _uses_of_envs(self, held: dict[int, Part]) -> Iterator[Tie]:
        for layer in self._envs:
            while layer is not None:
                if id(layer) in held:
                    yield _tie(TieKind.WITH_SCRIPT, held[id(layer)], "the script uses {}, which holds an env itself")
                layer = vars(layer).get("env")

    def ties(self) -> Iterator[Tie]:
        held = self._held_by_the_script()
        yield from self._uses_of_the_class()
        yield from self._changes_by_the_script()
        yield from self._changes_by_envs(held)
        yield from self._uses_of_envs(held)
        yield from self._settings_before_the_build()
