"""`vecbench verify`: check that backends do the same work. It stores nothing."""

from collections.abc import Mapping
from typing import Any

from vecbackends import registry
from vecbench.measure import checks, runner
from vecbench.measure.harness import Harness, Progress
from vecbench.measure.preflight import preflight
from vecbench.model.run import Run


def verify_backends(flags: Mapping[str, Any], progress: Progress) -> Run:
    """Each case of the run that comes back has a `check` or a failure."""
    uneven = {
        "backends": list(registry.locations()),
        "num_envs": checks.MOST_ENVS,
        "workers": 2,
        "seconds": 0.2,
    }
    run = runner.new_run(None, uneven | dict(flags), "verify")
    with Harness(run, progress) as harness:
        preflight(harness)
        checks.check_all(harness, thorough=True)
    return run
