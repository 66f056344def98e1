"""Edits to a script's files, and their diff. The files themselves are only read."""

import ast
import difflib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from vecbench import privacy
from vecbench.envs.redirect import is_installed
from vecbench.training.watch.messages import Site

_BOM = b"\xef\xbb\xbf"
_LINE_LENGTH = 100
Node = ast.expr | ast.keyword


class NoEditError(Exception):
    """The script is not written in a way that can be edited safely. The message says why, in a clause."""


class Source:
    """One file with its edits so far. It is UTF-8, in which `ast` counts its columns."""

    def __init__(self, original: bytes) -> None:
        self.original, self._content = original, original.removeprefix(_BOM)
        self.tree = ast.parse(self._content.decode())
        self._lines = self._content.splitlines(keepends=True)
        self._newline = "\r\n" if b"\r\n" in original else "\n"
        self._edits: dict[tuple[int, int], str] = {}
        self._modules: set[str] = set()
        self._imports: dict[str, list[str]] = {}
        self._first_calls: list[str] = []
        self._first_use = len(self._lines)

    def _offset(self, line: int | None, column: int | None = 0) -> int:
        return sum(map(len, self._lines[: (line or 1) - 1])) + (column or 0)

    def _span(self, node: Node) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def _between(self, start: int, end: int, *, with_insertions: bool = False) -> str:
        parts = []
        for (first, last), text in sorted(self._edits.items()):
            if start <= first and last <= end and (first < last or with_insertions):
                parts += [self._content[start:first].decode(), text]
                start = last
        return "".join(parts) + self._content[start:end].decode()

    def _indent(self, line: int) -> str:
        return self._lines[line - 1].removesuffix(self._lines[line - 1].lstrip()).decode()

    def text(self, node: Node) -> str:
        return self._between(*self._span(node))

    def operand(self, node: ast.expr) -> str:
        is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Constant | ast.Call | ast.Subscript)
        return self.text(node) if is_atom else f"({self.text(node)})"

    def call_at(self, site: Site) -> ast.Call:
        """Python 3.11 starts the span of a method's call at its name, so only the end is compared."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == site.span[2:]:
                return node
        raise NoEditError("the line that does it is no plain call")

    @staticmethod
    def argument(call: ast.Call, name: str, place: int) -> ast.expr | None:
        named = next((own.value for own in call.keywords if own.arg == name), None)
        is_unpacked = place >= len(call.args) and not all(own.arg for own in call.keywords)
        if named is None and (is_unpacked or any(isinstance(own, ast.Starred) for own in call.args[: place + 1])):
            raise NoEditError("the arguments of the call are not all written out")
        return call.args[place] if place < len(call.args) else named

    def replace(self, node: Node, text: str) -> None:
        """`text` takes the place of earlier edits within the node too."""
        start, end = self._span(node)
        if any(first <= start and end <= last and (first, last) != (start, end) for first, last in self._edits):
            raise NoEditError("another change rewrites the same call")
        self._edits = {(a, b): own for (a, b), own in self._edits.items() if a == b or b <= start or end <= a}
        self._edits[start, end] = text

    def _laid_out(self, old: ast.Call, function: str, arguments: list[str]) -> str:
        """As the old call was, unless that makes a line too long."""
        given = list[Node]([*old.args, *old.keywords])
        outer, in_one = self._indent(old.lineno), f"{function}({', '.join(arguments)})"
        if given and given[0].lineno > old.lineno:
            inner = self._indent(given[0].lineno)
        elif "\n" in in_one or old.col_offset + len(in_one) <= _LINE_LENGTH:
            return in_one
        else:
            inner = outer + ("\t" if "\t" in outer else "    ")
        return self._newline.join([f"{function}(", *(f"{inner}{argument}," for argument in arguments), f"{outer})"])

    def _rewritten(self, old: ast.Call, function: str, dropped: Sequence[Node], added: list[str]) -> str:
        given: list[Node] = sorted([*old.args, *old.keywords], key=self._span)
        last_end, end = self._span(given[-1] if given else old)[1], self._span(old)[1]
        tail = self._between(last_end, end)
        if dropped or old.lineno == old.end_lineno or tail.count(")") != 1:
            return self._laid_out(old, function, [*(self.text(own) for own in given if own not in dropped), *added])
        head = function + self._between(self._span(old.func)[1], last_end)
        if not added or "\n" not in tail:
            return f"{head}, {', '.join(added)})" if added else head + tail
        before, _, closing = tail.rpartition(self._newline)
        inner, comma = self._indent(given[0].lineno), "" if before.lstrip().startswith(",") else ","
        return self._newline.join([head + comma + before, *(f"{inner}{argument}," for argument in added), closing])

    def rewrite(self, old: ast.Call, function: str, dropped: Sequence[Node], added: list[str]) -> None:
        """The old call with another function and other arguments. Comments among those stay, if none is dropped."""
        if self._span(old) in self._edits:
            raise NoEditError("another change rewrites the same call")
        self.replace(old, self._rewritten(old, function, dropped, added))

    def set_keywords(self, call: ast.Call, **values: str) -> None:
        for own in call.keywords:
            if own.arg in values:
                self.replace(own.value, values.pop(own.arg))
        if values:
            self.rewrite(call, self.text(call.func), [], [f"{name}={value}" for name, value in values.items()])

    def statement_of(self, node: ast.expr) -> ast.stmt:
        *_, statement = (own for own in ast.walk(self.tree) if isinstance(own, ast.stmt) and node in ast.walk(own))
        return statement

    def insert(self, lines: Iterable[str], beside: ast.stmt, *, after: bool = False) -> None:
        if len(indent := self._indent(beside.lineno)) != beside.col_offset:
            raise NoEditError("its statement shares a line with another")
        start = self._offset((beside.end_lineno or 0) + 1 if after else beside.lineno)
        self._first_use = min(self._first_use, beside.lineno)
        text = "".join(f"{indent}{line}{self._newline}" for line in lines)
        self._edits[start, start] = text + self._edits.get((start, start), "")

    def _imports_before(self, line: int) -> list[ast.Import | ast.ImportFrom]:
        return [own for own in self.tree.body if isinstance(own, ast.Import | ast.ImportFrom) and own.lineno < line]

    def add_import(self, module: str, name: str, used_at: Site) -> None:
        known = [own for node in self._imports_before(used_at.span[0]) for own in node.names]
        if not any(own.name == name and not own.asname for own in known):
            self._imports[module] = sorted({name, *self._imports.get(module, ())})
            self._first_use = min(self._first_use, used_at.span[0])

    def module(self, name: str, used_at: Site) -> str:
        """What the file calls it. It is imported if it isn't yet."""
        self._first_use = min(self._first_use, used_at.span[0])
        plain = [node for node in self._imports_before(self._first_use) if isinstance(node, ast.Import)]
        if known := [own.asname or name for node in plain for own in node.names if own.name == name]:
            return known[0]
        self._modules.add(name)
        return name

    def call_torch_first(self, call: str, before: Site) -> None:
        """Right after the imports."""
        self._first_calls.insert(0, f"{self.module('torch', before)}.{call}")

    def content(self) -> bytes:
        earlier = [node for node in self.tree.body if (node.end_lineno or 0) < self._first_use]
        after = (self._imports_before(self._first_use) or earlier)[-1:]
        middle = self._offset((after[0].end_lineno or 0) + 1) if after else 0
        lines = [f"import {module}" for module in sorted(self._modules)]
        lines += [f"from {module} import {', '.join(names)}" for module, names in sorted(self._imports.items())]
        added = "".join(
            line + self._newline for line in [*lines, *([""] * bool(self._first_calls)), *self._first_calls]
        )
        head, tail = self._between(0, middle), self._between(middle, len(self._content), with_insertions=True)
        try:
            ast.parse(edited := head + added + tail)
        except SyntaxError:
            raise NoEditError("the edit would not be valid Python") from None
        return self.original.removesuffix(self._content) + edited.encode()


