"""The search within a budget, on a fake clock and made-up trials."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import ROOT, made_up_run, noisy_trial
from vecbench.commands.run.dry_run import peak_memory_mb
from vecbench.measure import budgeted, runner
from vecbench.measure.harness import Harness
from vecbench.model import Budget, grouped
from vecbench.plan import estimates
from vecbench.stats.figures import measured
from vecbench.stats.ranking import rank
from vecbench.stats.rows import make_rows
from vecbench.storage import store

SHAPES = {
    "serial wins": lambda case: 1000 * case.num_envs**0.3 / (1 if case.backend == "dummy" else 5),
    "plateau": lambda case: 500 if case.backend == "dummy" else 950,
    "waits": lambda case: 200 * case.workers,
}
TUNING = budgeted.SearchGoal(margin=0.03, speedups=False, stops_early=True)


def simulate(run, true_rate, budget_s, seed=0, goal=None, noise=0.05):
    """Returns how long it took. Set-up takes as long as estimated, and the machine's speed drifts by stage."""
    generator, clock = np.random.default_rng(seed), SimpleNamespace(now_s=0.0)
    with patch.object(budgeted, "time", SimpleNamespace(monotonic=lambda: clock.now_s)):
        budgeted.narrow(Harness(run), budget_s)
        search, has_launchers = budgeted.Search(run, goal or budgeted.SearchGoal(), budget_s), False
        for phase in (search.survey, search.finals):
            for round_ in phase():
                clock.now_s += 0 if has_launchers else estimates.launchers_s(run)
                has_launchers = round_.keeps_launchers
                for cases in grouped(round_.cases, lambda case: case.env).values():
                    clock.now_s += estimates.group_setup_s(run, cases)
                    for group, stage in enumerate(round_.stages(cases)):
                        drift = generator.lognormal(0, 0.1)
                        for case in stage.cases:
                            seconds = max(stage.seconds, 2 * case.num_envs / true_rate(case))
                            made = noisy_trial(generator, true_rate(case) * drift, seconds, noise, case.num_envs)
                            phases_s = {"construction": estimates.setup_s(run, case, warm=True)}
                            place = {"round": round_.number, "group": group, "screening": stage.screening}
                            run.record(case).trials.append(replace(made, phases_s=phases_s, **place))
                            clock.now_s += seconds * budgeted.TURN_COST
    return clock.now_s


def candidates(**more):
    return made_up_run(backends=["dummy", "subproc"], num_envs=[2, 4, 8, 16], **more)


def ranking(run):
    return rank(run, measured(make_rows(run)))


@settings(max_examples=30)
@given(st.sampled_from(list(SHAPES)), st.integers(30, 300), st.integers(0, 10**6))
def test_the_pick_is_near_the_best_measured_afresh_and_in_time(shape, budget_s, seed):
    run = candidates(command="tune")
    assert simulate(run, SHAPES[shape], budget_s, seed, TUNING) <= 1.03 * budget_s
    pick = ranking(run).pick
    assert SHAPES[shape](pick.case) >= 0.9 * max(map(SHAPES[shape], run.plan.cases))
    assert not pick.figures.surveyed_only
    assert sum(not row.figures.surveyed_only for row in ranking(run).measured) == 2


def test_on_a_plateau_the_cheapest_is_picked():
    run = candidates(command="tune")
    simulate(run, SHAPES["plateau"], 120, goal=TUNING, noise=0.01)
    assert ranking(run).pick.case.workers == 2


def test_losers_get_little_time_and_a_run_uses_its_budget():
    run = candidates()
    assert simulate(run, SHAPES["waits"], 200) == pytest.approx(200, rel=0.03)
    seconds = {
        case.num_envs: sum(sum(trial.slices.elapsed_s) for trial in run.record(case).trials)
        for case in run.plan.cases
        if case.backend == "subproc"
    }
    assert seconds[16] > 3 * seconds[2] > 0


def test_choosing_among_equals_inflates_no_headline_and_drift_bends_no_curve():
    headlines, surveyed, covered = [], [], []
    for seed in range(60):
        run = candidates()
        simulate(run, SHAPES["plateau"], 60, seed, noise=0.25)
        best = ranking(run).standings[0].row
        headlines.append(best.figures.speedup.value / 1.9)
        covered.append(best.figures.speedup.low < 1.9 < best.figures.speedup.high)
        losers = [row for row in ranking(run).measured if row.figures.surveyed_only and row.case.backend == "subproc"]
        surveyed.append(np.log(np.mean([row.figures.rate.value for row in losers]) / best.figures.rate.value))
    assert np.mean(headlines) == pytest.approx(1, abs=0.015)
    assert np.mean(covered) >= 0.9
    assert np.std(surveyed) < 0.08  # The drift between the survey and the finals is 0.11.


@pytest.mark.parametrize("facts", [{"build_s": 10, "build_waits": True}, {"build_s": 10}, {"step_s": 0.3}])
def test_a_slow_env_gets_an_answer_in_time_and_the_budget_for_the_rest(facts):
    run = candidates(command="tune", budget=120)
    run.facts["synthetic"] = replace(run.facts["synthetic"], **facts)
    step_s = max(0.002, run.facts["synthetic"].step_s)
    assert simulate(run, lambda case: min(case.workers, run.machine.budget.cpus) / step_s, 100, goal=TUNING) < 110
    assert {standing.row.case.backend for standing in ranking(run).standings} == {"dummy", "subproc"}
    reasons = {row.reason for row in make_rows(run)} - {""}
    assert all(f"--budget {run.full_budget_s} " in reason for reason in reasons)
    assert reasons or "step_s" in facts


@pytest.mark.parametrize(("cpus", "memory_mb"), [(64, 16_000), (256, 16_000), (256, 500_000)])
def test_the_default_plan_fits_eight_minutes_and_half_the_memory_of_a_large_machine(cpus, memory_mb, monkeypatch):
    monkeypatch.setattr(runner, "read_budget", lambda: Budget(cpus, "test", memory_mb, "test"))
    run, reference = runner.new_run("default", {}), store.read(ROOT / "results/reference")
    run.facts, run.footprints, run.interfaces = reference.facts, reference.footprints, reference.interfaces
    assert peak_memory_mb(run) <= memory_mb / 2
    took_s = simulate(run, lambda case: min(case.workers, cpus) / run.facts[case.env].step_s, 280)
    assert took_s < 300 < run.plan.budget_s < 480
    assert len({(row.case.env, row.case.backend) for row in measured(make_rows(run)) if not row.case.ceiling}) == 18
