"""The pipelines of `vecbench verify` and `vecbench doctor`. Neither stores anything."""

import statistics
from dataclasses import dataclass

from vecbench.errors import InputError
from vecbench.measure import checks, machine_warnings, runner, scheduler
from vecbench.measure.harness import Harness, Progress
from vecbench.measure.preflight import preflight
from vecbench.measure.profiling import pyspy
from vecbench.model.machine import DISTURBING_STEAL_SHARE, Machine
from vecbench.plan.budget import read_budget
from vecbench.stats import comparison
from vecbench.stats.intervals import Estimate

_NOISY, _POOR_PARALLELISM = 0.1, 0.75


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
    cpus, other_cpus = read_budget().whole_cpus, machine_warnings.busy_cpus()
    work = {"envs": "CartPole-v1", "backends": "bare", "num_envs": cpus, "workers": [1, cpus], "seconds": 0.5}
    run = runner.new_run(None, work, "doctor")
    with Harness(run, progress) as harness:
        preflight(harness)
        checks.check_all(harness)
        scheduler.run_rounds(harness, scheduler.planned_rounds(run), lambda _: None)
    for record in run.records.values():
        if record.failure:
            raise InputError(f"Even a plain loop over CartPole can't be measured here: {record.failure.reason}")
    alone, together = (run.record(run.plan.cases[end]).trials for end in (0, -1))
    rates = [n / s for trial in alone for n, s in zip(trial.slices.steps, trial.slices.elapsed_s, strict=True)]
    noise = statistics.stdev(rates) / statistics.fmean(rates)
    steal_share = statistics.fmean(trial.steal_share for trial in together)
    parallelism = comparison.paired(together, alone) if cpus > 1 else None
    warnings = list(machine_warnings.machine_warnings(run.machine, other_cpus))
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
