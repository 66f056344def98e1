"""Makes a process import from another checkout whatever it would have imported from the working tree.

The import path alone can't do that: an editable install may find its modules through a hook, and a module
that the other checkout lacks would silently come from the working tree.
"""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path

VARIABLE = "VECBENCH_REDIRECT"
"""Carries the redirect to a new interpreter, and on to the workers that it spawns."""
_INSTALLED = {"site-packages", "dist-packages"}


class NotInBaseError(ModuleNotFoundError):
    """The working tree has the module, in the file `path`, and the base doesn't."""

    def __init__(self, file: Path | str, name: str | None = None) -> None:
        super().__init__(file, name=name, path=Path(file).as_posix())

    def __str__(self) -> str:
        return f"the base has no {self.path}"


def lacking_file(error: BaseException | None) -> str | None:
    """The file whose absence from the base caused `error`, if that is what did."""
    while error is not None and not isinstance(error, NotInBaseError):
        error = error.__cause__
    return error.path if error else None


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python or an installed package, as files in a .venv inside a checkout do."""
    return bool(_INSTALLED & set(path.parts)) or path.is_relative_to(Path(os.__file__).parent)


@dataclass(frozen=True)
class Redirect:
    working_tree: str
    base_tree: str
    kept: Sequence[str]
    """Patterns of modules that always come from the working tree."""
    lent: Sequence[str]
    """Top-level modules that come from the working tree if the base has none."""

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    def twin(self, path: str | Path) -> Path | None:
        """The same place in the base, if `path` is in the working tree."""
        real = Path(path).resolve()  # Some editable installs are trees of links.
        if not real.is_relative_to(self.working_tree) or is_installed(real):
            return None
        return self.base_tree / real.relative_to(self.working_tree)


@cache
def active() -> Redirect | None:
    return Redirect(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None


def named_file(path: Path) -> Path:
    """The base's version of a file that the suite names, if it has one."""
    redirect = active()
    twin = redirect.twin(path) if redirect else None
    return twin if twin and twin.is_file() else path


class _Finder:
    def __init__(self, redirect: Redirect) -> None:
        self._redirect = redirect
        self._borrowed: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None:
            self._name_if_lacking(name, path or ())
            return None
        folders = list(spec.submodule_search_locations or ())
        twin_folders = [str(twin) for twin in map(self._redirect.twin, folders) if twin]
        is_kept = any(fnmatchcase(name, pattern) for pattern in self._redirect.kept)
        if is_kept or not spec.has_location:
            if twin_folders:  # So that modules which only the base has are found too.
                spec.submodule_search_locations = folders + twin_folders
                if not is_kept and name in self._redirect.lent:
                    self._borrowed.add(name)
            return spec
        twin = self._redirect.twin(spec.origin or "")
        if twin is None:
            return spec
        if twin.is_file():
            return spec_from_file_location(name, twin)
        # A module may have become a package, or the reverse.
        if reshaped := PathFinder.find_spec(name, [str(twin.parents[bool(folders)])]):
            return reshaped
        if name in self._redirect.lent or name.partition(".")[0] in self._borrowed:
            self._borrowed.add(name)
            return spec
        raise NotInBaseError(twin.relative_to(self._redirect.base_tree), name)

    def _name_if_lacking(self, name: str, folders: Sequence[str]) -> None:
        """Raise for a module of one of the base's packages that only the working tree has."""
        base, working = self._redirect.base_tree, Path(self._redirect.working_tree)
        ours = [str(working / Path(f).relative_to(base)) for f in folders if Path(f).is_relative_to(base)]
        if ours and (spec := PathFinder.find_spec(name, ours)) and spec.origin:
            raise NotInBaseError(Path(spec.origin).relative_to(working), name)


def install() -> None:
    if redirect := active():
        sys.meta_path.insert(0, _Finder(redirect))
