"""Derives one row of figures a case."""

import json
from dataclasses import replace
from typing import Any

from vecbench.model import Case, Run, Status, bin_ms, grouped
from vecbench.stats import case_warnings, comparison, intervals, level, training
from vecbench.stats.comparison import Level
from vecbench.stats.figures import Figures, Gain, Row
from vecbench.stats.intervals import Estimate


def _own_figures(run: Run, case: Case, common: Level) -> Figures:
    record = run.record(case)
    trials = comparison.counted_trials(record.trials)
    bins = comparison.latency_bins(trials)

    def total(name: str) -> Any:
        return sum(sum(getattr(trial.slices, name)) for trial in trials)

    rate, episodes = comparison.rate(trials, common), total("episodes")
    facts = run.facts[case.env]
    return Figures(
        rounds=len({trial.round for trial in trials}),
        rate=rate,
        fps=rate.times(facts.frame_skip),
        agent_rate=rate.value * facts.agents if facts.agents else None,
        steps=total("steps"),
        calls=total("calls"),
        episodes=episodes,
        episode_steps=total("episode_steps") / episodes if episodes else None,
        step_p50_ms=bin_ms(intervals.quantile(bins, 0.5)),
        step_p99_ms=bin_ms(intervals.quantile(bins, 0.99)),
        reset_ms=None if record.reset_s is None else record.reset_s * 1000,
        cpu_cores=total("cpu_s") / total("elapsed_s"),
        setup_s=sum(record.cold.phases_s.values()) if record.cold else None,
        memory_mb=record.cold.memory_mb if record.cold else None,
        surveyed_only=trials[0].screening,
    )


def levels(run: Run) -> dict[str, Level]:
    """By env."""
    by_env = grouped(run.live(run.plan.cases), lambda case: case.env)
    return {env: level.of([run.record(case).trials for case in cases]) for env, cases in by_env.items()}


def _compared(run: Run, peers: list[Case], common: Level) -> dict[str, Figures]:
    """Figures for measured cases of one env, size and policy cost."""
    own = {case.case_id: _own_figures(run, case, common) for case in peers}
    by_rate = sorted(peers, key=lambda case: own[case.case_id].rate.value)
    ceilings = {case.python: case for case in by_rate if case.ceiling}
    (reference,) = run.references(peers).values()
    for case in [case for case in peers if not run.difference(case)]:
        trials, ceiling = run.record(case).trials, ceilings.get(case.python) or ceilings.get(None)
        share = comparison.paired(trials, run.record(ceiling).trials) if ceiling else None
        own[case.case_id] = replace(
            own[case.case_id],
            reference=reference,
            speedup=comparison.paired(trials, run.record(reference).trials),
            ceiling_share=share.value if share else None,
            in_ppo=training.in_ppo(run, case, peers),
        )
    return own


def _why_unmeasured(run: Run, case: Case) -> str:
    if run.record(case).profile:
        return "a profile gives no rates."
    if case.env not in run.facts:  # Its env was never built outside the script.
        return "it was watched inside the script, and not timed alone."
    remedy = " Raise --budget." if run.finished and run.plan.budget_s else ""
    return f"the run ended before this case was measured.{remedy}"


def make_rows(run: Run) -> list[Row]:
    done = [case for case in run.live(run.plan.cases) if run.record(case).trials]
    figures: dict[str, Figures] = {}
    peer_groups = grouped(done, lambda case: case.peers)
    ceiling_workers, by_env = {}, levels(run)
    for key, peers in peer_groups.items():
        figures |= _compared(run, peers, by_env[peers[0].env])
        ceiling_workers[key] = max((case.workers for case in peers if case.ceiling), default=0)
    rows = []
    for case in run.plan.cases:
        if failure := run.record(case).failure:
            rows.append(Row(case, failure.status, failure.reason))
        elif found := figures.get(case.case_id):
            warnings = case_warnings.for_case(run, case, found, ceiling_workers[case.peers])
            rows.append(Row(case, Status.OK, warnings=list(warnings), figures=found))
        else:
            rows.append(Row(case, Status.SKIPPED, _why_unmeasured(run, case)))
    return rows


def bounds(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    parts = (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), parts, strict=True))


def _gains(prefix: str, gain: Gain | None) -> dict[str, float | None]:
    collecting, whole = (gain.collecting, gain.training) if gain else (None, None)
    return bounds(f"{prefix}collecting_speedup", collecting) | bounds(f"{prefix}training_speedup", whole)


def columns(run: Run, row: Row) -> dict[str, Any]:
    """The row as summary.csv has it. These names are public."""
    case, figures, facts = row.case, row.figures, run.facts.get(row.case.env)
    wrappers_s, ppo = run.record(case).vector_wrappers_s, figures.in_ppo if figures else None

    def plain(*names: str) -> dict[str, Any]:
        return {name: getattr(figures, name, None) for name in names}

    return {
        "case_id": case.case_id,
        "env": case.env,
        "env_options": run.plan.workloads[case.env].env.options,
        "backend": case.backend,
        "backend_options": json.dumps(case.backend_options, sort_keys=True) if case.backend_options else "",
        "num_envs": case.num_envs,
        "workers": case.workers,
        "start_method": case.start_method or "",
        "policy_ms": case.policy_ms,
        "frame_skip": facts.frame_skip if facts else None,
        "rounds": figures.rounds if figures else 0,
        "status": str(row.status),
        "ranked": int(run.is_ranked(case)) if figures else None,
        "reason": row.reason,
        "warnings": "; ".join(row.warnings),
        **bounds("steps_per_s", figures.rate if figures else None),
        "fps": figures.fps.value if figures else None,
        "reference": figures.reference.case_id if figures and figures.reference else "",
        **bounds("speedup", figures.speedup if figures else None),
        **plain("ceiling_share", "steps", "calls", "episodes", "episode_steps", "step_p50_ms", "step_p99_ms"),
        **plain("reset_ms", "setup_s", "cpu_cores", "memory_mb"),
        "memory_kind": run.machine.memory_kind if row.figures and row.figures.memory_mb else "",
        "python": case.python or "",
        "agent_steps_per_s": figures.agent_rate if figures else None,
        "vector_wrappers_ms": 1000 * sum(cost_s for _, cost_s in wrappers_s) if figures and wrappers_s else None,
        "compile_s": run.record(case).compile_s if figures else None,
        **_gains("", ppo.usual if ppo else None),
        **_gains("one_thread_", ppo.one_thread if ppo else None),
    }


def own_rows(run: Run) -> dict[tuple[object, ...], Row]:
    own = {case.case_id for case in run.own_cases}
    return {row.case.place: row for row in make_rows(run) if row.case.case_id in own}
