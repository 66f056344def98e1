"""Gets the files of the base commit without changing the user's checkout, index or .git."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vecbench.errors import InputError, did_you_mean
from vecbench.host import scratch

_SUBMODULE_MODE = "160000"


class GitError(InputError):
    pass


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | variables,
        )
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if done.returncode:
        raise GitError(" ".join(os.fsdecode(done.stderr).split()).removeprefix("fatal: ").rstrip("."))
    return os.fsdecode(done.stdout).removesuffix("\n")


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def here(cls) -> "Repository":
        try:
            return cls(Path(_git(Path(), "rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            raise GitError(f"--base needs the git repository of the code under test, but: {error}.") from None

    def commit(self, ref: str) -> str:
        try:
            return _git(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            raise InputError(self._why_unknown(ref)) from None

    def _why_unknown(self, ref: str) -> str:
        refs = _git(self.root, "for-each-ref", "--format=%(refname:short)").split()
        if remote := next((known for known in refs if known.endswith(f"/{ref}")), None):
            return f"Unknown ref {ref!r}. Only a remote has that branch: use --base {remote}."
        if _git(self.root, "rev-parse", "--is-shallow-repository") == "true":
            return (
                f"This is a shallow clone, and {ref!r} is not in the part of the history that it has. Run "
                "`git fetch --unshallow`, or set `fetch-depth: 0` for actions/checkout."
            )
        return f"Unknown ref {ref!r}: it names no commit of this repository." + (
            did_you_mean(ref, refs) or " Fetch it, or give a branch, tag or commit from `git log`."
        )

    def between(self, earlier: Sequence[str], last: str) -> dict[str, str]:
        """The subject of each commit that `last` contains and none of `earlier` does, children before parents."""
        lines = _git(self.root, "rev-list", "--topo-order", "--pretty=oneline", last, "--not", *earlier, "--")
        return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines.split("\n") if line)}

    def halving(self, earlier: Sequence[str], last: str) -> list[str]:
        """The same commits, with those first that split them most evenly."""
        lines = _git(self.root, "rev-list", "--bisect-all", last, "--not", *earlier, "--").splitlines()
        return [line.split()[0] for line in lines]

    def parents(self, commit: str) -> list[str]:
        return _git(self.root, "rev-parse", f"{commit}^@").split()

    def is_ignored(self, relative: str) -> bool:
        try:
            return bool(_git(self.root, "check-ignore", "--", relative))
        except GitError:
            return False

    def files_of(self, commit: str) -> set[str]:
        return set(_git(self.root, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")) - {""}

    def working_files(self) -> set[str]:
        """Those that git tracks or would track."""
        return set(_git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) - {""}

    def export(self, commit: str, folder: Path) -> None:
        """Unlike `git archive`, this keeps files marked export-ignore, and submodules that are checked out."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.folder() as own:
                index = {"GIT_INDEX_FILE": str(own / "index")}
                whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
                _git(self.root, *whole, "read-tree", commit, **index)
                _git(self.root, *whole, "checkout-index", "--all", f"--prefix={folder}/", **index)
            entries = _git(self.root, "ls-tree", "-r", "-z", commit).split("\0")
        except GitError as error:
            raise InputError(f"Can't check out commit {commit[:12]} of {self.root.name}: {error}.") from None
        for details, _, name in (entry.partition("\t") for entry in entries):
            if details.startswith(_SUBMODULE_MODE) and (self.root / name / ".git").exists():
                Repository(self.root / name).export(details.split()[2], folder / name)
