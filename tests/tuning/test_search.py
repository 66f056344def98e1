"""The search, on a fake clock and made-up trials."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import made_up_run, trial
from vecbackends.protocol import Api
from vecbench import InputError
from vecbench.commands.tune import search
from vecbench.commands.tune.pipeline import choose_trainer, plan_search
from vecbench.measure import estimates
from vecbench.model.figures import measured
from vecbench.results.rows import make_rows
from vecbench.stats.ranking import rank

SHAPES = {
    "serial wins": lambda case: 1000 * case.num_envs**0.3 / (1 if case.backend == "dummy" else 5),
    "plateau": lambda case: 500 if case.backend == "dummy" else 950,
    "waits": lambda case: 200 * case.workers,
}


def simulate(true_rate, budget_s, seed):
    run = made_up_run(command="tune", backends=["dummy", "subproc", "bare"], num_envs=[2, 4, 8, 16], workers=2)
    generator, left, rounds = np.random.default_rng(seed), [budget_s], []
    for round_ in search.search(run, lambda: left[0], lambda _: 5):
        rounds.append(round_)
        left[0] -= estimates.launchers_s(run) + round_.estimate_s(run, round_.cases)
        drift = generator.lognormal(0, 0.2)
        for case in round_.cases:
            rate = 1e9 if case.ceiling else true_rate(case) * drift * generator.lognormal(0, 0.02)
            run.record(case).trials.append(trial(round_.number, rate, screening=round_.screening))
    return run, rounds, left[0]


@settings(max_examples=30)
@given(st.sampled_from(list(SHAPES)), st.integers(30, 300), st.integers(0, 10**6))
def test_the_pick_is_near_the_best_confirmed_and_in_time(shape, budget_s, seed):
    run, rounds, left_s = simulate(SHAPES[shape], budget_s, seed)
    pick = rank(run, measured(make_rows(run))).cheapest
    assert SHAPES[shape](pick.case) >= 0.95 * max(SHAPES[shape](c) for c in run.plan.cases if not c.ceiling)
    assert left_s >= 5
    assert not pick.case.ceiling
    assert pick.figures.rounds == sum(not round_.screening for round_ in rounds) >= 2
    assert len(rounds[-1].cases) <= 6 < len(rounds[0].cases)
    assert {case.backend for case in rounds[-1].cases} == {"dummy", "subproc"}


def test_on_a_plateau_the_cheapest_is_picked():
    runs = [simulate(SHAPES["plateau"], 120, seed)[0] for seed in range(10)]
    assert [rank(run, measured(make_rows(run))).cheapest.case.workers for run in runs] == [2] * 10


def test_the_trainer_chooses_the_backends_and_fixed_axes_stay_fixed():
    def cases(trainer=None, **flags):
        run = plan_search("CartPole-v1", flags, choose_trainer(trainer, flags.get("backends")))
        return run.live(run.plan.cases)

    assert {case.backend for case in cases()} == {"dummy", "subproc", "envpool", "sharded"}
    lockstep = {"gym-sync", "gym-async", "envpool-native", "gym-native", "ale", "sharded"}
    assert {case.backend for case in cases(Api.GYMNASIUM)} == lockstep
    assert {case.num_envs for case in cases(num_envs=6)} == {6}
    assert {case.workers for case in cases(workers=3) if case.backend != "dummy"} == {3}
    assert {(case.num_envs, case.workers) for case in cases(num_envs=8, envs_per_worker=4)} == {(8, 1), (8, 2)}
    for flags, message in [({"backends": "gym-sync"}, "not a backend for sb3"), ({"backends": "bare"}, "ceiling")]:
        with pytest.raises(InputError, match=message):
            cases(Api.SB3, **flags)
