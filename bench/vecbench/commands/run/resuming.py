"""Opens the run to measure: a new one, or a stored one that was interrupted."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vecbench import privacy
from vecbench.errors import InputError
from vecbench.host.budget import read_budget
from vecbench.host.machine import describe_machine
from vecbench.measure import interpreters, runner
from vecbench.model import FORMAT, Case, Run
from vecbench.storage import store
from vecbench.storage.folders import LATEST, require_usable


def _is_same_work(asked: Run, stored: Run) -> bool:
    """The budget may differ, and so may what was derived from it. So may a secret."""
    asked, stored = (
        store.from_text(store.to_text(replace(run, finished=True)), Path(), Run) for run in (asked, stored)
    )

    def cases(run: Run) -> list[Case]:
        return [replace(case, case_id="") for case in run.plan.cases]

    def but_budget(run: Run) -> dict[str, Any]:
        return {key: value for key, value in run.suite.items() if key != "budget"}

    if (cases(asked), asked.plan.interleave) != (cases(stored), stored.plan.interleave):
        return False
    return asked.plan.workloads == stored.plan.workloads or but_budget(asked) == but_budget(stored)


def _take_secrets(run: Run, asked: Run) -> None:
    """From the same work, as it was given again."""
    run.suite |= {key: value for key, value in asked.suite.items() if key != "budget"}
    for (name, own), given in zip(run.plan.workloads.items(), asked.plan.workloads.values(), strict=True):
        run.plan.workloads[name] = replace(own, env=replace(given.env, name=own.env.name))
    pairs = zip(run.plan.cases, asked.plan.cases, strict=True)
    run.plan.cases[:] = [replace(own, backend_options=given.backend_options) for own, given in pairs]


def _resumed(folder: Path, asked: Run | None) -> Run:
    """The stored run, if more trials would be comparable with those it has."""
    run, now = store.read_as(Run, folder, to_resume=True), describe_machine(read_budget())
    privacy.learn(run.suite)
    if run.command != "run":
        raise InputError(f"{folder} is from `vecbench {run.command}`, which can't be resumed. Start it again.")
    if asked is not None and not _is_same_work(asked, run):
        raise InputError(
            f"{folder} was started with another suite or other flags. Resume it with none, or choose another --out."
        )
    if asked is not None:
        _take_secrets(run, asked)
    elif not run.finished and privacy.HIDDEN in str(run.suite):
        raise InputError(f"The run in {folder} needs a secret that it doesn't hold. Give its suite or flags again.")
    before = {"CPU": run.machine.cpu, "CPU budget": run.machine.budget.cpus, **run.machine.versions}
    after = {"CPU": now.cpu, "CPU budget": now.budget.cpus, **now.versions}
    others = interpreters.describe_all(run.suite.get("python", {}), run.suite_folder)
    for known, found in ((before, run.interpreters), (after, others)):
        known |= {f"{key} in {name}": version for name, own in found.items() for key, version in own.versions.items()}
    if changes := [
        f"{key} {before.get(key)} is now {after.get(key)}" for key in before if before[key] != after.get(key)
    ]:
        raise InputError(f"Can't resume {folder} on another setup: {'; '.join(changes)}. Start a new run.")
    if now.commit != run.machine.commit:
        run.warn(f"Resumed at commit {now.commit}, so the rounds may have measured different code.")
    if asked is not None and asked.plan.budget_s:
        run.plan = replace(run.plan, budget_s=asked.plan.budget_s)
    if not run.finished:
        run.format = FORMAT
    return run


def open_run(
    source: runner.Source, flags: Mapping[str, Any], out: Path | None, resume: bool
) -> tuple[Run, Path | None]:
    """The run to measure, and its folder if that is settled."""
    asked = runner.new_run(source, flags) if source is not None or flags or not resume else None
    if resume and out is None and (latest := store.folder_of(LATEST)).is_dir():
        out = latest.parent / latest.readlink() if latest.is_symlink() else latest
    require_usable(out, resume=resume)
    if resume and out is not None and (out / store.RUN_FILE).exists():
        return _resumed(out, asked), out
    if asked is None:
        raise InputError(f"There is no run to resume in {out or LATEST}. Give the first command again.")
    return asked, out
