"""Starts hosts: cold, in a new interpreter, or warm, as a fork of a launcher that has done the importing."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from vecbackends.process import system
from vecbackends.process.environment_variables import adapt_for_child
from vecbench.measure.remote import Remote, RemoteError
from vecbench.model import EnvDefinition, Footprint

LIBRARY_TIMEOUT_S = 300.0
"""For our own imports, which a short --timeout meant for the env should not cut off."""

_BOOTSTRAP = Path(__file__).parents[1] / "trial" / "bootstrap.py"
_OWN_CODE = ("vecbench.trial.replicas", "vecbench.trial.probe")


@dataclass(frozen=True)
class Runtime:
    """Where a trial runs."""

    python: str
    import_path: tuple[str, ...]
    threads: int = 1
    folder: str | None = None
    """The current folder, if not the runner's."""
    variables: tuple[tuple[str, str], ...] = ()

    @classmethod
    def here(cls, extra_folder: str | None, threads: int) -> "Runtime":
        folders = [str(Path(folder).absolute()) for folder in (".", extra_folder or ".", *sys.path)]
        return cls(sys.executable, tuple(dict.fromkeys(folders)), threads)

    def environ(self, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
        adapt_for_child(variables := dict(inherited), self.threads)
        return variables | {system.TRACER_VARIABLE: str(os.getpid())} | dict(self.variables)


class Launchers:
    """A tree of launchers, each a fork of the one before plus one import.

    So a trial inherits what it needs and nothing else, and each library is imported once.
    """

    def __init__(self, on_wait: Callable[[], None]) -> None:
        self._on_wait = on_wait
        self._tree: dict[tuple[Runtime, tuple[str, ...], str | None], Remote] = {}
        self._footprints: dict[tuple[str, ...], Footprint] = {}
        self._interpreters: list[subprocess.Popen[bytes]] = []

    def cold(self, runtime: Runtime) -> Remote:
        def start(link: int, lifeline: int, log: int) -> None:
            # Through a shell, because debuggers attach to the Python commands that their target runs.
            script = [runtime.python, "-P", str(_BOOTSTRAP), str(link), str(lifeline), *runtime.import_path]
            self._interpreters.append(
                subprocess.Popen(
                    ["/bin/sh", "-c", 'exec "$@"', "vecbench", *script],
                    pass_fds=(link, lifeline),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=runtime.folder,
                    env=runtime.environ(),
                    start_new_session=True,
                )
            )

        return Remote(start, self._on_wait)

    def warm(
        self, runtime: Runtime, modules: Sequence[str] = (), env: EnvDefinition | None = None, timeout_s: float = 0
    ) -> Remote:
        """A host that has imported `modules`, and then `env` within `timeout_s`."""
        return self._fork(self._launcher(runtime, (*_OWN_CODE, *modules), env, timeout_s))

    def footprint(self, runtime: Runtime, modules: Sequence[str]) -> Footprint:
        self._launcher(runtime, (*_OWN_CODE, *modules), None, 0)
        return self._footprints[(*_OWN_CODE, *modules)]

    def _fork(self, launcher: Remote) -> Remote:
        return Remote(lambda *fds: launcher.ask("fork", "start-up", LIBRARY_TIMEOUT_S, fds), self._on_wait)

    def prepare(self, runtimes: Iterable[Runtime], modules: Sequence[str]) -> None:
        """Have several runtimes do their importing at the same time. A failure is left for `warm` to meet."""
        with suppress(RemoteError):
            self._import(list(dict.fromkeys(runtimes)), (*_OWN_CODE, *modules))

    def _import(self, runtimes: list[Runtime], modules: tuple[str, ...]) -> None:
        before, lacking = modules[:-1], [runtime for runtime in runtimes if (runtime, modules, None) not in self._tree]
        if before and lacking:
            self._import(lacking, before)
        with ExitStack() as unfinished:
            started = {}
            for runtime in lacking:
                launcher = self._fork(self._tree[runtime, before, None]) if before else self.cold(runtime)
                started[runtime, modules, None] = unfinished.enter_context(launcher)
                launcher.send("preload", f"import of {modules[-1]}", LIBRARY_TIMEOUT_S, module=modules[-1])
            for launcher in started.values():
                size = launcher.receive()
                earlier_s = self._footprints[before].import_s if before else 0
                self._footprints[modules] = Footprint(earlier_s + launcher.took_s, **size)
            self._tree.update(started.items())
            unfinished.pop_all()

    def _launcher(
        self, runtime: Runtime, modules: tuple[str, ...], env: EnvDefinition | None, timeout_s: float
    ) -> Remote:
        key = (runtime, modules, env.name if env else None)
        self._import([runtime], modules)
        if env and key not in self._tree:
            with ExitStack() as unfinished:
                launcher = unfinished.enter_context(self._fork(self._tree[runtime, modules, None]))
                launcher.ask("preload_env", "import", timeout_s, env=asdict(env))
                self._tree[key] = launcher
                unfinished.pop_all()
        return self._tree[key]

    def drop_envs(self) -> None:
        """End the launchers that hold an env, once their trials are over."""
        for key in [key for key in self._tree if key[2] is not None]:
            self._tree.pop(key).end()

    def close(self) -> None:
        """End them all, with whatever was forked from them. Later requests start new ones."""
        while self._tree:
            self._tree.popitem()[1].end()
        while self._interpreters:
            process = self._interpreters.pop()
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
