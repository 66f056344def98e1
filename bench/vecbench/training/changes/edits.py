"""The edit that makes a line of a script build another vector env, as a diff. The script itself is only read."""

import ast
import difflib
import io
from collections.abc import Iterable
from pathlib import Path

from vecbench import privacy
from vecbench.training.watch.messages import KEPT_ARGUMENTS, Replacement, Site

_BOM = b"\xef\xbb\xbf"
_MAKE_VEC_PARAMETERS = ("id", "num_envs", "vectorization_mode", "vector_kwargs", "wrappers")
_VEC_ENV_CLASS_PLACE = 7
"""Among the arguments of `make_vec_env`."""
_LINE_LENGTH = 100


class NoEditError(Exception):
    """The call is not written in a way that can be edited safely."""


def keywords(values: dict[str, object]) -> list[str]:
    return [f"{name}={_literal(value)}" for name, value in values.items()]


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) and value.isalnum() else repr(value)


class _Source:
    """UTF-8, in which `ast` counts its columns."""

    def __init__(self, content: bytes) -> None:
        self.content, self.lines = content, content.splitlines(keepends=True)
        self.newline = "\r\n" if b"\r\n" in content else "\n"

    def span(self, node: ast.expr | ast.keyword) -> tuple[int, int]:
        def offset(line: int | None, column: int | None) -> int:
            return sum(map(len, self.lines[: (line or 1) - 1])) + (column or 0)

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def text(self, node: ast.expr | ast.keyword) -> str:
        return self.content[slice(*self.span(node))].decode()

    def indent(self, line: int) -> str:
        return self.lines[line - 1].removesuffix(self.lines[line - 1].lstrip()).decode()

    def call(self, old: ast.Call, function: str, arguments: Iterable[str]) -> str:
        """It is laid out as the old one was, unless that makes a line too long."""
        arguments, given = list(arguments), list[ast.expr | ast.keyword]([*old.args, *old.keywords])
        outer, in_one = self.indent(old.lineno), f"{function}({', '.join(arguments)})"
        if given and given[0].lineno > old.lineno:
            inner = self.indent(given[0].lineno)
        elif "\n" in in_one or old.col_offset + len(in_one) <= _LINE_LENGTH:
            return in_one
        else:
            inner = outer + ("\t" if "\t" in outer else "    ")
        return self.newline.join([f"{function}(", *(f"{inner}{argument}," for argument in arguments), f"{outer})"])

    def keeping(self, old: ast.Call, function: str, dropped: list[ast.expr | ast.keyword], added: list[str]) -> str:
        """The old call with another function and other arguments. Comments among those stay, if none is dropped."""
        given: list[ast.expr | ast.keyword] = [*old.args, *old.keywords]
        end = self.span(old)[1]
        last = max(given, key=self.span)
        tail = self.content[self.span(last)[1] : end].decode()
        if dropped or not added or old.lineno == old.end_lineno or tail.count(")") != 1:
            return self.call(old, function, [*(self.text(own) for own in given if own not in dropped), *added])
        head = function + self.content[self.span(old.func)[1] : self.span(last)[1]].decode()
        if "\n" not in tail:
            return f"{head}, {', '.join(added)})"
        before, _, closing = tail.rpartition(self.newline)
        inner, comma = self.indent(min(given, key=self.span).lineno), "" if before.lstrip().startswith(",") else ","
        return self.newline.join([head + comma + before, *(f"{inner}{argument}," for argument in added), closing])


def _class_call(source: _Source, old: ast.Call, new: Replacement) -> str:
    """Arguments that concern the old class's processes are dropped."""
    if len(old.args) > 1 and not new.name.endswith("VecEnv"):
        raise NoEditError  # Gymnasium's classes take theirs in different orders.
    dropped: list[ast.expr | ast.keyword] = [*old.args[1:], *(k for k in old.keywords if k.arg not in KEPT_ARGUMENTS)]
    return source.keeping(old, new.name, dropped, keywords(new.keywords))


def _make_vec_env_call(source: _Source, old: ast.Call, new: Replacement) -> str:
    if len(old.args) > _VEC_ENV_CLASS_PLACE:
        raise NoEditError
    dropped: list[ast.expr | ast.keyword] = [k for k in old.keywords if k.arg in ("vec_env_cls", "vec_env_kwargs")]
    options = [f"vec_env_kwargs=dict({', '.join(keywords(new.keywords))})"] if new.keywords else []
    return source.keeping(old, source.text(old.func), dropped, [f"vec_env_cls={new.name}", *options])


