"""The setting `train`: its figures and advice from made-up turns, and then on the real PPO."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import made_up_run, measure, odd, one, trial
from vecbench.commands.run.findings import conclusion, publish
from vecbench.errors import InputError
from vecbench.report.sections import make_sections
from vecbench.stats.rows import columns, make_rows
from vecbench.storage import store

WOBBLES = (0.998, 1, 1.002, 1)


def trained(speedups, update_share):
    """`speedups` has each backend's for stepping, collecting, and collecting on one thread."""
    speedups = {"dummy": (1, 1, 1), **speedups}
    run = made_up_run(lambda case: [1000 * speedups[case.backend][0]] * 4, backends=list(speedups), workers=2)
    for case in run.plan.cases:
        record, is_reference = run.record(case), case.backend == "dummy"
        update_s = update_share / (1 - update_share) / 500 if is_reference else None
        for trials, speedup in zip(
            (record.collecting, record.collecting_on_one_thread), speedups[case.backend][1:], strict=True
        ):
            rates = [500 * speedup * (1 if is_reference else wobble) for wobble in WOBBLES]
            trials += [replace(trial(number, rate), update_s=update_s) for number, rate in enumerate(rates)]
    return run


def said(speedups, update_share):
    run = trained(speedups, update_share)
    (section,) = make_sections(run, make_rows(run))
    return conclusion(run, section)


@given(st.floats(0.2, 8), st.floats(0.01, 0.99))
def test_training_gains_as_amdahls_law_has_it(speedup, update_share):
    run = trained({"subproc": (2, speedup, 1)}, update_share)
    reference, row = (columns(run, row) for row in make_rows(run))
    assert (reference["training_speedup"], row["collecting_speedup"]) == (1, pytest.approx(speedup, rel=1e-3))
    assert row["training_speedup"] == pytest.approx(1 / (update_share + (1 - update_share) / speedup), rel=1e-3)
    assert row["training_speedup_low"] < row["training_speedup"] < row["training_speedup_high"]


def test_a_gain_in_training_stands_beside_that_in_stepping():
    first, *rest = said({"sharded-sb3": (2, 1.5, 1.5)}, 0.5)
    assert first.startswith("sharded-sb3 steps 2.00x as fast as dummy and trains PPO 1.20x (")
    assert "With Stable-Baselines3, use sharded-sb3, 8 envs on 2 workers." in rest
    assert "OneThreadCallback" not in str(rest)


@pytest.mark.parametrize(
    ("on_one_thread", "update_share", "remedy", "advice"),
    [
        (1.5, 0.5, "one torch thread while collecting brings sharded-sb3 to 1.20x", "with that line"),
        (1, 0.8, "the update takes 80% of the time", "keep dummy"),
        (1, 0.2, "the policy and the update take 60%", "keep dummy"),
    ],
)
def test_a_gain_that_vanishes_is_in_the_first_sentence_with_what_would_help(
    on_one_thread, update_share, remedy, advice
):
    first, *rest = said({"sharded-sb3": (1.9, 1, on_one_thread)}, update_share)
    assert first.startswith("sharded-sb3 steps 1.90x as fast as dummy but trains no faster (1.00x)")
    assert (remedy in first, ". " in first, advice in str(rest)) == (True, False, True)
    assert ("OneThreadCallback" in str(rest)) == (on_one_thread > 1)


def test_the_advice_follows_training_and_not_stepping():
    rest = str(said({"subproc": (3, 0.8, 0.8), "sharded-sb3": (2, 1.3, 1.3), "envpool": (2.5, 1.6, 1.6)}, 0.5))
    assert "With Stable-Baselines3, use envpool" in rest
    assert "For those, use sharded-sb3" in rest


def test_a_gain_that_too_few_rounds_leave_open_is_not_denied():
    run = trained({"sharded-sb3": (2, 1.5, 1.5)}, 0.2)
    for rates, record in zip(([500, 500], [650, 900]), run.records.values(), strict=True):
        update_s = record.collecting[0].update_s
        record.collecting[:] = [replace(trial(number, rate), update_s=update_s) for number, rate in enumerate(rates)]
        record.collecting_on_one_thread[:] = record.collecting
    first, *rest = conclusion(run, *make_sections(run, make_rows(run)))
    assert ("not clearly faster" in first, "would tell" in first) == (True, True)
    assert "With Stable-Baselines3, keep dummy until a longer run shows a gain from sharded-sb3." in rest


def test_only_ppo_is_a_trainer():
    with pytest.raises(InputError, match="Expected ppo or none, not 'sac'"):
        made_up_run(train="sac")


@pytest.mark.slow
def test_on_the_real_ppo(tmp_path):
    waits = {"id": "synthetic", "name": "waits", "kwargs": {"step_ms": 25, "sleep": True}}
    masked = odd("Masked") | {"actions": "mask-method:action_masks", "backends": ["dummy", "sharded-sb3"]}
    backends = ["dummy", "sharded-sb3", "gym-sync", "sharded"]
    results = measure(tmp_path, envs=[waits, masked], backends=backends, num_envs=4, workers=4, train="ppo")
    summary, run = results.summary[results.summary.env == "waits"], store.read(results.folder)
    dummy, ours, gymnasiums, same_class = (one(summary, backend=name) for name in backends)
    assert (dummy.training_speedup, summary.training_speedup.notna().tolist()) == (1, [True, True, False, True])
    assert 1 < ours.training_speedup == same_class.training_speedup < ours.collecting_speedup
    assert (ours.one_thread_collecting_speedup > 1, gymnasiums.status) == (True, "ok")
    assert "PPO was not trained on Masked: PPO knows no action masks." in run.warnings
    publish(results.folder)
    assert ">Training PPO<" in (results.folder / "overview.svg").read_text()
