"""Finds what `module:name` and `file.py:name` refer to."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from vecbench.envs import in_memory, redirect
from vecbench.errors import InputError, did_you_mean
from vecbench.model.references import IN_MEMORY


def split(reference: str) -> tuple[str, str]:
    """The module or file, which may be empty, and the name."""
    if reference.endswith(".py"):  # A colon in it is that of a drive.
        return "", reference
    source, _, name = reference.rpartition(":")
    return source, name


def find_file(source: str) -> Path:
    """A relative path is tried in each folder of the import path, which starts with the current one."""
    for folder in sys.path:
        path = Path(folder, Path(source).expanduser())
        if path.is_file():
            return redirect.named_file(path.absolute())
    raise InputError(f"There is no file {source}.{did_you_mean(source, _local_files(source))}")


def _local_files(source: str) -> list[str]:
    return [str(path) for path in Path(source).parent.glob("*.py")]


@cache
def load_module(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _load_file(find_file(source))
    if not all(part.replace("-", "_").isidentifier() for part in source.split(".")):
        raise InputError(f"{source!r} is neither a module's name nor a path that ends in .py.")
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        is_itself = error.name is not None and f"{source}.".startswith(f"{error.name}.")
        if not is_itself or isinstance(error, redirect.NotInBaseError):
            raise
        stems = [Path(name).stem for name in _local_files("")]
        raise InputError(
            f"There is no module {source!r} in the current folder or among the installed packages."
            + did_you_mean(source, stems)
        ) from None


def _load_file(path: Path) -> ModuleType:
    name = path.stem
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name = f"_file_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # As a script would, it may import its neighbours.
    spec.loader.exec_module(module)
    return module


def attribute(module: ModuleType, name: str) -> Any | None:
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def public_names(module: ModuleType) -> list[str]:
    names = {*vars(module), *getattr(module, "__all__", ())}
    return sorted(name for name in names if not name.startswith("_"))


def load_callable(reference: str) -> Any:
    source, name = split(reference)
    if not source:
        raise InputError(f"Write {reference!r} as module:name or file.py:name.")
    if source == IN_MEMORY:
        return in_memory.load(name)
    module = load_module(source)
    found = attribute(module, name)
    if not callable(found):
        raise InputError(f"{source} has no callable {name!r}.{did_you_mean(name, public_names(module))}")
    return found
