"""What a reader should know before trusting a case's figures."""

from collections.abc import Iterator

from vecbench.model import DISTURBING_STEAL_SHARE, Case, Run, is_busy
from vecbench.stats.comparison import counted_trials
from vecbench.stats.figures import Figures

OVERSUBSCRIBED = "oversubscribed: more workers than the CPU budget"
_UNSEEN_RESET_SHARE = 0.02
_TINY_EPISODE_STEPS = 5


def for_case(run: Run, case: Case, figures: Figures, ceiling_workers: int) -> Iterator[str]:
    """Cases that share a problem get the same words, so that reports can say them once."""
    record, facts, machine = run.record(case), run.facts[case.env], run.machine
    trials = counted_trials(record.trials)
    yield from record.warnings
    if case.batch_size:
        yield "ranked apart: a call returns whichever envs finished first, which is another workload than lockstep"
    if difference := run.difference(case):
        yield f"not comparable, so not ranked: {difference}"
    if machine.tracer:
        yield f"taken under a tracer ({machine.tracer})"
    if case.workers > machine.budget.cpus:
        yield f"{OVERSUBSCRIBED} of {machine.budget.cpus:g}"
    if run.lacks_cpus(case):
        yield "its caller spins too, and had no CPU of its own, so this figure says nothing of a larger machine"
    if figures.episodes == 0 and record.reset_s and not any(trial.episode_ends for trial in trials):
        # An episode lasts at least as long as the trial that didn't see it end.
        episode_calls = max(facts.episode_steps or 0, *(sum(trial.slices.calls) for trial in trials))
        if record.reset_s > _UNSEEN_RESET_SHARE * episode_calls * case.num_envs / figures.rate.value:
            yield (
                "no episode ended while timing, so the rate leaves out resets, which could lower it by over 2%: "
                + ("raise --budget" if run.plan.adapts or run.command == "gate" else "raise --seconds")
            )
    if figures.episode_steps and figures.episode_steps < _TINY_EPISODE_STEPS:
        yield (
            f"episodes are tiny (under {_TINY_EPISODE_STEPS} steps), so this is largely a rate of resets: "
            "if illegal actions end them, use --actions"
        )
    elif facts.mask_hint and run.plan.workloads[case.env].env.actions == "random":
        yield f"random actions ignore the env's mask, which may change its work: try --actions {facts.mask_hint}"
    if any((trial.steal_share or 0) > DISTURBING_STEAL_SHARE for trial in trials):
        yield f"disturbed: in some round the hypervisor took over {DISTURBING_STEAL_SHARE:.0%} of the CPU time"
    if any(is_busy(trial.other_cpus, machine) for trial in trials):
        yield "disturbed: in some round other programs were using the CPUs"
    if (figures.ceiling_share or 0) > 1 and case.workers > ceiling_workers and not case.native:
        yield "the ceiling was measured with fewer workers than this case has"
    if trials[0].screening and not run.plan.adapts:
        yield "screened only, in short trials"
