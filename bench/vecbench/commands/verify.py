"""`vecbench verify`: check that backends do the same work. It stores nothing."""

from collections.abc import Mapping
from typing import Any

from vecbackends import registry
from vecbench.measure import checks, runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.model import Run, Status, grouped
from vecbench.report.document import Document, Table
from vecbench.report.notes import exit_code


def verify_backends(flags: Mapping[str, Any], progress: Progress) -> Run:
    """Each case of the run that comes back has a `check` or a failure."""
    uneven = {"backends": list(registry.locations()), "num_envs": checks.MOST_ENVS, "workers": 2, "seconds": 0.2}
    run = runner.new_run(None, uneven | dict(flags), "verify")
    with Harness(run, progress) as harness:
        preflight(harness)
        checks.check_all(harness, thorough=True)
    return run


def describe_checks(run: Run) -> Document:
    rows = []
    for (env, backend, method), cases in grouped(run.plan.cases, lambda c: (c.env, c.entry, c.start_method)).items():
        record = run.record(cases[0])
        status, detail = (record.failure.status, record.failure.reason) if record.failure else (Status.OK, record.check)
        rows.append([env, f"{backend}, {method}" if method else backend, str(status), detail or ""])
    table = Table(["env", "backend", "status", "finding"], rows, left_columns=4)
    return Document([table], exit_code=exit_code(run, has_result=bool(run.live(run.plan.cases))))
