"""The user's own modules as syntax trees, divided into scopes."""

import ast
import gc
import sys
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from vecbench.envs.redirect import is_installed
from vecbench.training.watch.ties.reach import CONSTRUCTORS, FRAMEWORKS, Namespace, module_of

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def _any_item(container: ast.expr) -> ast.expr:
    return ast.Subscript(container, ast.Name("?", ast.Load()), ast.Load())


class Scope:
    """A module or a function, without the functions inside it."""

    def __init__(
        self, file: str, namespace: Namespace, node: ast.Module | Function, parent: "Scope | None", owner: str | None
    ) -> None:
        self.file, self.namespace, self.node, self.parent = file, namespace, node, parent
        self.owner = owner
        """The name of its class, if it is a method."""
        self.name = getattr(node, "name", "<lambda>" if parent else "<module>")
        self.children: list[Scope] = []
        self.nodes: list[Any] = []
        self.parents: dict[ast.AST, Any] = {}
        self.assigned: dict[str, list[ast.expr]] = defaultdict(list)
        """What may be assigned to each name, or to each `self.name`."""
        self.parameters: list[str] = []
        if not isinstance(node, ast.Module):
            self.parameters = [own.arg for own in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)]
        for statement in node.body if isinstance(node.body, list) else [node.body]:
            self._visit(statement, node, None)
        self._globals = {name for own in self.nodes if isinstance(own, ast.Global) for name in own.names}
        outer = {name for own in self.nodes if isinstance(own, ast.Nonlocal) for name in own.names}
        stored = {own.id for own in self.nodes if isinstance(own, ast.Name) and not isinstance(own.ctx, ast.Load)}
        self._locals = {*stored, *self.parameters} - outer - self._globals

    def _visit(self, node: ast.AST, parent: ast.AST, owner: str | None) -> None:
        if isinstance(node, Function):
            self.children.append(Scope(self.file, self.namespace, node, self, owner))
            return
        if isinstance(node, ast.ClassDef):
            for member in filter(lambda own: isinstance(own, Function | ast.ClassDef), node.body):
                self._visit(member, node, node.name)
            return
        self.nodes.append(node)
        self.parents[node] = parent
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.NamedExpr(target, value):
                self._assign(target, value)
            case ast.For(target, items) | ast.comprehension(target, items):
                self._assign(target, _any_item(items))
        for child in ast.iter_child_nodes(node):
            self._visit(child, node, None)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self.assigned[ast.unparse(target)].append(value)
        elif isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            for own, given in zip(target.elts, value.elts, strict=True):
                self._assign(own, given)
        else:
            for own in target.elts:
                self._assign(own, _any_item(value))

    def home(self, name: str) -> "Scope":
        """The scope whose variable that name is."""
        if self.parent is None or name in self._locals:
            return self
        return self.module if name in self._globals else self.parent.home(name)

    @property
    def module(self) -> "Scope":
        return self.parent.module if self.parent else self

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while node in self.parents:
            yield (node := self.parents[node])

    def with_inner(self) -> Iterator["Scope"]:
        yield self
        for child in self.children:
            yield from child.with_inner()


Part = tuple[Scope, Any]
"""A node, and the scope that it is in."""


def _is_users(module: object, file: object) -> bool:
    is_source = isinstance(file, str) and file.endswith(".py") and not is_installed(Path(file))
    return is_source and str(module).partition(".")[0] not in {*FRAMEWORKS, "sitecustomize"}


