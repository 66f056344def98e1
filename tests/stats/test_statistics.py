import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

from simulated_rounds import coverage
from support import made_up_run, trial
from vecbench.report.answer import answer
from vecbench.report.sections import make_sections
from vecbench.stats import comparison, intervals
from vecbench.stats.rows import make_rows
from vecbench.training import figures
from vecbench.training.records import PARTS, Training

positive = st.lists(st.floats(0.01, 100), min_size=2, max_size=10)


def section(run):
    (only,) = make_sections(run, make_rows(run))
    return only


def test_a_rate_is_total_steps_over_total_time():
    phases_s = dict.fromkeys(PARTS, 0.025)
    quick, slow = Training(0, 100, 50, 0.1, phases_s), Training(1, 100, 50, 0.3, phases_s)
    assert figures.rate(figures.as_watch([quick, slow])).value == pytest.approx(500)
    assert figures.rate(figures.as_watch([quick])) == intervals.Estimate(pytest.approx(1000), None, None)


def test_the_interval_is_students_on_the_log_scale():
    ratios = [1.1, 1.3, 0.9, 1.25, 1.2]
    found = intervals.ratio(ratios)
    assert (found.low, found.high) == pytest.approx(np.exp(ttest_1samp(np.log(ratios), 0).confidence_interval()))


def test_intervals_cover_the_truth_95_times_in_100():
    samples = np.random.default_rng(0).lognormal(0, 0.1, (2000, 5))
    assert np.mean([(found := intervals.ratio(row.tolist())).low < 1 < found.high for row in samples]) == pytest.approx(
        0.95, abs=0.015
    )


@pytest.mark.parametrize("rounds", [2, 3, 4, 6, 12])
@pytest.mark.parametrize("spread", [0.01, 0.05, 0.1])
def test_a_speedups_interval_holds_the_truth_however_processes_differ(rounds, spread):
    assert coverage(rounds, spread, repeats=400) >= 0.93


@given(positive)
def test_a_ratio_and_its_inverse_agree(ratios):
    forward, backward = intervals.ratio(ratios), intervals.ratio([1 / ratio for ratio in ratios])
    assert (forward.value * backward.value, forward.low * backward.high) == pytest.approx((1, 1))
    assert not (intervals.is_slower(forward) and intervals.is_slower(backward))


@given(positive)
def test_drift_between_rounds_cancels_in_a_speedup(drift):
    ours, theirs = ([trial(n, rate * d) for n, d in enumerate(drift)] for rate in (300, 100))
    found = comparison.paired(ours, theirs)
    assert (found.low, found.value, found.high) == pytest.approx((3, 3, 3))


def test_a_case_is_paired_with_the_reference_of_its_own_group():
    reference = [trial(0, 100, group=0), trial(0, 50, group=1)]
    assert comparison.paired([trial(0, 100, group=1)], reference).value == pytest.approx(2)
    assert comparison.rate(reference).low is None  # Two trials, but one round.


def test_finalists_are_judged_on_fresh_trials_alone():
    assert comparison.rate([trial(0, 900, screening=True), trial(1, 100), trial(2, 100)]).value == pytest.approx(100)


def test_on_a_plateau_the_pick_is_its_start_and_never_a_case_measured_far_below():
    plateau = {1: [1000] * 3, 2: [1920] * 3, 4: [1950] * 3, 8: [1930] * 3}
    for rates in (plateau, plateau | {1: [200, 1100, 6000]}):
        found = section(
            made_up_run(lambda case, rates=rates: rates[case.workers], backends="envpool", workers=[1, 2, 4, 8])
        )
        assert found.ranking.pick.case.workers == 2


@pytest.mark.parametrize(
    ("second", "start"),
    [
        ([200, 201, 199], "Fastest: subproc"),
        ([101, 101, 101], "Tie between subproc and dummy. Slightly"),
        ([400, 90, 600], "Tie between subproc and dummy, but only because the figures are too noisy"),
        ([200], "Fastest so far"),
    ],
)
def test_a_winner_needs_the_intervals_support_and_is_never_the_ceiling(second, start):
    rates = {"dummy": [100] * len(second), "subproc": second, "bare": [1000] * len(second)}
    run = made_up_run(lambda case: rates[case.backend], backends=list(rates), workers=8)
    assert answer(run, section(run))[0].startswith(start)
    assert section(run).measured[0].figures.ceiling_share == pytest.approx(0.1)


def test_a_disturbed_round_is_flagged_and_kept():
    run = made_up_run(lambda _: [100], backends="dummy")
    run.record(run.plan.cases[0]).trials.append(trial(1, 50, steal_share=0.4))
    (row,) = make_rows(run)
    assert (row.figures.rounds, "hypervisor" in row.warnings[0]) == (2, True)


@pytest.mark.parametrize(("reset_s", "warns"), [(0.5, True), (0.001, False)])
def test_unseen_resets_give_a_warning_only_if_they_are_costly(reset_s, warns):
    run = made_up_run(lambda _: [1000], backends="dummy")
    (record,) = run.records.values()
    record.reset_s, record.trials[0].slices.episodes[0] = reset_s, 0
    assert any("leaves out resets" in text for text in make_rows(run)[0].warnings) == warns
