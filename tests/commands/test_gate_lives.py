"""The gate sees what a long run would, and names the cause."""

from pathlib import Path

import pytest

import gate_changes
from repositories import BRIEFLY, FAST, SLOW, commit, run_gate, write
from vecbench.measure.profiling import pyspy

pytestmark = pytest.mark.usefixtures("in_a_repository")


def gate(base, candidate, *flags):
    commit({"mine.py": base})
    write({"mine.py": candidate})
    done, result = run_gate("--base", "HEAD", "--env", "mine:Env", *flags)
    return done, *result["cases"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [own if own == "stall" else pytest.param(own, marks=pytest.mark.exhaustive) for own in gate_changes.CULPRITS],
)
def test_a_loss_that_the_first_steps_hide_is_a_regression_and_its_function_is_named(change):
    ms = 1 if change == "function" else 0.1  # The others need hundreds of steps to show.
    done, case = gate(*gate_changes.sources(change, ms), "--seconds", "0.1")
    assert (done.exit_code, case["verdict"]) == (1, "regression"), done.output
    assert case["causes"][0]["function"] == gate_changes.CULPRITS[change], done.output


@pytest.mark.slow
@pytest.mark.exhaustive
def test_in_a_real_env_the_function_that_grew_is_named_before_the_costliest(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "job.md"))
    base, candidate = gate_changes.cheetah_sources()
    done, case = gate(base, candidate, "--seconds", "0.1", "--tolerance", "0")
    cause = case["causes"][0]
    assert (cause["function"], cause["file"]) == (gate_changes.IN_CHEETAH, "mine.py"), done.output
    assert candidate.splitlines()[cause["line"] - 1].strip() == "np.sum(np.square(action))"
    assert all(f"mine.py:{cause['line']}" in text for text in (done.output, (tmp_path / "job.md").read_text()))
    assert all(text in Path("../out/gate.html").read_text() for text in ("Differential flame graph", "control_cost"))
    assert case["difference"] is None


def test_a_leak_fails_with_its_growth():
    done, case = gate(*gate_changes.sources("leak", ms=0.1), "--seconds", "0.03", "--tolerance", "0.9")
    assert (done.exit_code, case["verdict"], "MB for each million steps" in done.output) == (1, "leak", True)
    assert case["growth_mb_per_million_steps"] == pytest.approx({"base": 0, "candidate": 1100}, abs=300)
    assert case["peak_mb"]["candidate"] > case["peak_mb"]["base"]


def test_without_py_spy_the_verdict_stands_and_other_work_is_pointed_out(monkeypatch):
    monkeypatch.setattr(pyspy, "program", lambda: None)
    done, case = gate(FAST, f"{SLOW}    def observe(self):\n        return 2 * super().observe()\n", *BRIEFLY)
    assert (case["verdict"], case["causes"], done.output.count("py-spy is not installed")) == ("regression", [], 1)
    assert (case["difference"]["what"], "do different work" in done.output) == ("observations", True)


@pytest.mark.usefixtures("unprofiled")
def test_the_ceiling_is_gated_too():
    done, case = gate(FAST, SLOW, *BRIEFLY, "--backend", "bare")
    assert (case["verdict"], case["episodes"] > 0) == ("regression", True), done.output
