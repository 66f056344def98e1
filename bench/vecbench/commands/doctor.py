"""`vecbench doctor`: what this machine gives, and what would distort a run. It stores nothing."""

import statistics

from vecbench.errors import InputError
from vecbench.host import interference, machine_warnings
from vecbench.host.budget import read_budget
from vecbench.measure import checks, runner, scheduler
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.profiling import pyspy
from vecbench.measure.progress import Progress
from vecbench.model import DISTURBING_STEAL_SHARE
from vecbench.report.document import Document, Paragraph, Table, Tone
from vecbench.report.wording import with_interval
from vecbench.stats import comparison

_NOISY, _POOR_PARALLELISM = 0.1, 0.75


def examine(progress: Progress) -> Document:
    """Times the ceiling on CartPole with one process and with the whole budget."""
    cpus, other_cpus = read_budget().whole_cpus, interference.busy_cpus()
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
    stolen = [trial.steal_share for trial in together if trial.steal_share is not None]
    steal_share = statistics.fmean(stolen) if stolen else None
    parallelism = comparison.paired(together, alone) if cpus > 1 else None
    warnings = list(machine_warnings.machine_warnings(run.machine, other_cpus))
    if noise > _NOISY:
        warnings.append(f"The machine's speed varies by {noise:.0%}, so intervals will be wide. Raise --rounds.")
    if steal_share and steal_share > DISTURBING_STEAL_SHARE:
        warnings.append(f"The hypervisor takes {steal_share:.0%} of the CPU time. Use dedicated cores if you can.")
    if parallelism and parallelism.value < _POOR_PARALLELISM * run.machine.budget.cpus:
        warnings.append(
            f"{cpus} processes do only {parallelism.value:.1f} times the work of one, so parallel backends will "
            "gain less than the CPU count suggests. Add the backend bare to a run to see its ceiling."
        )
    machine, budget = run.machine, run.machine.budget
    gain = parallelism and f"{cpus} independent processes do {with_interval(parallelism, ratio=True)} the work of one"
    theft = "steal time is not known here" if steal_share is None else f"{steal_share:.1%} of CPU time stolen"
    facts = {
        "CPU": f"{machine.cpu}: {machine.logical_cpus} logical, {machine.physical_cores or 'unknown'} physical",
        "CPU budget": f"{budget.cpus:g}, from {budget.cpus_source}",
        "Memory budget": f"{budget.memory_mb:,.0f} MB, from {budget.memory_source}",
        "Noise": f"{noise:.1%} between slices of the same work; {theft}",
        "Real parallelism": gain or "none: the budget is one CPU",
        "py-spy": pyspy.state(),
        "System": machine.system,
    }
    closing = [Paragraph(f"Warning: {text}", Tone.WARNING) for text in warnings]
    table = Table(["", "this machine"], list((facts | machine.versions).items()))
    return Document([table, *(closing or [Paragraph("Nothing was found that would distort a run.")])])
