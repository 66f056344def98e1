"""The run that a command stores about a script."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vecbackends.process import system
from vecbench import privacy
from vecbench.host import scratch
from vecbench.measure import machine_warnings, runner
from vecbench.measure.machine import describe_machine
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.model import CaseRecord, Run, command_line, digest, limits, slug
from vecbench.model.references import IN_MEMORY
from vecbench.model.scripts import Script, Watch
from vecbench.plan.budget import read_budget
from vecbench.training import launching
from vecbench.training.launching import RunningScript
from vecbench.training.protection.sandbox import Means
from vecbench.training.watch.messages import Build, factories_name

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

    @property
    def ends_s(self) -> float:
        """When the script must be told to stop, to leave time for that and for the report."""
        return self.started_s + self.budget_s - min(_REPORT_S + launching.GRACE_S, self.budget_s / 4)

    @property
    def name(self) -> str:
        words = privacy.hide(command_line([Path(self.command[0]).name, *privacy.hide_values(self.command)[1:]]))
        return "".join(sign if sign.isprintable() else " " for sign in words)[: limits.MAX_NAME_LENGTH].strip()


def strongest_first() -> list[Means]:
    return list(Means) if system.may_confine_writes else [Means.COPY]


def carry_out(
    request: Request, choices: Sequence[Means | None], work: Callable[[Request, Progress], Path], progress: Progress
) -> Path:
    """Do a command's work with the first of the means of protection that serves this script on this machine."""
    launching.require_program(request.command)
    with claimed(request.out):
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


@contextmanager
def scratch_and_warnings() -> Iterator[tuple[Path, list[str]]]:
    """A folder for the script's first run, and what is wrong with the machine before any script loads it."""
    warnings = machine_warnings.machine_warnings(describe_machine(read_budget()), machine_warnings.busy_cpus(0.2))
    with scratch.folder() as folder:
        yield folder, list(warnings)


def plan(request: Request, command: str, build: Build, settings: Mapping[str, Any]) -> Run:
    """A run of the script's own factories at its own size."""
    env = {"id": f"{IN_MEMORY}:{factories_name(build.process.pid, build.number)}", "name": request.name}
    run = runner.new_run(None, {"envs": [env], "num_envs": build.num_envs, "cold_num_envs": [], **settings}, command)
    run.invocation = request.invocation
    return run


def plan_as_it_is(request: Request, command: str, build: Build) -> Run:
    """A run whose only case is the script's vector env, which need not be one of our backends."""
    run = plan(request, command, build, {"backends": "gym-sync"})
    backend, sizes = BACKENDS.get(build.kind, build.kind), f"n{build.num_envs}_w{build.workers}"
    case_id = f"{slug(request.name)}_{slug(backend)}_{sizes}_{digest(request.name)}"
    case = replace(
        run.plan.cases[0], case_id=case_id, backend=backend, workers=build.workers, start_method=build.start_method
    )
    run.plan.cases[:], run.records = [case], {case_id: CaseRecord()}
    return run


def note_watch(run: Run, request: Request, script: RunningScript, watch: Watch, warnings: list[str]) -> Script:
    """The run's first case stands for the script."""
    run.script = Script(privacy.hide_values(request.command), [watch], request.means and str(request.means))
    run.warnings += warnings
    if script.exit_code is not None:
        run.warn(f"The script ended by itself, so its figures are from only {watch.wall_s:.0f} s. See {LOG}.")
    if script.was_killed and request.means is None:
        run.warn(
            f"The script was killed {launching.GRACE_S:g} s after Ctrl-C. A file that it was saving may be corrupt."
        )
    return run.script
