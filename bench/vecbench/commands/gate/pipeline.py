"""The pipeline of `vecbench gate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from vecbench.commands.gate import pairing
from vecbench.commands.gate.records import GateRun, Gating
from vecbench.commands.gate.sides import Base, Sides
from vecbench.errors import InputError
from vecbench.measure import runner, scheduler
from vecbench.measure.group import Round
from vecbench.measure.harness import Harness, OutOfTimeError
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.plan.tolerances import Tolerances
from vecbench.stats import sequential

DEFAULTS = {"backends": ["gym-sync"], "num_envs": [8], "workers": [2], "seconds": 0.25}
_SLICE_S = 0.01
"""Short, for every backend: what short slices cost a parallel one, they cost both sides."""


@dataclass(frozen=True)
class GateOptions:
    tolerances: Sequence[str]
    budget_s: float
    deadline_s: float
    """When measuring stops, on the monotonic clock."""
    allow_missing: bool = False
    strict: bool = False


def _rounds(run: GateRun) -> Iterator[Round]:
    """The stopping rule: one more pair of each case that has no verdict yet."""
    for number in count():
        groups = [
            [case, twin]
            for case, twin, pair in run.pairs()
            if len(run.live([case, twin])) == 2 and not sequential.is_over(run.ratios(case, twin), pair.tolerance)
        ]
        if not groups:
            return
        label = f"Pairs up to {min(size for size in sequential.LOOKS if size > number)}"
        yield Round(number, [case for case, _ in groups], label, groups=groups, slice_s=_SLICE_S)


def gate(
    source: str | None, flags: Mapping[str, Any], base: Base, options: GateOptions, out: Path | None, progress: Progress
) -> Path:
    """Measure both sides, and return the run's folder."""
    if source is None and "envs" not in flags:
        raise InputError("Name what to guard: a suite, or an env such as --env my_env.py:make_env.")
    run = runner.new_run(source, flags, "gate", DEFAULTS)
    run.plan = replace(run.plan, budget_s=options.budget_s)
    if not run.plan.interleave:
        raise InputError("The gate's two sides must take turns. Drop `interleave = false` from the suite.")
    tolerances = Tolerances.parse(options.tolerances).by_case(run)
    sides = Sides(base, run)
    runner.note_machine_warnings(run)
    progress.begin("Preparing the base")
    with claimed(out), sides.prepared(options.deadline_s):
        dropped = pairing.dropped_cases(run, sides, source, flags, DEFAULTS)
        pairings = pairing.add_twins(run, tolerances)
        gating = Gating(
            sides.label, sides.commit, sides.versions, options.allow_missing, options.strict, pairings, dropped
        )
        run = GateRun(**vars(run), gating=gating)
        pairer = pairing.Pairer(run, sides)
        with Harness(run, progress, pairer.runtime_of) as harness:
            harness.deadline = options.deadline_s
            try:
                pairer.settle(harness)
            except OutOfTimeError:
                raise InputError("--budget ran out before anything was measured. Raise it.") from None
            with runner.recording(harness, out) as folder, suppress(OutOfTimeError):
                scheduler.run_rounds(harness, _rounds(run), folder.checkpoint)
    return folder.path
