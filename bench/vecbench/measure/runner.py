"""What the commands that measure share: starting a run, and keeping its folder up to date."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vecbench.errors import InputError, StoppedError
from vecbench.host import interference, machine_warnings
from vecbench.host.budget import read_budget
from vecbench.host.machine import describe_machine
from vecbench.measure import interpreters
from vecbench.measure.harness import Harness
from vecbench.measure.run_folder import RunFolder
from vecbench.model import FORMAT, CaseRecord, Plan, Run
from vecbench.plan import sources
from vecbench.plan.expansion import make_plan
from vecbench.storage.folders import RESULTS

Source = str | Path | None


def new_run(source: Source, flags: Mapping[str, Any], command: str = "run", defaults: Mapping[str, Any] = {}) -> Run:
    """`defaults` are the command's own, for settings that neither the suite nor the flags give."""
    budget = read_budget()
    suite = sources.assemble(source, flags, budget.whole_cpus)
    if suite.python and command not in ("run", "verify"):
        raise InputError(
            f"`vecbench {command}` runs in one interpreter. Drop python from the suite, or use `vecbench run`."
        )
    others = interpreters.describe_all(suite.python or {}, sources.suite_folder(source))
    plan = make_plan(suite, budget.whole_cpus, defaults, [name for name, own in others.items() if own.instead_of])
    run = start_run(plan, suite.given(), command)
    run.suite_folder, run.interpreters = sources.suite_folder(source), others
    return run


def start_run(plan: Plan, suite: dict[str, Any], command: str) -> Run:
    return Run(
        format=FORMAT,
        command=command,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        suite=suite,
        suite_folder=None,
        machine=describe_machine(read_budget()),
        plan=plan,
        records={case.case_id: CaseRecord() for case in plan.cases},
    )


def machine_warnings_now() -> list[str]:
    return list(machine_warnings.machine_warnings(describe_machine(read_budget()), interference.busy_cpus(0.2)))


def note_machine_warnings(run: Run) -> None:
    """Of the machine as it is now, which for a resumed run is not the stored one."""
    for text in machine_warnings_now():
        run.warn(text)


@contextmanager
def recording(
    harness: Harness, out: Path | None, started_s: float | None = None, parent: Path = RESULTS
) -> Iterator[RunFolder]:
    """The run's folder, which is brought up to date however the block ends.

    `started_s` is when the command began, on the monotonic clock.
    """
    started_s = started_s or time.monotonic()
    with RunFolder(out, harness.run, harness.logs, parent) as folder:
        try:
            folder.checkpoint()
            yield folder
            harness.run.finished = True
        except KeyboardInterrupt:
            raise StoppedError(folder.path) from None
        finally:
            harness.launchers.close()
            harness.run.elapsed_s = round(harness.run.elapsed_s + time.monotonic() - started_s, 3)
            folder.checkpoint()
