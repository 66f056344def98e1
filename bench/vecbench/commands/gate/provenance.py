"""Proves from the files that each side loaded that it ran its own tree's code."""

import difflib
from pathlib import Path

from vecbackends import protocol
from vecbench import errors
from vecbench.commands.gate.checkout import Repository
from vecbench.errors import InputError
from vecbench.model import command_line, grouped
from vecbench.stats.sequential import Verdict
from vecbench.trial.origins import Origins

Settled = tuple[Verdict, str]
"""Why a pair is not compared."""
SETUP_HINT = "If a bare checkout needs a build step or data, give --base-setup."
_SIMILAR = 0.5
"""The share of its lines that a renamed file keeps, as git judges it."""


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


class Provenance:
    def __init__(self, repository: Repository, commit: str, base_tree: Path) -> None:
        self._repository, self._root, self._base_tree = repository, repository.root, base_tree
        self._base_files = repository.files_of(commit)
        self._files = self._base_files | repository.working_files()
        self._by_name = grouped(self._files, lambda file: file.rpartition("/")[2])

    def _differs(self, file: str) -> bool:
        return _content(self._root / file) != _content(self._base_tree / file)

    def _source_folder(self, top: str, modules: list[str]) -> str | None:
        """The folder of this repository that an installed package is a copy of, if the sides differ in it.

        This finds a copy that came from a wheel or an index, and so doesn't say where its sources are.
        """
        sources = [module for module in modules if module.endswith(".py")]
        folders = [
            file.removesuffix(module)
            for module in sources
            for file in self._by_name.get(module.rpartition("/")[2], [])
            if f"/{file}".endswith(f"/{module}")
        ]
        for folder, found in grouped(folders, lambda folder: folder).items():
            is_inside_a_package = f"{folder}__init__.py" in self._files
            if 2 * len(found) > len(sources) and not is_inside_a_package:
                own = (file for file in self._files if file.startswith((f"{folder}{top}/", f"{folder}{top}.")))
                if any(map(self._differs, own)):
                    return folder or "."
        return None

    def _refuse(self, side: str, name: str, folder: str, remedy: str) -> InputError:
        return InputError(
            f"The {side} runs an installed copy of {name}, and not the code in {folder} of this repository, so a "
            f"change to that code would go unseen. {remedy} If it has compiled parts, build them in place, and give "
            "--base-setup the command that does so."
        )

    def require_no_installed_copy(self, side: str, origins: Origins) -> None:
        """Raises `InputError` if that side loaded a package of this repository from where it is installed."""
        sources = [Path(install["source"]).resolve() for install in origins.local_installs]
        for install, source in zip(origins.local_installs, sources, strict=True):
            if source.is_relative_to(self._root) and source.is_dir():
                remedy = f"Run `pip install -e {command_line([source])}`."
                raise self._refuse(side, install["name"], str(source.relative_to(self._root)), remedy)
        if any(source.is_relative_to(self._base_tree) for source in sources):
            return  # --base-setup has installed the base into an environment of its own.
        for top, modules in origins.installed_packages().items():
            if folder := self._source_folder(top, modules):
                remedy = "Install it with `pip install -e`, or put that folder on PYTHONPATH."
                raise self._refuse(side, top, folder, remedy)

    def when_base_lacks(self, file: str) -> Settled:
        """For a file of the working tree that the base has no version of."""
        if self._repository.is_ignored(file):
            return Verdict.NO_BASELINE, f"the base has no {file}, which git ignores. {SETUP_HINT}"
        lines = (_content(self._root / file) or b"").splitlines()
        for old in sorted(self._base_files):
            if lines and Path(old).suffix == Path(file).suffix and not (self._root / old).exists():
                old_lines = (_content(self._base_tree / old) or b"").splitlines()
                if difflib.SequenceMatcher(None, old_lines, lines).ratio() >= _SIMILAR:
                    return Verdict.NO_BASELINE, (
                        f"it was not compared, since the base has no {file}, which seems to be its {old} renamed. "
                        "To compare them, name a factory in a new top-level file that can import either."
                    )
        return Verdict.NEW, f"it is new since the base, which has no {file}."

    def _in_working_tree(self, origins: Origins) -> list[str]:
        """Without the harness, which both sides share."""
        harness = [Path(module.__file__ or "").resolve().parent for module in (errors, protocol)]
        inside = (path for path in origins.own_files if path.is_relative_to(self._root))
        own = (path for path in inside if not any(map(path.is_relative_to, [*harness, self._base_tree])))
        return sorted(path.relative_to(self._root).as_posix() for path in own)

    def uses_base_tree(self, origins: Origins) -> bool:
        return any(path.is_relative_to(self._base_tree) for path in origins.own_files)

    def judge(self, ours: Origins, theirs: Origins, *, environments_differ: bool) -> Settled | None:
        """Why comparing the two sides would compare a thing with itself, if it would."""
        if leaked := sorted(path for path in ours.own_files if path.is_relative_to(self._base_tree)):
            name = leaked[0].relative_to(self._base_tree)
            return Verdict.BROKEN, f"the candidate imports {name} from the base. Reinstall it."
        # A new factory may serve both sides, but never the env itself, something built, or a file that has changed.
        for file in self._in_working_tree(theirs):
            if (self._base_tree / file).is_file():
                if self._differs(file):
                    return Verdict.NO_BASELINE, (
                        f"it was not compared, since the base loads the working tree's {file}. "
                        "Load it by a path relative to the module that needs it."
                    )
            elif self._repository.is_ignored(file) or str(self._root / file) == theirs.env_file:
                return self.when_base_lacks(file)
        if environments_differ or self.uses_base_tree(theirs):
            return None
        if own := self._in_working_tree(ours):
            return self.when_base_lacks(own[0])
        return Verdict.SKIPPED, (
            "both sides import the same files, none of them from this repository. If its code is here, "
            "install it with `pip install -e .`, or put its folder on PYTHONPATH."
        )
