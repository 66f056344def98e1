"""The code behind an env: where it lies, and source that makes the env as `EnvFactory` does."""

import hashlib
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from vecbackends.protocol import keywords
from vecbench.envs import imports
from vecbench.envs.factory import ALIASES, rank_parameter, resolve
from vecbench.envs.families.family import Family
from vecbench.envs.redirect import is_installed
from vecbench.model import EnvDefinition
from vecbench.model.references import IN_MEMORY, Call, parse_call


def _module_name(source: str) -> str:
    return Path(source).stem if source.endswith(".py") else source


def _lookup(reference: str) -> tuple[list[str], str]:
    """The import line that a `module:name` needs, if any, and the expression for it."""
    source, name = imports.split(reference)
    if source == IN_MEMORY:
        usable = name if name.isidentifier() and name not in ("make_env", "make_vec_env") else "your_function"
        return [f"# {usable} stands for the {name} that you gave to vecbench."], usable
    module = _module_name(source)
    if all(part.isidentifier() for part in module.split(".")):
        return [f"from {module} import {name.partition('.')[0]}"], name
    return [], f"importlib.import_module({module!r}).{name}"


def wrapping_lines(wrappers: Iterable[Call]) -> list[str]:
    lines = []
    for call in wrappers:
        needed, function = _lookup(call.reference)
        lines += [*needed, f"env = {function}(env{call.source()})"]
    return lines


def source_lines(env: EnvDefinition, *, gives_thunk: bool = False) -> list[str]:
    """The body of a function that leaves the env in `env`. It imports inside, as workers need it to.

    It may use a parameter `rank`.
    """
    target, reference = resolve(env.id), ALIASES.get(env.id, env.id)
    if target.spec is None:
        lines, function = _lookup(reference)
        given = keywords(env.kwargs) if all(key.isidentifier() for key in env.kwargs) else f", **{env.kwargs!r}"
        given += f", {name}=rank" if (name := rank_parameter(env)) else ""
        lines.append(f"env = {function}({given.removeprefix(', ')}){'()' if gives_thunk else ''}")
    else:
        source = imports.split(reference)[0]
        lines = [f"importlib.import_module({_module_name(source)!r})  # Registers the id."] if source else []
        lines += (target.family or Family()).source(target.spec, env.kwargs)
    return lines + wrapping_lines(map(parse_call, env.wrappers))


def local_folders(env: EnvDefinition) -> list[str]:
    """The folders that a script elsewhere must import from to find the user's own modules."""
    folders = []
    references = [env.id, *(parse_call(text).reference for text in (*env.wrappers, *env.vector_wrappers))]
    for source in [source for source, _ in map(imports.split, references) if source not in ("", IN_MEMORY)]:
        top = imports.load_module(source if source.endswith(".py") else source.partition(".")[0])
        folder = Path(next(iter(getattr(top, "__path__", ())), None) or top.__file__ or "").absolute().parent
        if not is_installed(folder):
            folders.append(str(folder))
    return list(dict.fromkeys(folders))


def module_files() -> dict[str, Path]:
    """The file of each imported module. It is read from `__dict__`, which doesn't wake a lazy module."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {name: Path(file) for name, file in files.items() if isinstance(file, str)}


def own_code(except_modules: Collection[str]) -> dict[str, str]:
    """A digest of each imported module that is neither Python's nor an installed package's."""
    own = {name: path for name, path in module_files().items() if name not in except_modules and not is_installed(path)}
    return {name: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for name, path in own.items() if path.is_file()}
