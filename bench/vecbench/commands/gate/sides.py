"""Where each side of the gate runs: its interpreter, and the tree that it imports from."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import cache_from_source
from pathlib import Path

from vecbackends import protocol
from vecbench.commands.gate.checkout import GitError, Repository
from vecbench.envs import imports, redirect
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.host.machine import PACKAGES
from vecbench.host.systems import host
from vecbench.measure import interpreters
from vecbench.measure.launchers import Runtime
from vecbench.model import Run
from vecbench.model.references import parse_call

# In this project's own repository the harness is part of the tree, yet both sides must run the candidate's.
_HARNESS = (
    "vecbench",
    "vecbench.*",
    "vecbackends",
    "vecbackends.protocol",
    "vecbackends.registry",
    "vecbackends.wrapping",
    "vecbackends.adapters",
    "vecbackends.adapters.bare",
    "vecbackends.envpool",
    "vecbackends.envpool.common_start",
    "vecbackends.envpool.equal_work",
    "vecbackends.gymnax_functions",
    "vecbackends.joint_env",
    "vecbackends.process*",
)
_ADAPTERS = ("vecbackends.adapters.*", "vecbackends.vectors", "vecbackends.asynchronous")
_INSTALLS_THE_TREE = re.compile(
    r"(^|[;&|]\s*)(python3? -m |uv )?pip3? install(?![^;&|]*( -t |--target|--prefix|--python))"
    r"""[^;&|]* (-e|--editable|["']?\.(\[\S*)?)(\s|$)|setup\.py (develop|install)"""
)


@dataclass(frozen=True)
class Base:
    """The base as the user asked for it."""

    ref: str | None = None
    python: str | None = None
    setup: str | None = None


def _find_python(given: str) -> str:
    if found := interpreters.find_python(given):
        return found
    raise InputError(f"--base-python: there is no program {given}. Give the python of the other environment.")


def _compile_like(working_tree: Path, tree: Path) -> None:
    """Cache the bytecode of the files that have it in the working tree, or the base would seem slower to start."""
    for file in tree.rglob("*.py"):
        if Path(cache_from_source(working_tree / file.relative_to(tree))).exists():
            compileall.compile_file(file, quiet=2)


class Sides:
    """Checks the base when it is made. The runtimes can be used inside `prepared`."""

    def __init__(self, base: Base, run: Run) -> None:
        if base.ref is None and base.python is None:
            raise InputError("Name the base: --base REF for a commit, or --base-python PATH for an environment.")
        if base.setup and base.ref is None:
            raise InputError("--base-setup builds the checkout of --base. Give that too.")
        if base.setup and base.python is None and _INSTALLS_THE_TREE.search(base.setup):
            raise InputError(
                "That --base-setup would install the base into your own environment. Build in place instead, "
                "such as with `python setup.py build_ext --inplace` or `pip install --no-deps --upgrade --target . .`"
            )
        self._base, self._run = base, run
        self.has_own_python = base.python is not None
        self.repository: Repository | None = None
        try:
            self.repository = Repository.here()
        except GitError:
            if base.ref is not None:
                raise
        self.commit = self.repository.commit(base.ref) if self.repository and base.ref is not None else None
        self.tree: Path | None = None
        self.python = sys.executable if base.python is None else _find_python(base.python)
        self.versions = run.machine.versions if base.python is None else self._other_versions()

    def _other_versions(self) -> dict[str, str]:
        prefix, theirs = interpreters.describe(self.python, "--base-python")
        if prefix == sys.prefix and self.commit is None:
            raise InputError("--base-python is the environment that vecbench runs in, so both sides would be the same.")
        changed = interpreters.changes(theirs)
        self._run.machine.versions.update(changed)
        return {name: theirs[name] for name in ("python", *PACKAGES, *changed) if name in theirs}

    @property
    def label(self) -> str:
        ref, commit = self._base.ref, (self.commit or "")[:12]
        parts = [] if ref is None else [commit if commit.startswith(ref[:12]) else f"{ref} ({commit})"]
        return " in ".join(parts + ([f"the environment of {self._base.python}"] if self._base.python else []))

    @contextmanager
    def prepared(self, deadline_s: float) -> Iterator[None]:
        with scratch.folder() as folder:
            if self.repository and self.commit:
                self.tree = folder / (self.repository.root.name or "base")
                self.repository.export(self.commit, self.tree)
                if self._base.setup:
                    self._set_up(self._base.setup, deadline_s)
                _compile_like(self.repository.root, self.tree)
            yield

    def _set_up(self, command: str, deadline_s: float) -> None:
        # In a hook, git's variables would point the command at the user's repository.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        variables["PATH"] = os.pathsep.join([str(Path(self.python).parent), variables.get("PATH", os.defpath)])
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            with host.group(command, shell=True, cwd=self.tree, env=variables, **streams) as process:
                try:
                    code = process.wait(max(0, deadline_s - time.monotonic()))
                except subprocess.TimeoutExpired:
                    raise InputError("--budget ran out during --base-setup. Raise it.") from None
            if code:
                log.seek(0)
                raise InputError(f"--base-setup exited with code {code}:\n{log.read()[-2000:].strip()}")

    def _redirect(self, *, own_adapters: bool = True) -> redirect.Redirect | None:
        if not (self.repository and self.tree):
            return None
        envs = [workload.env for workload in self._run.plan.workloads.values()]
        named = [text for env in envs for text in (env.id, env.actions, *env.wrappers, *env.vector_wrappers)]
        sources = {imports.split(parse_call(text).reference)[0] for text in named} - {""}
        lent = sorted({source.partition(".")[0] for source in sources if not source.endswith(".py")})
        kept = _HARNESS if own_adapters else _HARNESS + _ADAPTERS
        return redirect.Redirect(str(self.repository.root), str(self.tree), kept, lent)

    def in_base(self, path: str | Path) -> Path | None:
        """The base's version of a file or folder of the working tree, if it has one."""
        moved = self._redirect()
        twin = moved.twin(path) if moved else None
        return twin if twin and twin.exists() else None

    @property
    def protocol_changed(self) -> bool:
        twin = self.in_base(protocol.__file__)
        return twin is not None and twin.read_bytes() != Path(protocol.__file__).read_bytes()

    def _front(self) -> list[str]:
        """The tree goes before the installed packages, which may hold a copy of it."""
        roots = [str(self.repository.root / "src"), str(self.repository.root)] if self.repository else []
        return [str(Path(folder).absolute()) for folder in (".", self._run.suite_folder or ".", *roots)]

    def candidate(self, threads: int) -> Runtime:
        path = dict.fromkeys([*self._front(), *Runtime.here(None, threads).import_path])
        return Runtime(sys.executable, tuple(path), threads, variables=(("PYTHONDONTWRITEBYTECODE", "1"),))

    def base(self, threads: int, *, own_adapters: bool = True) -> Runtime:
        ours = self.candidate(threads)
        path = self._front() if self._base.python else list(ours.import_path)
        if (moved := self._redirect(own_adapters=own_adapters)) is None:
            return replace(ours, python=self.python, import_path=tuple(path))
        twins = [str(twin) for twin in map(moved.twin, path) if twin]
        return replace(
            ours,
            python=self.python,
            import_path=tuple(dict.fromkeys(twins + path)),
            folder=str(self.in_base(".") or self.tree),
            variables=(*ours.variables, (redirect.VARIABLE, moved.to_text())),
        )