class Source:
    """The modules that are imported, and those beside them that they import later."""

    def __init__(self, more_namespaces: Iterable[Namespace]) -> None:
        modules = [vars(own) for own in list(sys.modules.values()) if type(own) is ModuleType]
        namespaces = list({id(own): own for own in (*modules, *more_namespaces)}.values())
        self.scopes: list[Scope] = []
        for namespace in namespaces:
            if _is_users(namespace.get("__name__"), file := namespace.get("__file__")):
                with suppress(OSError, SyntaxError), tokenize.open(str(file)) as text:
                    scopes = list(Scope(str(file), namespace, ast.parse(text.read()), None, None).with_inner())
                    self.scopes += scopes
                    namespaces += self._not_yet_imported(scopes, {own.get("__name__") for own in namespaces})
        self._by_name: dict[str, list[Scope]] = defaultdict(list)
        for scope in self.scopes:
            self._by_name[scope.owner if scope.owner and scope.name in CONSTRUCTORS else scope.name].append(scope)
        self._note_classes({scope.namespace["__name__"] for scope in self.scopes})

    @staticmethod
    def _not_yet_imported(scopes: list[Scope], known: set[Any]) -> list[Namespace]:
        nodes = [node for scope in scopes for node in scope.nodes]
        names = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
        names |= {own.name for node in nodes if isinstance(node, ast.Import) for own in node.names}
        specs = (PathFinder.find_spec(name) for name in names - known if name and "." not in name)
        return [{"__name__": spec.name, "__file__": spec.origin} for spec in specs if spec]

    def _note_classes(self, modules: set[str]) -> None:
        everything = gc.get_objects()
        classes = [own for own in everything if issubclass(type(own), type) and vars(own).get("__module__") in modules]
        instances: dict[int, list[Any]] = {id(kind): [] for kind in classes}
        for own in everything:
            if id(type(own)) in instances:
                instances[id(type(own))].append(own)
        self._classes = [(kind, instances[id(kind)]) for kind in classes]

    def classes(self, method: Scope) -> list[tuple[type, list[Any]]]:
        """Those that have that method, with their instances."""
        wanted = (method.namespace["__name__"], method.owner)
        return [
            own for own in self._classes if any((module_of(base), base.__name__) == wanted for base in own[0].__mro__)
        ]

    def is_called_by_a_library(self, method: Scope) -> bool:
        """As a callback's `_on_step` and an env's `step` are."""
        if method.owner is None or method.name in CONSTRUCTORS:
            return False
        own = {id(kind) for kind, _ in self._classes}
        bases = (base for kind, _ in self.classes(method) for base in kind.__mro__ if id(base) not in own)
        return method.name.endswith("__") or any(method.name in vars(base) for base in bases)

    def named(self, name: str) -> list[Scope]:
        """A constructor goes by the name of its class."""
        return self._by_name.get(name, [])

    def of_code(self, namespace: Namespace, code: CodeType) -> list[Scope]:
        """There are several if one line has several lambdas."""

        def first_line(node: Any) -> int:
            return int(min(own.lineno for own in (node, *getattr(node, "decorator_list", ()))))

        name = (
            code.co_qualname.split(".")[-2]
            if code.co_name in CONSTRUCTORS and "." in code.co_qualname
            else code.co_name
        )
        alike = (scope for scope in self.named(name) if scope.namespace is namespace)
        return [scope for scope in alike if scope.parent is None or first_line(scope.node) == code.co_firstlineno]

    def mentioned(self, scope: Scope, node: Any) -> list[Scope]:
        """The functions that it may stand for, going by names. A string may name one for `env_method`."""
        match node:
            case ast.Name(name, ast.Load()):
                return [own for own in self.named(name) if own.owner in (None, name)]
            case ast.Attribute(ast.Name(base), name) if type(scope.namespace.get(base)) is ModuleType:
                return [own for own in self.named(name) if own.namespace is vars(scope.namespace[base])]
            case ast.Attribute(attr=name) | ast.Constant(str() as name):
                return [own for own in self.named(name) if own.owner or own.namespace is not scope.namespace]
        return []

    def run_from(self, parts: list[Part], roots: Iterable[Scope], allowed: set[Scope]) -> list[Part]:
        """Those parts, and all of each allowed function that they or `roots` lead to."""
        found, seen = list(parts), set[Scope]()

        def add(scopes: Iterable[Scope]) -> None:
            for scope in scopes:
                if scope in allowed and scope not in seen:
                    seen.add(scope)
                    found.extend((scope, node) for node in scope.nodes)
                    add(child for child in scope.children if child.name == "<lambda>")

        add(roots)
        for part in found:
            add(self.mentioned(*part))
        return found
