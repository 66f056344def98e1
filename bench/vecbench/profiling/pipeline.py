"""The pipeline of `vecbench profile`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecbench import runner
from vecbench.errors import InputError
from vecbench.measure.lab import Lab, Progress
from vecbench.measure.preflight import preflight
from vecbench.model.records import Status
from vecbench.plan.budget import read_budget
from vecbench.plan.builtin import MAIN_ENVS, TRAINING_BACKENDS
from vecbench.profiling import pyspy, recorder
from vecbench.results.folder import require_usable


def profile(source: str | None, flags: Mapping[str, Any], out: Path | None, progress: Progress) -> Path:
    defaults = {
        "backends": TRAINING_BACKENDS,
        "num_envs": [8],
        "workers": [read_budget().whole_cpus],
        "seconds": recorder.SECONDS,
    }
    if source is None and not {"envs", "kwargs", "wrappers", "actions"} & set(flags):
        flags = {"envs": MAIN_ENVS, **flags}
    run = runner.new_run(source, flags, "profile", defaults)
    if pyspy.program() is None:
        raise InputError(pyspy.state())
    require_usable(out, resume=False)
    with Lab(run, progress) as lab:
        ceilings = [case for case in run.plan.cases if case.ceiling]
        lab.rule_out(ceilings, Status.SKIPPED, "the ceiling only steps envs. Profile dummy instead.")
        preflight(lab)
        with runner.recording(lab, out) as folder:
            progress.expect(recorder.estimate_s(run, run.live(run.plan.cases)))
            recorder.record_all(lab, run.live(run.plan.cases), folder, "")
    return folder.path
