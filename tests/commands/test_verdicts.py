"""The gate's statistics, and what it says of made-up trials."""

import json
import math
import random
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import ROOT, invoke, made_up_run, trial
from vecbench import InputError
from vecbench.commands.compare import unpaired
from vecbench.commands.gate import pairing
from vecbench.commands.gate.findings import judge
from vecbench.commands.gate.records import GateRun, Gating
from vecbench.model import Failure, Slices, Status
from vecbench.model.pairs import PairNotes
from vecbench.plan.tolerances import Tolerances
from vecbench.report import changes as output
from vecbench.report.job_summary import add_to_job_summary
from vecbench.stats import sequential
from vecbench.stats.sequential import Verdict
from vecbench.storage import store

BACKENDS = ["gym-sync", "gym-async"]


def wobbly(rate, count=10, spread=0.01):
    generator = random.Random(rate)
    return [rate * math.exp(generator.gauss(0, spread)) for _ in range(count)]


def in_turns(one):
    """The same turn four times, so that resets follow its episodes."""
    slices = Slices(*(4 * column for column in astuple(one.slices)))
    return replace(one, slices=slices, phases_s=dict.fromkeys(("import", "construction", "reset", "first step"), 0.1))


def gated(rates, **settings):
    run = made_up_run(rates, "gate", backends=BACKENDS, **settings)
    pairings = pairing.add_twins(run, {key: (loss, 20) for key, loss in Tolerances.parse([]).by_case(run).items()})
    run = GateRun(**vars(run), gating=Gating("main", "0" * 40, run.machine.versions, False, False, pairings, []))
    for case, twin, _ in run.pairs():
        run.facts[twin.env] = run.facts[case.env]
        run.record(twin).trials = [trial(number, 1000) for number in range(len(run.record(case).trials))]
    for record in run.records.values():
        record.trials = [in_turns(own) for own in record.trials]
    return run


def with_memory(base_mb, *candidate_mb):
    """A gate whose long pairs saw so much growth for each million steps."""
    run = gated(lambda _: wobbly(1001))
    for _, _, own in run.pairs():
        for growth_mb in candidate_mb:
            memory_mb = [(turns, (50 + base_mb * turns / 1000, 50 + growth_mb * turns / 1000)) for turns in (2, 3, 4)]
            own.notes.append(PairNotes(True, False, memory_mb, (60, 60), None))
    return run


def look(ratios):
    def interval(pairs):
        return sequential.interval(np.log(ratios[:pairs]).tolist(), [0] * pairs)

    estimate, used = sequential.look(interval, len(ratios), sequential.LOOKS, 0.1)
    return estimate, sequential.verdict(estimate, 0.1), used


def compared(before, after, **options):
    options = {"speedups": False, "allow_missing": False, "strict": False} | options
    return unpaired.compare(before, after, Tolerances.parse([]), **options)


def stored(rates=lambda _: wobbly(1000), **settings):
    return made_up_run(rates, **{"backends": BACKENDS} | settings)


@pytest.mark.parametrize("outcome_of", [lambda r: judge(gated(r)), lambda r: compared(stored(), stored(r))])
@pytest.mark.parametrize(
    ("rates", "verdicts", "code", "words"),
    [
        (lambda _: wobbly(1001), ["pass", "pass"], 0, "Pass"),
        (lambda c: wobbly(700 if c.workers > 1 else 999), ["pass", "regression"], 1, "in synthetic: gym-async"),
        (lambda _: wobbly(700), ["regression", "regression"], 1, "in synthetic: gym-sync"),
        (lambda _: [150, 2400] * 20, ["inconclusive", "inconclusive"], 0, "spans the tolerance"),
        (lambda _: [1000], ["inconclusive", "inconclusive"], 2, "Nothing could be compared"),
    ],
    ids=["identical", "one slower", "all slower", "huge spread", "a single sample"],
)
def test_verdicts(outcome_of, rates, verdicts, code, words):
    outcome = outcome_of(rates)
    assert ([finding.verdict for finding in outcome.findings], outcome.exit_code) == (verdicts, code)
    assert words in " ".join([output.headline(outcome), *output.notes(outcome)])
    assert replace(outcome, strict=True).exit_code == (3 if "inconclusive" in verdicts and not code else code)


def test_too_few_pairs_say_so_and_none_is_no_comparison():
    assert "after 1 pair, and the next verdict needs 4" in judge(gated(lambda _: [1000])).findings[0].reason
    assert "single round" in compared(stored(), stored(lambda _: [1000])).findings[0].reason
    assert judge(gated(lambda _: [])).exit_code == 2


