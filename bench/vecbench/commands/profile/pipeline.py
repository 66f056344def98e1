"""The pipeline of `vecbench profile`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vecbench.errors import InputError
from vecbench.host.budget import read_budget
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.profiling import pyspy, recorder
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.model import Status
from vecbench.model.settings import ENV_SETTINGS
from vecbench.plan.builtin import MAIN_ENVS, TRAINING_BACKENDS
from vecbench.storage.folders import PROFILES


def defaults() -> dict[str, Any]:
    return {"backends": TRAINING_BACKENDS, "num_envs": [8], "workers": [read_budget().whole_cpus], "seconds": 3}


def profile(source: str | None, flags: Mapping[str, Any], out: Path | None, progress: Progress) -> Path:
    if source is None and not {"envs", *ENV_SETTINGS} & set(flags):
        flags = {"envs": MAIN_ENVS, **flags}
    run = runner.new_run(source, flags, "profile", defaults())
    if obstacle := pyspy.obstacle():
        raise InputError(obstacle)
    with claimed(out), Harness(run, progress) as harness:
        ceilings = [case for case in run.plan.cases if case.ceiling]
        harness.rule_out(ceilings, Status.SKIPPED, "the ceiling only steps envs. Profile dummy instead.")
        preflight(harness)
        with runner.recording(harness, out, parent=PROFILES) as folder:
            cases, options = run.live(run.plan.cases), recorder.ProfileOptions(subfolder="")
            progress.expect(recorder.estimate_s(run, cases, options))
            recorder.record_all(harness, cases, folder, options)
    return folder.path
