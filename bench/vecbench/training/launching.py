"""One run of a script: its start, its figures so far, and its end."""

import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from vecbackends.process.exits import describe_exit
from vecbench import sealing
from vecbench.errors import InputError
from vecbench.host import kernel
from vecbench.host.systems import host
from vecbench.measure.launchers import LIBRARY_TIMEOUT_S, Launchers, Runtime
from vecbench.measure.progress import Progress
from vecbench.measure.remote import Remote, RemoteError
from vecbench.training import cycles
from vecbench.training.journals import Journals, Stepped
from vecbench.training.keeper import ScriptKeeper
from vecbench.training.protection import shell_commands
from vecbench.training.protection.sandbox import Means, Sandbox
from vecbench.training.records import Coverage, Lap, Watch
from vecbench.training.turn_taking import Turnstile
from vecbench.training.watch import messages
from vecbench.trial.server import Server

GRACE_S = 6.0
"""What a script gets after Ctrl-C, as to save a model, before it is killed."""
_POLL_S, _ANSWER_S, _LEAST_WATCH_S, _SHOWN_LINES = 1.0, 30.0, 1.0, 25
_SITE = Path(messages.__file__).with_name("site")
_REFUSAL = " If it lacked a file or was denied a write, see the limits of --protection {} in docs/scripts.md."
_UNDIVERTED = "was stopped, since its write to {} can't be diverted. To allow it, pass --in-place."


class ScriptError(InputError):
    """`reason` continues "The script", and the message ends with its output."""

    def __init__(self, reason: str, output: str, has_failed: bool = False) -> None:
        lines = [line[:300] for line in output.splitlines() if line.strip()][-_SHOWN_LINES:]
        ending = "\n".join([" The end of its output:", "", *lines]) if lines else " It printed nothing."
        super().__init__(f"The script {reason}{ending}")
        self.reason, self.output, self.has_failed = reason, output, has_failed
        self.last_line = lines[-1] if lines else ""


class UnprotectedError(ScriptError):
    """One means of protection is not to be had, or the script wrote to `path`, which it can't divert."""

    def __init__(self, reason: str, output: str = "", path: str | None = None) -> None:
        super().__init__(reason, output)
        self.args, self.path = (f"The script {reason}",), path


def require_program(command: list[str]) -> None:
    if shutil.which(program := command[0]) is None:
        hint = ""
        if "=" in program:
            hint = " Set variables before vecbench. The script inherits them."
        elif " " in program and not Path(program).exists():
            hint = " Leave out the quotes around the command."
        elif program.endswith(".py"):
            hint = f" Start it as you would: python {program}"
        elif program == "python":
            hint = " Try python3, or activate your environment."
        raise InputError(f"There is no program {program!r} to run.{hint}")


class RunningScript:
    def __init__(
        self,
        remote: Remote,
        pid: int,
        folder: Path,
        sandbox: Sandbox | None,
        progress: Progress,
        turnstile: Turnstile | None,
    ) -> None:
        self.remote, self.pid, self.folder, self.sandbox = remote, pid, folder, sandbox
        self._progress, self._turnstile = progress, turnstile
        self._journals, self._start_s = Journals(folder), time.monotonic()
        self.exit_code: int | None = None
        self.was_killed, self.interrupted_s = False, 0.0
        self._paused: list[int] = []
        self.started_s = time.time()
        self.envs: list[Stepped] = []
        self.main: Stepped
        """Its training env, once `watch` has returned."""

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._start_s

    def output(self) -> str:
        text = self.remote.log_tail()
        return self.sandbox.real_paths_in(text) if self.sandbox else text

    def error(self, reason: str) -> ScriptError:
        return ScriptError(reason, self.output(), has_failed=bool(self.exit_code))

    def tick(self) -> None:
        self.remote.trim_log()
        self._progress.tick()
        self.envs = self._journals.read()
        for envs in self._journals.by_process:
            cycles.condense(envs)

    def wait(self, seconds: float) -> None:
        """Raises `ScriptError` if it fails."""
        self.exit_code = self.remote.ask(ScriptKeeper.exit_code, "the script", seconds + _ANSWER_S, wait_s=seconds)
        self.tick()
        if self.sandbox and (path := self.sandbox.undiverted_write):
            raise UnprotectedError(_UNDIVERTED.format(path), self.output(), path)
        if self.exit_code:
            hint = (
                _REFUSAL.format(self.sandbox.means) if self.sandbox and self.sandbox.means is not Means.OVERLAY else ""
            )
            raise self.error(f"{describe_exit(self.exit_code)} after {self.elapsed_s:.0f} s.{hint}")

    def so_far(self) -> Watch | None:
        if (main := cycles.training_env(self.envs)) is None:
            return None
        self.main = main
        return cycles.summarise(self.envs, main)

    def _wake(self) -> None:
        host.resume(self._paused)
        self._paused = []

    def memory_mb(self) -> float:
        return sum(host.memory_mb(pid, "proportional") for pid in [self.pid, *host.descendants(self.pid)])

    def take_turn(self, timeout_s: float, last_tick: int | None = None, seconds: float = 0.2) -> Lap | None:
        """Let it work until that tick, or for that long. None if it ends. Raises `TimeoutError`.

        Until its next turn its processes are stopped, in case any works while it waits.
        """
        assert self._turnstile
        self._wake()
        self._turnstile.open(last_tick, seconds)
        ends_s = time.monotonic() + timeout_s
        try:
            while (lap := self._turnstile.lap(_POLL_S)) is None:
                self.wait(_POLL_S if self._turnstile.has_hung_up else 0)
                if self.exit_code is not None:
                    return None
                if time.monotonic() > ends_s:
                    raise TimeoutError
            self.wait(0)
            return lap
        finally:
            self._paused = self.remote.pids()
            host.pause(self._paused)

    def interrupt(self) -> None:
        """Once, as by Ctrl-C."""
        self._wake()
        if not self.interrupted_s:
            self.interrupted_s = time.monotonic()
            with suppress(RemoteError):
                self.remote.settle()
                self.remote.ask(ScriptKeeper.interrupt, "the script", _ANSWER_S)
            if self._turnstile:
                self._turnstile.close()

    def watch(self, ends_s: float, is_enough: Callable[[Watch], bool]) -> Watch:
        """Let it run until its figures are enough, it ends, or the monotonic clock reaches `ends_s`."""
        while True:
            self.wait(max(0.0, min(_POLL_S, ends_s - time.monotonic())))
            found = self.so_far()
            if self.exit_code is not None or time.monotonic() >= ends_s or (found and is_enough(found)):
                break
        if found is None:
            raise self.error(self._why_nothing_was_seen(self.envs))
        if self.exit_code is not None and (found.coverage is Coverage.NO_CYCLE or found.wall_s < _LEAST_WATCH_S):
            lack = "a whole cycle of collecting and learning" if not found.cycles else "a second of whole cycles"
            raise self.error(f"ended after {self.elapsed_s:.0f} s, before {lack}. Have it train for longer.")
        return found

    def _why_nothing_was_seen(self, envs: list[Stepped]) -> str:
        pythons = [path.name.removeprefix("python-") for path in self.folder.glob("python-*")]
        how = f"{'ran for' if self.exit_code is None else 'ended after'} {self.elapsed_s:.0f} s"
        more_time = " If it needs longer to start, raise --budget." if self.exit_code is None else ""
        if not pythons:
            return (
                f"{how} and started no Python that reads PYTHONPATH. With -I, -E or a container, none does.{more_time}"
            )
        if all(tuple(map(int, version.split("."))) < (3, 11) for version in pythons):
            return f"runs on Python {pythons[0]}, and watching it needs 3.11 or later."
        if envs:
            built = f"the {envs[0].build.kind} at {cycles.place_of(envs[0].build)}"
            return f"{how} and built {built}, but hardly stepped it.{more_time}"
        return (
            f"{how} and used no env of Gymnasium, PettingZoo, Stable-Baselines3, Tianshou, TorchRL or EnvPool."
            f"{more_time}"
        )


