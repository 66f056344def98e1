"""Starts servers: cold, in a new interpreter, or warm, as a fork of a launcher that has done the importing."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vecbackends.process.environment_variables import adapt_for_child
from vecbench.host import kernel, scratch
from vecbench.host.messages import Descriptor
from vecbench.host.systems import host
from vecbench.measure.remote import Remote, RemoteError
from vecbench.model import EnvDefinition, Footprint
from vecbench.trial.server import Server, supervisor_command

LIBRARY_TIMEOUT_S = 300.0
"""For our own imports, which a short --timeout meant for the env should not cut off."""

_OWN_CODE = ("vecbench.trial.replicas", "vecbench.trial.probe")


@dataclass(frozen=True)
class Runtime:
    """Where a trial runs."""

    python: str
    import_path: tuple[str, ...]
    threads: int | None = 1
    """None leaves the libraries' threads as the user has them."""
    folder: str | None = None
    """The current folder, if not the runner's."""
    variables: tuple[tuple[str, str], ...] = ()
    move_in: Callable[[str], None] | None = None
    """What a cold server does to get to that folder, if it lies in a sandbox. It must be hashable."""
    is_for_workers: bool = False
    """It is a second interpreter, which lends forkservers to the first one's trials. See `trial/forkserver.py`."""

    @classmethod
    def here(cls, extra_folder: str | None, threads: int) -> "Runtime":
        folders = [str(Path(folder).absolute()) for folder in (".", extra_folder or ".", *sys.path)]
        return cls(sys.executable, tuple(dict.fromkeys(folders)), threads)

    @classmethod
    def elsewhere(cls, python: str, extra_folder: str | None, threads: int) -> "Runtime":
        """It gets none of the runner's installed packages."""
        return cls(
            python, tuple(dict.fromkeys(str(Path(own).absolute()) for own in (".", extra_folder or "."))), threads
        )

    def environ(self, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
        adapt_for_child(variables := dict(inherited), self.threads)
        return (
            variables | {kernel.TRACER_VARIABLE: str(os.getpid()), "PYTHONIOENCODING": "utf-8"} | dict(self.variables)
        )


def _new_hash_seed() -> str:
    return str(secrets.randbits(32))


class Launchers:
    """A tree of launchers, each a fork of the one before plus one import.

    So a trial inherits what it needs and nothing else, and each library is imported once. Where forks are not
    safe, there are no launchers, and every server is a new interpreter that imports for itself.
    """

    def __init__(self, on_wait: Callable[[], None]) -> None:
        scratch.clear_abandoned()
        self._on_wait = on_wait
        self._tree: dict[tuple[Runtime, tuple[str, ...], str | None], Remote] = {}
        self._footprints: dict[tuple[Runtime, tuple[str, ...]], Footprint] = {}
        self._interpreters: list[subprocess.Popen[bytes]] = []
        self._hash_seed = _new_hash_seed()
        """Until `close`, all servers share one, so that an env which iterates over a set does the same in each."""

    def cold(self, runtime: Runtime) -> Remote:
        def start(link: int, lifeline: int, log: int) -> None:
            if runtime.is_for_workers:
                first = self._launcher(replace(runtime, is_for_workers=False), _OWN_CODE[:1], None, 0)
                descriptors = Descriptor(link), Descriptor(lifeline), Descriptor(log)
                first.ask(Server.start_interpreter, "start-up", LIBRARY_TIMEOUT_S, *descriptors, runtime.import_path)
                return
            command = supervisor_command(runtime.python, link, lifeline, runtime.import_path)
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            folder = None if runtime.move_in else runtime.folder  # It may exist only there.
            variables = {"PYTHONHASHSEED": self._hash_seed} | runtime.environ()
            self._interpreters = [process for process in self._interpreters if process.poll() is None]
            self._interpreters.append(
                host.start(command, [link, lifeline], detached=True, cwd=folder, env=variables, **streams)
            )

        with ExitStack() as unfinished:
            remote = unfinished.enter_context(Remote(start, self._on_wait))
            if runtime.move_in:
                move_in = partial(runtime.move_in, runtime.folder or str(Path.cwd()))
                remote.ask(Server.call, "start-up", LIBRARY_TIMEOUT_S, move_in)
            unfinished.pop_all()
        return remote

    def warm(
        self, runtime: Runtime, modules: Sequence[str] = (), env: EnvDefinition | None = None, timeout_s: float = 0
    ) -> Remote:
        """A server that has imported `modules`, and then `env` within `timeout_s`, if there are launchers."""
        if not host.forks_safely:
            return self.cold(runtime)
        return self._fork(self._launcher(runtime, (*_OWN_CODE, *modules), env, timeout_s))

    def footprint(self, runtime: Runtime, modules: Sequence[str]) -> Footprint:
        key = (runtime, (*_OWN_CODE, *modules))
        if host.forks_safely:
            self._launcher(*key, None, 0)
        elif key not in self._footprints:
            start_s = time.perf_counter()
            with self.cold(runtime) as server:
                *_, size = [server.ask(Server.preload, f"import of {name}", LIBRARY_TIMEOUT_S, name) for name in key[1]]
                self._footprints[key] = Footprint(time.perf_counter() - start_s, **size)
        return self._footprints[key]

    def _fork(self, launcher: Remote) -> Remote:
        return Remote(
            lambda *fds: launcher.ask(Server.fork, "start-up", LIBRARY_TIMEOUT_S, *map(Descriptor, fds)), self._on_wait
        )

    def prepare(self, runtimes: Iterable[Runtime], modules: Sequence[str]) -> None:
        """Have several runtimes do their importing at the same time. A failure is left for `warm` to meet."""
        with suppress(RemoteError):
            wanted = list(dict.fromkeys(runtimes if host.forks_safely else ()))
            self._import([runtime for runtime in wanted if not runtime.is_for_workers], _OWN_CODE[:1])
            self._import(wanted, (*_OWN_CODE, *modules))

    def _import(self, runtimes: list[Runtime], modules: tuple[str, ...]) -> None:
        before, lacking = modules[:-1], [runtime for runtime in runtimes if (runtime, modules, None) not in self._tree]
        if before and lacking:
            self._import(lacking, before)
        with ExitStack() as unfinished:
            started = {}
            for runtime in lacking:
                launcher = self._fork(self._tree[runtime, before, None]) if before else self.cold(runtime)
                started[runtime, modules, None] = unfinished.enter_context(launcher)
                launcher.send(Server.preload, f"import of {modules[-1]}", LIBRARY_TIMEOUT_S, module=modules[-1])
            for (runtime, _, _), launcher in started.items():
                size = launcher.receive()
                earlier_s = self._footprints[runtime, before].import_s if before else 0
                self._footprints[runtime, modules] = Footprint(earlier_s + launcher.took_s, **size)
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
                launcher.ask(Server.preload_env, "import", timeout_s, env)
                self._tree[key] = launcher
                unfinished.pop_all()
        return self._tree[key]

    def drop_envs(self) -> None:
        """End the launchers that hold an env, once their trials are over."""
        for key in [key for key in self._tree if key[2] is not None]:
            self._tree.pop(key).end()

    def close(self) -> None:
        """End them all, with whatever was forked from them. Later requests start new ones."""
        self._hash_seed = _new_hash_seed()
        while self._tree:
            self._tree.popitem()[1].end()
        while self._interpreters:
            process = self._interpreters.pop()
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
