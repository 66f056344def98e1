"""The pipeline of `vecbench gate`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vecbench.commands.gate import bisecting, causes, measuring, pairing
from vecbench.commands.gate.records import GateRun, Gating
from vecbench.commands.gate.sides import Base, Sides
from vecbench.errors import InputError
from vecbench.measure import runner
from vecbench.measure.harness import OutOfTimeError
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.plan.tolerances import Tolerances, leak_tolerances

DEFAULTS = {"backends": ["gym-sync"], "num_envs": [1], "workers": [2], "seconds": 0.25}
"""A single env gets furthest into its life."""
FOR_NAMED_BACKENDS = {"num_envs": [8]}
_LONGEST_PAIR_SHARE = 0.2
"""Of a case's part of the budget, which leaves room for the pairs of the first look."""


@dataclass(frozen=True)
class GateOptions:
    tolerances: Sequence[str]
    leak_tolerance: float | None
    budget_s: float
    deadline_s: float
    """When measuring stops, on the monotonic clock."""
    allow_missing: bool = False
    strict: bool = False
    bisect: bool = False


def gate(
    source: str | None, flags: Mapping[str, Any], base: Base, options: GateOptions, out: Path | None, progress: Progress
) -> Path:
    """Measure both sides, and return the run's folder."""
    if source is None and "envs" not in flags:
        raise InputError("Name what to guard: a suite, or an env such as --env my_env.py:make_env.")
    if options.bisect and base.python:
        raise InputError("--bisect searches commits in one environment. Drop --base-python, and give --base REF.")
    run = runner.new_run(source, flags, "gate", defaults := DEFAULTS)
    if any("backends" in given for given in (run.suite, *run.suite["envs"])):
        run = runner.new_run(source, flags, "gate", defaults := DEFAULTS | FOR_NAMED_BACKENDS)
    run.plan = replace(run.plan, budget_s=options.budget_s)
    if not run.plan.interleave:
        raise InputError("The gate's two sides must take turns. Drop `interleave = false` from the suite.")
    losses, leaks = Tolerances.parse(options.tolerances).by_case(run), leak_tolerances(run, options.leak_tolerance)
    sides = Sides(base, run)
    runner.note_machine_warnings(run)
    progress.begin("Preparing the base")
    with claimed(out), sides.prepared(options.deadline_s), ExitStack() as stack:
        dropped = pairing.dropped_cases(run, sides, source, flags, defaults)
        pairings = pairing.add_twins(run, {case_id: (loss, leaks[case_id]) for case_id, loss in losses.items()})
        gating = Gating(
            sides.label, sides.commit, sides.versions, options.allow_missing, options.strict, pairings, dropped
        )
        run = GateRun(**vars(run), gating=gating)
        try:
            harness = stack.enter_context(measuring.paired(run, sides, progress, options.deadline_s))
        except OutOfTimeError:
            raise InputError("--budget ran out before anything was measured. Raise it.") from None
        with runner.recording(harness, out) as folder:
            most_s = _LONGEST_PAIR_SHARE * (options.deadline_s - time.monotonic()) / max(1, len(run.live_pairs()))
            with suppress(OutOfTimeError):
                measuring.measure_pairs(harness, run, most_s, checkpoint=folder.checkpoint)
            causes.find_causes(harness, run, sides, folder.path)
            if options.bisect:
                harness.launchers.close()
                bisecting.bisect(run, base, progress, options.deadline_s, most_s)
    return folder.path