def _variables(
    folder: Path, sandbox: Sandbox | None, orders: messages.Orders, inherited: Mapping[str, str]
) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")]))
    ours = {messages.VARIABLE: str(folder), kernel.TRACER_VARIABLE: str(os.getpid()), "PYTHONPATH": path}
    ours |= {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **(sandbox.variables() if sandbox else {})}
    return {**({"PYTHONHASHSEED": "0"} if orders.transcribes else {}), **inherited, **ours}


def _server(launchers: Launchers, sandbox: Sandbox | None) -> Remote:
    try:
        return launchers.cold(replace(Runtime.here(None, 1), move_in=sandbox.move_in if sandbox else None))
    except RemoteError as error:
        means = sandbox and sandbox.means
        raise UnprotectedError(
            f"was not run, since --protection {means} doesn't work here: {error.fault.text}."
        ) from None


@contextmanager
def running(
    command: list[str],
    orders: messages.Orders,
    folder: Path,
    progress: Progress,
    means: Means | None = None,
    transcripts: dict[int, list[messages.Exchange]] | None = None,
    turnstile: Turnstile | None = None,
    inherited: Mapping[str, str] = os.environ,
) -> Iterator[RunningScript]:
    """`folder` is a new scratch folder. At the end the script gets Ctrl-C, and whatever stays is killed.

    It inherits the user's own variables, since threads and the like are part of what is measured.
    """
    if means is Means.COPY:  # Nothing stands between a shell and the files.
        for path in shell_commands.written_by_a_shell_script(command):
            if Path(path).anchor and not path.startswith("/dev/"):
                raise UnprotectedError(_UNDIVERTED.format(path), path=path)
    sandbox = Sandbox(means, folder) if means else None
    (inbox := sandbox.messages if sandbox else folder / "messages").mkdir(parents=True)
    orders = replace(orders, turns=turnstile.order if turnstile else None)
    (inbox / messages.ORDERS_FILE).write_bytes(
        sealing.seal(pickle.dumps(orders))
    )  # An edited source may hold a secret.
    if transcripts is not None:
        (inbox / messages.TRANSCRIPTS_FILE).write_bytes(pickle.dumps(transcripts))
    with closing(Launchers(progress.tick)) as launchers, _server(launchers, sandbox) as remote:
        try:
            variables = _variables(inbox, sandbox, orders, inherited)
            remote.ask(Server.become, "start-up", LIBRARY_TIMEOUT_S, ScriptKeeper, command, variables)
            pid = remote.ask(ScriptKeeper.pid, "start-up", _ANSWER_S)
            script = RunningScript(remote, pid, inbox, sandbox, progress, turnstile)
            try:
                yield script
            finally:
                script.interrupt()
                with suppress(RemoteError):
                    left_s = max(0.0, script.interrupted_s + GRACE_S - time.monotonic())
                    code = remote.ask(ScriptKeeper.exit_code, "the script", left_s + _ANSWER_S, left_s)
                    script.was_killed = code is None
        except RemoteError as error:
            raise ScriptError(f"can't be run: {error.fault.text}.", "") from None