def _make_vec_call(source: _Source, old: ast.Call, new: Replacement) -> str:
    """`make_vec` takes no class, so the factories are written out."""
    given = dict(zip(_MAKE_VEC_PARAMETERS, old.args, strict=False)) | {str(own.arg): own.value for own in old.keywords}
    wrappers, options = given.get("wrappers", ast.List([])), given.get("vector_kwargs", ast.Dict([], []))
    is_plain = isinstance(wrappers, ast.List | ast.Tuple) and isinstance(options, ast.Dict)
    if not (is_plain and isinstance(old.func, ast.Attribute) and "id" in given):
        raise NoEditError
    assert isinstance(wrappers, ast.List | ast.Tuple) and isinstance(options, ast.Dict)

    def operand(node: ast.expr) -> str:
        is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Constant | ast.Call | ast.Subscript)
        return source.text(node) if is_atom else f"({source.text(node)})"

    for_env = [source.text(own) for own in old.keywords if own.arg not in _MAKE_VEC_PARAMETERS]
    env = f"{source.text(old.func.value)}.make({', '.join([source.text(given['id']), *for_env])})"
    for wrapper in wrappers.elts:
        env = f"{operand(wrapper)}({env})"
    if not all(isinstance(key, ast.Constant) for key in options.keys):
        raise NoEditError
    named = {ast.literal_eval(key): value for key, value in zip(options.keys, options.values, strict=True) if key}
    kept = [f"{name}={source.text(value)}" for name, value in named.items() if name in KEPT_ARGUMENTS]
    factories = f"[lambda: {env}] * {operand(given['num_envs']) if 'num_envs' in given else 1}"
    return source.call(old, new.name, [factories, *kept, *keywords(new.keywords)])


def _with_import(source: _Source, tree: ast.Module, edited: bytes, line: int, new: Replacement) -> bytes:
    earlier = [node for node in tree.body if (node.end_lineno or 0) < line]
    imports = [node for node in earlier if isinstance(node, ast.Import | ast.ImportFrom)]
    if any(own.name == new.name and not own.asname for node in imports for own in node.names):
        return edited
    after = (imports or earlier)[-1].end_lineno if earlier else None
    if after is None:
        raise NoEditError
    start = sum(map(len, source.lines[:after]))
    return edited[:start] + f"from {new.module} import {new.name}{source.newline}".encode() + edited[start:]


def edited(content: bytes, site: Site, new: Replacement) -> bytes:
    mark, source = _BOM if content.startswith(_BOM) else b"", _Source(content.removeprefix(_BOM))
    write = {None: _class_call, "make_vec_env": _make_vec_env_call, "make_vec": _make_vec_call}[site.helper]
    try:
        tree = ast.parse(source.content.decode())
        # Python 3.11 starts the span of a method's call at its name, so only the end is compared.
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        (old,) = [node for node in calls if (node.end_lineno, node.end_col_offset) == site.span[2:]]
        is_unpacked = any(isinstance(own, ast.Starred) for own in old.args) or not all(k.arg for k in old.keywords)
        if is_unpacked or not (old.args or old.keywords):
            raise NoEditError
        start, end = source.span(old)
        changed = source.content[:start] + write(source, old, new).encode() + source.content[end:]
        changed = _with_import(source, tree, changed, old.lineno, new)
        ast.parse(changed.decode())
    except (SyntaxError, ValueError):
        raise NoEditError from None
    return mark + changed


def diff(site: Site, new: Replacement) -> bytes:
    """For `git apply` or `patch -p1` in the current folder. It quotes no secret, and not the home folder."""
    path = Path(site.file).resolve()
    try:
        name, before = path.relative_to(Path.cwd().resolve()).as_posix().encode(), path.read_bytes()
    except (ValueError, OSError):
        raise NoEditError from None
    name += b"\t" if b" " in name else b""
    old, changed = (io.BytesIO(content).readlines() for content in (before, edited(before, site, new)))
    for context in (2, 1):
        lines = difflib.diff_bytes(difflib.unified_diff, old, changed, b"a/" + name, b"b/" + name, n=context)
        found = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)
        if privacy.hide(text := found.decode(), is_code=True) == text:
            return found
    raise NoEditError("There is no diff, since it would quote a secret or your home folder.")
