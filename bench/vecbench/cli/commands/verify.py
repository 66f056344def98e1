from typing import Any

from vecbench.cli import flags
from vecbench.cli.exits import finish
from vecbench.cli.progress import Display
from vecbench.commands.verify import describe_checks, verify_backends

_SIZES_AND_TIMING = ("num_envs", "workers", "envs_per_worker", "batch_size", "policy_ms", "seconds", "rounds")


@flags.with_settings(
    without=(*set(flags.ONLY_FOR_RUN) - {"python"}, *_SIZES_AND_TIMING, "seed", "threads"), defaults={"backends": "all"}
)
def command(settings: dict[str, Any]) -> None:
    """Check that backends do the same work, on the default suite's envs or on yours."""
    with Display() as progress:
        run = verify_backends(settings, progress)
    finish(describe_checks(run))