def test_a_budget_that_could_never_show_a_regression_is_an_error_that_names_one_that_could():
    run = gated(lambda _: [500], budget=13)
    run.elapsed_s = 2
    assert (judge(run).exit_code, "About --budget 30 would" in judge(run).findings[0].reason) == (2, True)


def test_a_candidate_that_breaks_after_good_pairs_fails():
    run = gated(lambda _: wobbly(1000))
    run.record(run.plan.cases[0]).failure = Failure(Status.FAILED, "boom")
    assert (judge(run).verdict, judge(run).exit_code) == ("broken", 1)


def test_new_lost_and_unshared_cases():
    one, two = stored(), stored(envs=["synthetic", "CartPole-v1"])
    assert (compared(one, two).verdict, compared(one, two).findings[-1].verdict) == ("pass", "new")
    assert [compared(two, one, allow_missing=allow).exit_code for allow in (False, True)] == [1, 0]
    apart = compared(one, stored(envs="CartPole-v1"), allow_missing=True)
    assert (apart.exit_code, "share no case" in apart.warnings[0]) == (2, True)
    assert "no figures" in compared(stored(lambda _: []), one).findings[0].reason
    assert compared(stored(lambda _: []), one).exit_code == 2


def test_another_machine_or_workload_leaves_only_speedups():
    before, after = stored(lambda c: wobbly(1000 * c.workers)), stored(lambda c: wobbly(500 + 250 * (c.workers > 1)))
    after.machine = replace(after.machine, cpu="another", versions=after.machine.versions | {"numpy": "9"})
    rates, speedups = compared(before, after), compared(before, after, speedups=True)
    assert (rates.verdict, speedups.verdict) == ("inconclusive", "regression")
    assert all(text in " ".join(output.notes(rates)) for text in ("machine differs", "numpy", "--speedups"))
    heavier = compared(before, stored(kwargs={"step_ms": 1}))
    assert (heavier.verdict, "workload differs" in heavier.findings[0].warnings[0]) == ("inconclusive", True)


def test_runs_in_a_suspicious_order_are_pointed_out():
    older, newer = replace(stored(), started="2026-01-01"), replace(stored(), started="2026-01-02")
    assert compared(older, newer).warnings == []
    assert ("swap them" in compared(newer, older).warnings[0], "same run" in compared(older, older).warnings[0]) == (
        True,
        True,
    )


def test_the_error_rate_is_as_documented():
    """By simulation, of a change that lies exactly on the tolerance."""
    noise = np.random.default_rng(0).normal(0, 0.05, (200_000, max(sequential.LOOKS)))
    is_open, is_wrong = np.ones(len(noise), bool), np.zeros(len(noise), bool)
    for pairs in sequential.LOOKS:
        unit = noise[0, :pairs] / noise[0, :pairs].std()
        reach = math.log(sequential.interval(unit, [0] * pairs).high) - unit.mean()
        scores = noise[:, :pairs].mean(axis=1) / noise[:, :pairs].std(axis=1)
        is_wrong |= is_open & (scores < -reach)
        is_open &= np.abs(scores) < reach
    assert f"{is_wrong.mean():.1%} of the time" in (ROOT / "docs" / "ci.md").read_text()
    assert [look(0.9 * np.exp(row))[1] for row in noise[is_wrong][:20]] == ["regression"] * 20


def test_a_gate_that_saw_no_whole_episode_can_fail_but_never_passes():
    run = gated(lambda case: wobbly(700 if case.workers > 1 else 1001))
    for record in run.records.values():
        record.trials = [replace(own, slices=replace(own.slices, episodes=[0] * 4)) for own in record.trials]
    same, slower = judge(run).findings
    assert (same.verdict, "raise --budget" in same.reason, slower.verdict) == ("inconclusive", True, "regression")


def test_a_pass_says_what_it_covers():
    assert "80,000 steps and 800 episodes on each side" in output.headline(judge(with_memory(0, 0)))


@pytest.mark.parametrize(
    ("growths_mb", "verdict", "is_doubtful"),
    [
        ((0, 900, 900), "leak", False),
        ((900, 1000, 1000), "pass", False),
        ((0, 15, 15), "pass", False),
        ((0, 900, 0), "pass", True),
        ((0, 100), "pass", True),
    ],
    ids=["twice", "in the base too", "within the tolerance", "only once", "a few pages"],
)
def test_a_leak_is_growth_that_the_base_lacks(growths_mb, verdict, is_doubtful):
    finding = judge(with_memory(*growths_mb)).findings[0]
    assert (finding.verdict, any("growth of memory" in own for own in finding.warnings)) == (verdict, is_doubtful)


