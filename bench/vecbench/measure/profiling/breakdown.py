"""Adds samples and threads' CPU time up to shares. No I/O."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from vecbench.measure.profiling.activities import CALLER, WORKERS, Sample
from vecbench.model import Activity, Breakdown, ThreadTime, grouped

Usage = Mapping[tuple[int, int], tuple[str, float]]
"""Each thread's name and share of a CPU, by process and thread id."""
_LEADING, _BUSY_SHARE = 5, 0.005


def pool_threads(usage: Usage, caller_pid: int, count: int) -> list[int]:
    """A native backend's threads, which py-spy never samples: the caller's busiest besides its own."""
    others = [(share, thread) for (pid, thread), (_, share) in usage.items() if pid == caller_pid != thread]
    return [thread for share, thread in sorted(others, reverse=True)[:count] if share > _BUSY_SHARE]


def _sampled(role: str, samples: list[Sample], cpu: Mapping[int, float]) -> Breakdown:
    total = sum(sample.stack.count for sample in samples)
    activities, functions = defaultdict[str, float](float), defaultdict[str, float](float)
    for sample in samples:
        activities[sample.activity] += sample.stack.count
        if sample.activity is not Activity.WAITING:
            functions[sample.stack.frames[-1].label] += sample.stack.count
    threads = {sample.stack.thread for sample in samples}
    return Breakdown(
        role=role,
        threads=len(threads),
        samples=round(total),
        shares={str(activity): round(activities[activity] / total, 4) for activity in Activity},
        leading=[
            (name, round(count / total, 4))
            for name, count in sorted(functions.items(), key=lambda item: -item[1])[:_LEADING]
        ],
        cpu_cores=round(sum(cpu.get(thread, 0) for thread in threads), 3),
    )


def reweighted(detailed: list[Sample], fair: list[Sample]) -> list[Sample]:
    """The stacks of `detailed`, in the amounts that `fair` found for each role and activity."""
    stacks = grouped(detailed, lambda sample: (sample.role, sample.activity))
    result = []
    for key, own in grouped(fair, lambda sample: (sample.role, sample.activity)).items():
        shown = stacks.get(key, own)
        factor = sum(sample.stack.count for sample in own) / sum(sample.stack.count for sample in shown)
        result += [replace(each, stack=replace(each.stack, count=each.stack.count * factor)) for each in shown]
    return result


def summarise(samples: list[Sample], usage: Usage, pool: list[int]) -> tuple[list[Breakdown], list[ThreadTime]]:
    cpu = {thread: share for (_, thread), (_, share) in usage.items()}
    by_role = grouped(samples, lambda sample: sample.role)
    breakdowns = [_sampled(role, by_role[role], cpu) for role in (CALLER, WORKERS) if role in by_role]
    if pool:
        cores = sum(cpu[thread] for thread in pool)
        busy = round(min(1, cores / len(pool)), 4)
        shares = {str(activity): 0.0 for activity in Activity} | {"env_step": busy, "waiting": round(1 - busy, 4)}
        breakdowns.append(Breakdown(WORKERS, len(pool), 0, shares, [], round(cores, 3)))
    roles = {sample.stack.thread: sample.role for sample in samples} | dict.fromkeys(pool, WORKERS)
    threads = [
        ThreadTime(roles.get(thread, "other"), name, round(share, 3))
        for (_, thread), (name, share) in usage.items()
        if thread in roles or share > _BUSY_SHARE
    ]
    return breakdowns, threads