class Edits:
    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}

    def source(self, site: Site) -> Source:
        if site.file not in self._sources:
            try:
                self._sources[site.file] = Source(Path(site.file).read_bytes())
            except (OSError, SyntaxError, ValueError):
                raise NoEditError("its source is not a Python file in UTF-8") from None
        return self._sources[site.file]

    def contents(self) -> dict[str, bytes]:
        """Of the files that have changed."""
        found = {file: source.content() for file, source in self._sources.items()}
        return {file: content for file, content in found.items() if content != self._sources[file].original}

    def diff(self) -> bytes:
        """For `git apply` or `patch -p1` in the current folder. It quotes no secret, and not the home folder."""
        return b"".join(_diff(Path(file), self._sources[file].original, new) for file, new in self.contents().items())


def _diff(path: Path, before: bytes, after: bytes) -> bytes:
    if is_installed(path) or not path.resolve().is_relative_to(Path.cwd().resolve()):
        raise NoEditError("it changes a file that is installed, or lies outside this folder")
    name = path.resolve().relative_to(Path.cwd().resolve()).as_posix().encode()
    name += b"\t" if b" " in name else b""
    old, changed = (io.BytesIO(content).readlines() for content in (before, after))
    lines = difflib.diff_bytes(difflib.unified_diff, old, changed, b"a/" + name, b"b/" + name, n=1)
    found = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
    if privacy.hide(text := found.decode(), is_code=True) != text:
        raise NoEditError("it would quote a secret or your home folder")
    return found