def test_a_gate_of_format_1_keeps_its_verdict():
    run = gated(lambda _: [1000] * 13 + [890] + [1000] * 5 + [100], tolerance=0.1)
    for record in run.records.values():
        record.trials[0] = trial(0, 890 if record.trials[-1].steps_per_s < 500 else 1000)
    assert [judge(replace(run, format=version)).findings[0].samples for version in (1, 2)] == [20, 14]


def test_yardsticks_tell_how_much_drift_to_allow_between_runs():
    def on_a_machine(speed):
        run = stored(lambda _: wobbly(1000 * speed))
        for record in run.records.values():
            record.trials = [replace(each, yardstick_s=0.001 / speed) for each in record.trials]
        return run

    assert compared(on_a_machine(1), on_a_machine(0.97)).verdict == "pass"
    assert compared(on_a_machine(1), on_a_machine(0.7)).verdict == "inconclusive"
    assert compared(stored(), stored(lambda _: wobbly(970))).verdict == "inconclusive"


@given(st.lists(st.floats(0.5, 1.5), min_size=4, max_size=45), st.lists(st.floats(0.01, 9), max_size=9))
def test_a_verdict_comes_only_at_a_look_and_later_pairs_leave_it(ratios, later):
    estimate, verdict, used = look(ratios)
    if verdict is not Verdict.INCONCLUSIVE:
        assert used in sequential.LOOKS
        assert look(ratios + later) == (estimate, verdict, used)
    assert (estimate.low or 0) <= estimate.value <= (estimate.high or math.inf)


def test_the_nearest_tolerance_wins():
    run = stored(envs=["synthetic", {"id": "CartPole-v1", "tolerance": 0.3}], tolerance=0.2)

    def found(*flags):
        return list(Tolerances.parse(flags).by_case(run).values())

    assert found() == [0.2, 0.2, 0.3, 0.3]
    assert found("5%", "gym-async=0.4", f"{run.plan.cases[3].case_id}=0") == [0.05, 0.4, 0.3, 0]
    for flag, text in (("10", "such as 0.05"), ("nan", "such as"), ("gym-asink=0.1", "Did you mean 'gym-async'")):
        with pytest.raises(InputError, match=text):
            found(flag)


def saved(tmp_path, name, run):
    (tmp_path / name).mkdir()
    store.save(run, tmp_path / name)
    return tmp_path / name


def test_a_rate_that_is_not_a_number_is_refused(tmp_path):
    good, bad = saved(tmp_path, "a", stored()), saved(tmp_path, "b", stored(lambda _: [math.nan, 1000]))
    done = invoke("compare", good, bad)
    assert (done.exit_code, "not a number" in done.output) == (2, True)
    assert "holds no run.json" in invoke("compare", "nowhere", good).output


def test_many_runs_give_a_trend_and_a_job_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    summary.write_text("earlier step\n")
    folders = []
    for day, rate in ((3, 600), (1, 1000), (2, 990)):
        run = stored(lambda _, rate=rate: wobbly(rate), envs=[{"id": "synthetic", "name": "<b>|$x$"}])
        run.started, run.machine = f"2026-01-0{day}T00:00:00", replace(run.machine, commit=f"c0ffee{day}")
        folders.append(saved(tmp_path, f"day{day}", run))
    assert invoke("compare", *folders, folders[0], "--out", "out").exit_code == 1
    trend = (tmp_path / "out/trend.svg").read_text()
    assert trend.index("c0ffee1") < trend.index("c0ffee2") < trend.index("c0ffee3")
    assert json.loads((tmp_path / "out/gate.json").read_text())["cases"][0]["change"] == pytest.approx(-0.39, abs=0.02)
    assert summary.read_text().startswith("earlier step\n\n## Throughput: regression")
    assert r"| \<b\>\|\$x\$: gym-sync" in summary.read_text()
    summary.write_text("x" * (2**20 - 300))
    add_to_job_summary(output.publish_comparison(tmp_path, compared(stored(), stored())))
    assert (summary.stat().st_size <= 2**20, "Cut short" in summary.read_text()) == (True, True)


def test_exports_hold_the_candidates_cases(tmp_path):
    folder = saved(tmp_path, "run", gated(lambda _: [400, 600]))
    first, _ = json.loads(invoke("export", folder, "--format", "github-action-benchmark").stdout)
    assert (set(first), first["value"]) == ({"name", "unit", "value", "range", "extra"}, 480)
    measure = json.loads(invoke("export", folder, "--format", "bencher").stdout)[first["name"]]["throughput"]
    assert measure["lower_value"] < measure["value"] == 480 < measure["upper_value"]
    assert invoke("export", saved(tmp_path, "empty", stored(lambda _: [])), "--format", "bencher").exit_code == 2
