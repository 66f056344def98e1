"""A process that does what the runner asks. It is a launcher until it is told to become something else."""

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
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from vecbench.envs import redirect
from vecbench.errors import InputError
from vecbench.host import messages, scratch, supervisor
from vecbench.host.systems import host
from vecbench.model import EnvDefinition
from vecbench.trial import forkserver, workers

if TYPE_CHECKING:
    from vecbench.trial.spec import TrialSpec

BOOTSTRAP = str(Path(__file__).with_name("bootstrap.py"))


def supervisor_command(python: str, link_fd: int, lifeline_fd: int, import_path: tuple[str, ...]) -> list[str]:
    return [python, "-P", BOOTSTRAP, "supervisor", str(link_fd), str(lifeline_fd), *import_path]


def main(role: str, link_number: str, detail: str, *import_path: str) -> None:
    """`detail` is the lifeline of a supervisor, or else the scratch folder that a server's supervisor has made."""
    sys.path[:0] = [folder for folder in import_path if folder not in sys.path]
    del sys.argv[1:]  # Some envs parse the command line when they are imported.
    link = host.adopt_link(int(link_number))
    if role == "server":
        _use_scratch(detail)
        Server(link).serve()
    lifeline = host.adopt_link(int(detail))
    with scratch.folder() as folder:
        if host.forks_safely:
            _use_scratch(str(folder))
            supervisor.supervise(Server(link).serve, link, lifeline)
        else:
            command = [sys.executable, "-P", BOOTSTRAP, "server", link_number, str(folder), *import_path]
            supervisor.supervise_command(command, link, lifeline)
    scratch.clear_abandoned()  # The runner may have been killed.
    os._exit(0)


def _use_scratch(folder: str) -> None:
    """Killed processes can't remove the forkserver's sockets, so those go where the supervisor will."""
    usual, tempfile.tempdir = tempfile.tempdir, folder
    multiprocessing.util.get_temp_dir()
    tempfile.tempdir = usual


@dataclass(frozen=True)
class Fault:
    """Why a request was not answered. `lacking` is the file that the gate's base has no version of, if that is why."""

    kind: Literal["input", "unsupported", "crash", "exit", "timeout"]
    text: str
    lacking: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Fault":
        from vecbackends.protocol import UnsupportedError

        if isinstance(error, InputError | UnsupportedError):
            return cls("input" if isinstance(error, InputError) else "unsupported", str(error))
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        if isinstance(error, SystemExit):
            text = f"the env called exit({error.code!r})"
        if isinstance(error, EOFError | ConnectionError | workers.WorkerEndedError):
            text = workers.cause_of_death() or text
        return cls("crash", text, redirect.lacking_file(error))


class Server:
    def __init__(self, link: Connection) -> None:
        self._link = link
        self._role: object = self

    def serve(self) -> None:
        """Answer each request with its result and how long it took, or with a `Fault`."""
        faulthandler.enable()
        host.dump_stacks_on_request()
        os.environ["PYTHONFAULTHANDLER"] = "1"
        while True:
            try:
                (method, arguments, keywords), descriptors = messages.receive(self._link)
            except (EOFError, OSError):
                os._exit(0)
            try:
                start_s = time.perf_counter()
                value = getattr(self._role, method)(*descriptors, *arguments[len(descriptors) :], **keywords)
                messages.send(self._link, (value, time.perf_counter() - start_s))
            except BaseException as error:
                self._fail(error)
                # Stay, for the supervisor to end: leaving would make the workers log errors of their own.
                threading.Event().wait()

    def _fail(self, error: BaseException) -> None:
        fault = Fault.of(error)
        with suppress(Exception):
            sys.stdout.flush()
        with suppress(Exception):
            os.write(2, "".join(traceback.format_exception(error)).encode(errors="replace"))
        messages.send(self._link, fault)

    def fork(self, link_fd: int, lifeline_fd: int, log_fd: int) -> None:
        """Start another server that shares everything this one has imported."""
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        sys.stdout.flush()
        if os.fork() == 0:
            self._link.close()
            os.dup2(log_fd, 1)
            os.dup2(log_fd, 2)
            os.close(log_fd)
            link = host.adopt_link(link_fd)
            supervisor.run_and_exit(
                partial(supervisor.supervise, Server(link).serve, link, host.adopt_link(lifeline_fd))
            )
        for descriptor in (link_fd, lifeline_fd, log_fd):
            os.close(descriptor)

    def start_interpreter(self, link_fd: int, lifeline_fd: int, log_fd: int, import_path: tuple[str, ...]) -> None:
        """Start another server that shares nothing with this one but its session."""
        command = supervisor_command(sys.executable, link_fd, lifeline_fd, import_path)
        self._interpreter = host.start(command, [link_fd, lifeline_fd], detached=False, stdout=log_fd, stderr=log_fd)
        for descriptor in (link_fd, lifeline_fd, log_fd):
            os.close(descriptor)

    def preload(self, module: str) -> dict[str, float]:
        """Import a library, and say how large that leaves this process."""
        importlib.import_module(module)
        gc.freeze()  # Collections in the forks would otherwise copy every page that holds an object.
        pid = os.getpid()
        return {"total_mb": host.memory_mb(pid, "resident"), "private_mb": host.memory_mb(pid, "private")}

    def missing(self, backend: str) -> str | None:
        """Why the backend at that location can't run in this interpreter."""
        from vecbackends import registry

        return registry.load(backend).missing()

    def preload_env(self, env: EnvDefinition) -> None:
        from vecbench.envs.factory import EnvFactory

        EnvFactory(env).load()
        gc.freeze()

    def call(self, function: Callable[[], None]) -> None:
        function()

    def become(self, role: Callable[..., object], *arguments: Any) -> None:
        """Later requests are for the object that `role` makes."""
        self._role = role(*arguments)

    def lend_forkserver(self, spec: "TrialSpec") -> forkserver.Loan | None:
        from vecbench.trial.session import prepare_process

        prepare_process(spec, self._link)
        return forkserver.lend()

    def become_trial(self, spec: "TrialSpec", role: Callable[["TrialSpec"], object]) -> None:
        from vecbench.trial.replicas import Replicas
        from vecbench.trial.session import prepare_process

        prepare_process(spec, self._link)
        if spec.start_method or spec.replicated:
            workers.watch(self._fail)
        self._role = Replicas(spec, role) if spec.replicated else role(spec)
