"""What the commands share for a script: the request, its first run, and what is stored about that."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vecbackends.process import system
from vecbench import privacy
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import RunFolder, claimed
from vecbench.model import Case, EnvDefinition, Plan, Run, Workload, command_line, digest, limits, slug
from vecbench.model.references import IN_MEMORY
from vecbench.storage.folders import RESULTS
from vecbench.training import cycles, launching
from vecbench.training.launching import RunningScript
from vecbench.training.protection.sandbox import Means
from vecbench.training.records import Phase, Role, Script, ScriptRun, Watch
from vecbench.training.turn_taking import Turnstile
from vecbench.training.watch.messages import Exchange, Orders, TorchUse

LOG = "logs/script.log"
BACKENDS = {
    "DummyVecEnv": "dummy",
    "SubprocVecEnv": "subproc",
    "SyncVectorEnv": "gym-sync",
    "AsyncVectorEnv": "gym-async",
    "ShardedVecEnv": "sharded",
    "ShardedVectorEnv": "sharded",
}
_REPORT_S = 8.0
_USUAL_MB = 1000.0
"""For a script that has ended before it could be asked."""
_PROTECTED = {
    Means.OVERLAY: "Your files are safe: all that the script writes goes to an overlay, which is then thrown away.",
    Means.LANDLOCK: "Your files are safe: the script runs in a copy of this folder, and can write to nothing real.",
    Means.COPY: (
        "The script runs in a copy of this folder, and all that it writes from Python is diverted. Writes from C code "
        "or other programs by an absolute path, to other folders or to large files can't be seen on this system."
    ),
}
_IN_PLACE = "The script runs in place, so it writes and logs whatever it usually does."


@dataclass(frozen=True)
class Request:
    """A command's script. `started_s` is when the budget began, on the monotonic clock."""

    command: list[str]
    budget_s: float
    started_s: float
    out: Path | None
    invocation: str | None = None
    means: Means | None = None
    """Of protection. None runs it in place."""
    resumes: bool = False
    """`out` holds a run."""

    @property
    def ends_s(self) -> float:
        """When the script must be told to stop, to leave time for that and for the report."""
        return self.started_s + self.budget_s - min(_REPORT_S + launching.GRACE_S, self.budget_s / 4)

    @property
    def name(self) -> str:
        words = privacy.hide(command_line([Path(self.command[0]).name, *privacy.hide_values(self.command)[1:]]))
        return "".join(sign if sign.isprintable() else " " for sign in words)[: limits.MAX_NAME_LENGTH].strip()

    @contextmanager
    def running(
        self,
        orders: Orders,
        folder: Path,
        progress: Progress,
        transcripts: dict[int, list[Exchange]] | None = None,
        turnstile: Turnstile | None = None,
    ) -> Iterator[RunningScript]:
        with launching.running(self.command, orders, folder, progress, self.means, transcripts, turnstile) as script:
            progress.note(f"{_PROTECTED[self.means]} Experiment trackers are off." if self.means else _IN_PLACE)
            yield script


def strongest_first() -> list[Means]:
    return list(Means) if system.is_linux else [Means.COPY]


def carry_out(
    request: Request, choices: Sequence[Means | None], work: Callable[[Request, Progress], Path], progress: Progress
) -> Path:
    """Do a command's work with the first of the means of protection that serves this script on this machine."""
    launching.require_program(request.command)
    with claimed(request.out, resume=request.resumes):
        for means in choices[:-1]:
            try:
                return work(replace(request, means=means), progress)
            except launching.UnprotectedError as error:
                if error.path and means is not Means.OVERLAY:  # The weaker means diverts no more.
                    raise
                if error.path:
                    progress.note(f"The overlay can't take a write to {error.path}, so the script and budget restart.")
                    request = replace(request, started_s=time.monotonic())
                    progress.end_at(request.started_s + request.budget_s)
        return work(replace(request, means=choices[-1]), progress)


class FirstRun:
    """The script as it is, watched from its start. `folder` is a scratch folder, which keeps what it leaves."""

    def __init__(self, request: Request, folder: Path, progress: Progress) -> None:
        self.request, self._folder, self._progress = request, folder, progress
        self._warnings = runner.machine_warnings_now()  # Before the script loads the machine.

    @contextmanager
    def watching(self, orders: Orders, ends_s: float, is_enough: Callable[[Watch], bool]) -> Iterator[RunningScript]:
        """The block begins once there is a `watch`, and the script runs on until its end."""
        self._progress.begin("Watching the script")
        with self.request.running(orders, self._folder, self._progress) as self.script:
            self.watch, self.build = self.script.watch(ends_s, is_enough), self.script.main.build
            self.memory_mb = self.script.memory_mb() if self.script.exit_code is None else _USUAL_MB
            yield self.script
            self.output, self.took_s = self.script.output(), self.script.elapsed_s
        self._end_s = time.monotonic() - self.script.interrupted_s

    def watch_and_stop(self, orders: Orders, ends_s: float, is_enough: Callable[[Watch], bool]) -> None:
        with self.watching(orders, ends_s, is_enough):
            pass

    @property
    def torch(self) -> TorchUse:
        return self.script.main.learning.use or TorchUse()

    @cached_property
    def until_update_s(self) -> float:
        """From the first step."""
        cycle = cycles.tally(self.script.envs, self.script.main).first_cycle
        return cycle.wall_s - cycle.phases_s[Phase.LEARNING] if cycle else self.watch.wall_s

    @property
    def start_s(self) -> float:
        """About how long it takes to come to its first step, and to end."""
        return self.script.main.first_step_at_s - self.script.started_s + self._end_s

    def numbers(self, role: Role) -> frozenset[int]:
        roles = cycles.roles_of(self.script.envs, self.script.main)
        return frozenset(env.build.number for env, own in roles if own is role)

    def own_case(self, command: str) -> Run:
        """A run whose only case is the script's env, which need not be one of our backends."""
        build, name = self.build, self.request.name
        backend, env = BACKENDS.get(build.kind, build.kind), {"id": f"{IN_MEMORY}:script", "name": name}
        case_id = f"{slug(name)}_{slug(backend)}_n{build.num_envs}_w{build.workers}_{digest(name)}"
        case = Case(
            case_id, name, backend, 1, {}, build.num_envs, max(1, build.workers), build.start_method, 0, False, None
        )
        workload = Workload(EnvDefinition(name, env["id"]), 0, 0, 0, 0, 1, cold_num_envs=[], sizes_given=True)
        return runner.start_run(Plan({name: workload}, [case], interleave=False), {"envs": [env]}, command)

    def stored_in(self, planned: Run) -> ScriptRun:
        request, script = self.request, self.script
        seen = Script(privacy.hide_values(request.command), [self.watch], request.means and str(request.means))
        run = ScriptRun(**vars(planned), script=seen)
        run.invocation, run.warnings = request.invocation, self._warnings
        if script.exit_code is not None:
            run.warn(f"The script ended by itself, so its figures are from only {self.watch.wall_s:.0f} s. See {LOG}.")
        if script.was_killed and request.means is None:
            grace_s = launching.GRACE_S
            run.warn(f"The script was killed {grace_s:g} s after Ctrl-C. A file that it was saving may be corrupt.")
        return run

    @contextmanager
    def recording(self, harness: Harness, parent: Path = RESULTS) -> Iterator[RunFolder]:
        harness.logs[LOG] = self.output
        with harness, runner.recording(harness, self.request.out, self.request.started_s, parent) as folder:
            yield folder
