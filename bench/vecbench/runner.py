"""The pipeline of `vecbench run`: plan, preflight, check, rounds, cold starts, report."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vecbench.errors import InputError
from vecbench.measure import checks, cold, estimates, hazards, scheduler
from vecbench.measure.lab import Lab, Progress
from vecbench.measure.machine import describe_machine
from vecbench.measure.preflight import preflight
from vecbench.model.records import FORMAT, CaseRecord, Run
from vecbench.plan import sources
from vecbench.plan.budget import read_budget
from vecbench.plan.cases import make_plan
from vecbench.profiling import recorder
from vecbench.results import store
from vecbench.results.folder import LATEST, RunFolder, require_usable

Source = str | Path | None


class StoppedError(KeyboardInterrupt):
    """An interruption after which the run so far is in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(f"The results so far are in {folder}.")
        self.folder = folder


def require_linux() -> None:
    if sys.platform != "linux":
        raise InputError("Measuring needs Linux, or WSL on Windows. Stored runs can be read anywhere.")


def new_run(source: Source, flags: Mapping[str, Any], command: str = "run", defaults: Mapping[str, Any] = {}) -> Run:
    """`defaults` are the command's own, for settings that neither the suite nor the flags give."""
    require_linux()
    budget = read_budget()
    suite = sources.assemble(source, flags, budget.whole_cpus)
    plan = make_plan(suite, budget.whole_cpus, defaults)
    return Run(
        format=FORMAT,
        command=command,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        suite=suite.given(),
        suite_folder=sources.suite_folder(source),
        machine=describe_machine(budget),
        plan=plan,
        records={case.case_id: CaseRecord() for case in plan.cases},
    )


def _resumed(folder: Path, asked: Run | None) -> Run:
    """The stored run, if more trials would be comparable with those it has."""
    require_linux()
    run, now = store.read(folder, restore_home=True), describe_machine(read_budget())
    if run.command != "run":
        raise InputError(f"{folder} is from `vecbench {run.command}`, which can't be resumed. Start it again.")
    if asked is not None and asked.plan != run.plan:
        raise InputError(
            f"{folder} was started with another suite or other flags. Resume it with none, or choose another --out."
        )
    before = {"CPU": run.machine.cpu, "CPU budget": run.machine.budget.cpus, **run.machine.versions}
    after = {"CPU": now.cpu, "CPU budget": now.budget.cpus, **now.versions}
    if changes := [
        f"{key} {before.get(key)} is now {after.get(key)}" for key in before if before[key] != after.get(key)
    ]:
        raise InputError(f"Can't resume {folder} on another setup: {'; '.join(changes)}. Start a new run.")
    if now.commit != run.machine.commit:
        run.warn(f"Resumed at commit {now.commit}, so the rounds may have measured different code.")
    return run


def open_run(source: Source, flags: Mapping[str, Any], out: Path | None, resume: bool) -> tuple[Run, Path | None]:
    """The run to measure, and its folder if that is settled."""
    asked = new_run(source, flags) if source is not None or flags or not resume else None
    if resume and out is None and LATEST.is_dir():
        out = LATEST.parent / LATEST.readlink() if LATEST.is_symlink() else LATEST
    require_usable(out, resume=resume)
    if resume and out is not None and (out / store.RUN_FILE).exists():
        return _resumed(out, asked), out
    if asked is None:
        raise InputError(f"There is no run to resume in {out or LATEST}. Give the first command again.")
    return asked, out


def note_hazards(run: Run) -> None:
    """Of the machine as it is now, which for a resumed run is not the stored one."""
    for text in hazards.hazards(describe_machine(read_budget()), hazards.busy_cpus(0.2)):
        run.warn(text)


def estimate_s(run: Run) -> float:
    """For all that the run still has to do."""
    rounds = list(scheduler.planned_rounds(run))
    rounds_s = sum(estimates.launchers_s(run) + round_.estimate_s(run, round_.cases) for round_ in rounds)
    cold_s = sum(estimates.setup_s(run, case, warm=False) for case in cold.due(run))
    return checks.estimate_s(run) + rounds_s + cold_s + recorder.estimate_s(run, recorder.due(run))


@contextmanager
def recording(lab: Lab, out: Path | None) -> Iterator[RunFolder]:
    """The run's folder, which is brought up to date however the block ends."""
    with RunFolder(out, lab.run, lab.logs) as folder:
        try:
            folder.checkpoint()
            yield folder
            lab.run.finished = True
        except KeyboardInterrupt:
            raise StoppedError(folder.path) from None
        finally:
            lab.launchers.close()
            folder.checkpoint()


def measure(run: Run, out: Path | None, progress: Progress | None = None) -> Path:
    """Do whatever the run still lacks, and return its folder."""
    if run.finished and out is not None:
        return out
    note_hazards(run)
    with Lab(run, progress) as lab:
        preflight(lab)
        with recording(lab, out) as folder:
            lab.progress.expect(estimate_s(run))
            checks.check_all(lab)
            folder.checkpoint()
            scheduler.run_rounds(lab, scheduler.planned_rounds(run), folder.checkpoint)
            for case in cold.due(run):
                cold.measure(lab, case)
                folder.checkpoint(always=False)
            recorder.record_all(lab, recorder.due(run), folder, "profiles")
    return folder.path
