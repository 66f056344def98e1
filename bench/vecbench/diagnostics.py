"""The pipelines of `vecbench verify` and `vecbench doctor`. Neither stores anything."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vecbackends import registry
from vecbench import runner
from vecbench.errors import InputError
from vecbench.measure import checks, hazards, scheduler
from vecbench.measure.interference import DISTURBING_STEAL_SHARE
from vecbench.measure.lab import Lab, Progress
from vecbench.measure.preflight import preflight
from vecbench.model.records import Machine, Run
from vecbench.plan.budget import read_budget
from vecbench.profiling import pyspy
from vecbench.stats import comparison
from vecbench.stats.intervals import Estimate

_NOISY, _POOR_PARALLELISM = 0.1, 0.75


def verify_backends(flags: Mapping[str, Any], progress: Progress) -> Run:
    """Each case of the run that comes back has a `check` or a failure."""
    uneven = {
        "backends": list(registry.locations()),
        "num_envs": checks.MOST_ENVS,
        "workers": 2,
        "seconds": 0.2,
    }
    run = runner.new_run(None, uneven | dict(flags), "verify")
    with Lab(run, progress) as lab:
        preflight(lab)
        checks.check_all(lab, thorough=True)
    return run


@dataclass(frozen=True)
class Examination:
    machine: Machine
    noise: float
    """The standard deviation of one process's rate between slices, as a share of its mean."""
    steal_share: float
    parallelism: Estimate | None
    profiler: str
    warnings: list[str]


def examine(progress: Progress) -> Examination:
    """Times the ceiling on CartPole with one process and with the whole budget."""
    runner.require_linux()
    cpus, other_cpus = read_budget().whole_cpus, hazards.busy_cpus()
    work = {"envs": "CartPole-v1", "backends": "bare", "num_envs": cpus, "workers": [1, cpus], "seconds": 0.5}
    run = runner.new_run(None, work, "doctor")
    with Lab(run, progress) as lab:
        preflight(lab)
        checks.check_all(lab)
        scheduler.run_rounds(lab, scheduler.planned_rounds(run), lambda _: None)
    for record in run.records.values():
        if record.failure:
            raise InputError(f"Even a plain loop over CartPole can't be measured here: {record.failure.reason}")
    alone, together = (run.record(run.plan.cases[end]).trials for end in (0, -1))
    rates = [n / s for trial in alone for n, s in zip(trial.slices.steps, trial.slices.elapsed_s, strict=True)]
    noise = statistics.stdev(rates) / statistics.fmean(rates)
    steal_share = statistics.fmean(trial.steal_share for trial in together)
    parallelism = comparison.paired(together, alone) if cpus > 1 else None
    warnings = list(hazards.hazards(run.machine, other_cpus))
    if noise > _NOISY:
        warnings.append(f"The machine's speed varies by {noise:.0%}, so intervals will be wide. Raise --rounds.")
    if steal_share > DISTURBING_STEAL_SHARE:
        warnings.append(f"The hypervisor takes {steal_share:.0%} of the CPU time. Use dedicated cores if you can.")
    if parallelism and parallelism.value < _POOR_PARALLELISM * run.machine.budget.cpus:
        warnings.append(
            f"{cpus} processes do only {parallelism.value:.1f} times the work of one, so parallel backends will "
            "gain less than the CPU count suggests. Add the backend bare to a run to see its ceiling."
        )
    return Examination(run.machine, noise, steal_share, parallelism, pyspy.state(), warnings)
