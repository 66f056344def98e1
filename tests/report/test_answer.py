"""The sentences that open a report, and the layout of its charts."""

from dataclasses import replace
from importlib import import_module
from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from support import ROOT, made_up_run
from vecbench.model import NOT_REPEATABLE
from vecbench.report import cost_charts, env_charts, overview
from vecbench.report.sections import make_sections
from vecbench.report.style import Output
from vecbench.stats.rows import make_rows
from vecbench.storage import store


def said(rates, command="run", change=lambda run: None, **settings):
    run = made_up_run(lambda case: rates[case.backend](case), command, backends=list(rates), **settings)
    change(run)
    (section,) = make_sections(run, make_rows(run))
    return " ".join(import_module(f"vecbench.commands.{command}.findings").conclusion(run, section))


def steady(rate):
    return lambda case: [rate * wobble * (1 + case.workers / 1000) for wobble in (0.99, 1, 1.01)]


def test_it_names_the_fastest_the_gaps_and_a_backend_for_each_trainer():
    rates = {"dummy": steady(100), "subproc": steady(40), "envpool": steady(200), "sharded": steady(150)}
    text = said(rates, workers=[1, 2])
    assert text.startswith(
        "Fastest: envpool, 8 envs on 2 workers: 200 steps/s (802 fps, at 4 frames a step), 2.00x dummy"
    )
    assert "sharded by 25%, dummy by 50% and subproc by 80%." in text
    assert "With Stable-Baselines3, use envpool, which steps 2.00x dummy (2.00 to 2.00). With Gymnasium, use" in text
    assert "For those, use sharded, 8 envs on 2 workers, 1.50x dummy" in text
    assert "subproc is slower than dummy here (0.40x): a step takes 0.1 ms" in text


def test_gymnasiums_class_is_set_against_its_own_stock_class():
    text = said({"dummy": steady(100), "gym-sync": steady(50), "sharded": steady(150)}, workers=2)
    assert "With Gymnasium, use sharded, which steps 3.00x gym-sync" in text


def test_no_gap_is_claimed_over_a_backend_that_lacks_cpus():
    def spins(run):
        run.interfaces["torchrl"] = replace(run.interfaces["torchrl"], caller_spins=True)

    text = said({"dummy": steady(100), "torchrl": steady(2)}, change=spins, num_envs=4096)
    assert ("torchrl (for lack of CPUs)" in text, "98%" in text, "0.02x" in text) == (True, False, False)


def test_a_tie_is_between_backends_and_never_between_settings():
    assert said({"dummy": steady(100), "sharded": steady(200)}, workers=[1, 2, 4]).startswith("Fastest: sharded")
    tied = said({"gym-async": steady(198), "sharded": steady(200)}, workers=[1, 2, 4])
    assert tied.startswith("Tie between sharded and gym-async.")
    assert "No backend for Stable-Baselines3 was measured." in tied


def test_a_slow_step_is_never_blamed_for_a_loss_to_messages():
    def slow(run):
        run.facts["synthetic"] = replace(run.facts["synthetic"], step_s=0.057)

    assert "a step takes" not in said({"dummy": steady(17), "subproc": steady(12)}, change=slow)


@pytest.mark.parametrize("rates", [[100], [30, 300, 110]], ids=["one round", "wide intervals"])
def test_unsure_advice_is_the_best_so_far_with_the_budget_that_would_settle_it(rates):
    text = said({"dummy": lambda _: [57] * len(rates), "sharded": lambda _: rates}, "tune", workers=2, budget=120)
    assert text.startswith("Use sharded")
    assert ("best so far" in text, "About --budget" in text, "No winner" in text) == (True, True, False)


def test_advice_says_when_the_env_ignores_its_seed():
    def ignore_seed(run):
        for record in run.records.values():
            record.check = NOT_REPEATABLE

    rates = {"dummy": steady(100), "subproc": steady(200)}
    assert "does not repeat itself from a seed" in said(rates, "tune", ignore_seed)
    assert "does not repeat itself from a seed" not in said(rates, "tune")


def test_advice_from_a_busy_machine_says_so():
    def busy(run):
        for record in run.records.values():
            record.trials = [replace(trial, other_cpus=run.machine.usable_cpus) for trial in record.trials]

    rates = {"dummy": steady(100), "subproc": steady(200)}
    assert ["machine was busy" in said(rates, "tune", change) for change in (busy, lambda _: None)] == [True, False]


def test_no_label_of_the_reference_runs_charts_is_cut_off_or_crosses_another(tmp_path, monkeypatch):
    run, figures = store.read(ROOT / "results/reference"), {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: (figures.setdefault(figure), path.touch()))
    sections, out = make_sections(run, make_rows(run)), Output(tmp_path)
    overview.draw(out, run, sections)
    for section in sections:
        env_charts.draw_all(out, run, section)
        cost_charts.draw(out, run, section)
    assert (len(figures), len({figure.get_figwidth() for figure in figures})) == (13, 1)
    for figure in figures:
        renderer, drawn = FigureCanvasAgg(figure).get_renderer(), []
        with monkeypatch.context() as patch:
            patch.setattr(renderer, "draw_text", lambda *_, mtext=None, drawn=drawn, **__: drawn.append(mtext))
            figure.draw(renderer)
        boxes = [(text.get_text(), text.get_window_extent(renderer)) for text in set(filter(None, drawn))]
        assert len(boxes) > 5
        assert [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)] == []
        assert [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
        assert len({round(axes.bbox.width) for axes in figure.axes}) == 1
