"""A process that does what the runner asks. It is a launcher until it is told to become a trial."""

import faulthandler
import gc
import importlib
import multiprocessing.util
import os
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from vecbackends.process import messages, supervisor, system
from vecbackends.process.children import reseed_libraries
from vecbench.envs import redirect
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.model import EnvDefinition
from vecbench.trial import workers

BOOTSTRAP = str(Path(__file__).with_name("bootstrap.py"))


def main(role: str, link_number: str, detail: str, *import_path: str) -> None:
    """`detail` is the lifeline of a supervisor, or else the scratch folder that a host's supervisor has made."""
    sys.path[:0] = [folder for folder in import_path if folder not in sys.path]
    del sys.argv[1:]  # Some envs parse the command line when they are imported.
    link = system.adopt_link(int(link_number))
    if role == "host":
        _use_scratch(detail)
        Host(link).serve()
    lifeline = system.adopt_link(int(detail))
    with scratch.folder() as folder:
        if system.forks_safely:
            _use_scratch(str(folder))
            supervisor.supervise(Host(link).serve, link, lifeline)
        else:
            command = [sys.executable, "-P", BOOTSTRAP, "host", link_number, str(folder), *import_path]
            supervisor.supervise_command(command, link, lifeline)
    scratch.clear_abandoned()  # The runner may have been killed.
    os._exit(0)


def _use_scratch(folder: str) -> None:
    """Killed processes can't remove the forkserver's sockets, so those go where the supervisor will."""
    usual, tempfile.tempdir = tempfile.tempdir, folder
    multiprocessing.util.get_temp_dir()
    tempfile.tempdir = usual


def describe(error: BaseException) -> dict[str, Any]:
    """An error as the runner needs it."""
    from vecbackends.protocol import UnsupportedError

    if isinstance(error, InputError | UnsupportedError):
        return {"kind": "input" if isinstance(error, InputError) else "unsupported", "text": str(error)}
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SystemExit):
        text = f"the env called exit({error.code!r})"
    lost_worker = isinstance(error, EOFError | ConnectionError | workers.WorkerEndedError)
    codes = workers.exit_codes() if lost_worker else []
    return {"kind": "crash", "text": text, "worker_codes": codes, "lacking": redirect.lacking_file(error)}


class Host:
    def __init__(self, link: Connection) -> None:
        self._link = link
        self._trial: Any = None

    def serve(self) -> None:
        faulthandler.enable()
        system.dump_stacks_on_request()
        os.environ["PYTHONFAULTHANDLER"] = "1"
        self._serve_until(None)

    def _serve_until(self, awaited: str | None) -> dict[str, Any]:
        """Answer requests until one has that name, and return its arguments."""
        while True:
            try:
                (command, arguments), descriptors = messages.receive(self._link)
            except (EOFError, OSError):
                os._exit(0)
            self._start_s = time.perf_counter()
            if command == awaited:
                return dict(arguments)
            try:
                value = getattr(self._trial or self, command)(*descriptors, **arguments)
            except BaseException as error:
                self.fail(error)
                # Stay, for the supervisor to end: leaving would make the workers log errors of their own.
                threading.Event().wait()
            else:
                self._answer(value)

    def _answer(self, value: Any) -> None:
        messages.send(self._link, {"value": value, "took_s": time.perf_counter() - self._start_s})

    def pause(self, value: Any, until: str) -> dict[str, Any]:
        """Answer the current request with `value` from deep inside its work, and go on at the request `until`."""
        self._answer(value)
        return self._serve_until(until)

    def fail(self, error: BaseException) -> None:
        description = describe(error)
        with suppress(Exception):
            sys.stdout.flush()
        with suppress(Exception):
            # Marked, so that the runner can tell it from the traceback of a worker.
            text = "".join(traceback.format_exception(error)).replace("Traceback (", "Trial's traceback (")
            os.write(2, text.encode(errors="replace"))
        messages.send(self._link, {"error": description})

    def fork(self, link_fd: int, lifeline_fd: int, log_fd: int) -> None:
        """Start another host that shares everything this one has imported."""
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        sys.stdout.flush()
        if os.fork() == 0:
            self._link.close()
            os.dup2(log_fd, 1)
            os.dup2(log_fd, 2)
            os.close(log_fd)
            link = system.adopt_link(link_fd)
            supervisor.run_and_exit(
                partial(supervisor.supervise, Host(link).serve, link, system.adopt_link(lifeline_fd))
            )
        for descriptor in (link_fd, lifeline_fd, log_fd):
            os.close(descriptor)

    def preload(self, module: str) -> dict[str, float]:
        """Import a library, and say how large that leaves this process."""
        importlib.import_module(module)
        gc.freeze()  # Collections in the forks would otherwise copy every page that holds an object.
        pid = os.getpid()
        return {"total_mb": system.memory_mb(pid, "resident"), "private_mb": system.memory_mb(pid, "private")}

    def missing(self, backend: str) -> str | None:
        """Why the backend at that location can't run in this interpreter."""
        from vecbackends import registry

        return registry.load(backend).missing()

    def preload_env(self, env: dict[str, Any]) -> None:
        from vecbench.envs.factory import EnvFactory

        EnvFactory(EnvDefinition(**env)).load()
        gc.freeze()

    def enter_sandbox(self, means: str, folder: str, working_folder: str) -> None:
        from vecbench.training.protection.sandbox import Means, Sandbox

        try:
            Sandbox(Means(means), Path(folder)).enter(working_folder, multiprocessing.util.get_temp_dir())
        except OSError as error:
            raise InputError(error.strerror or str(error)) from None

    def start_script(self, words: list[str], variables: dict[str, str]) -> int:
        from vecbench.training.keeper import ScriptKeeper

        self._trial = keeper = ScriptKeeper(words, variables)
        return keeper.pid

    def become_probe(self, env: dict[str, Any], seed: int) -> None:
        from vecbench.trial.probe import Probe

        self._start_services(EnvDefinition(**env))
        self._trial = Probe(EnvDefinition(**env), seed)

    def _start_services(self, env: EnvDefinition) -> None:
        from vecbench.envs.families import FAMILIES

        folder = multiprocessing.util.get_temp_dir()
        self._services = [family.start_services(env.id, env.kwargs, folder) for family in FAMILIES]

    def become_trial(self, spec: dict[str, Any]) -> None:
        from vecbench.trial.replicas import Replicas
        from vecbench.trial.session import Session
        from vecbench.trial.spec import TrialSpec

        wanted = TrialSpec.from_json(spec)
        self._start_services(wanted.env)
        # New interpreters would each seed their libraries' generators. Forks that kept the launcher's would
        # draw the same step costs, and no worker would ever wait for another.
        reseed_libraries()
        if wanted.start_method != "fork":
            system.after_fork(reseed_libraries)
        if wanted.start_method == "forkserver" and wanted.warm and system.forks_safely:
            from vecbench.trial.forkserver import start_forked_forkserver

            start_forked_forkserver(self._link)
        if wanted.start_method or wanted.replicated:
            workers.watch(self.fail)
        if wanted.learner:
            from vecbench.trial.training import TrainingSession

            self._trial = TrainingSession(wanted, self.pause)
        else:
            self._trial = Replicas(wanted) if wanted.replicated else Session(wanted)
