from pathlib import Path

import pandas as pd
import pytest

from support import FIXTURES, invoke, made_up_run
from vecbench.storage import store


def stored(name, rate):
    store.save(made_up_run(lambda case: [rate] * 3, backends=["gym-sync", "gym-async"]), Path(name))
    return name


def test_runs_share_a_chart_and_are_called_unpaired():
    done = invoke(
        "report", stored("laptop", 1000), stored("$node$ <1>", 3000), FIXTURES / "format-1/run", "--out", "all"
    )
    assert (done.exit_code, "were not paired" in done.output) == (0, True), done.output
    table = pd.read_csv("all/side-by-side.csv").groupby("run").steps_per_s.max()
    assert (table["laptop"], table["$node$ <1>"], len(table)) == (pytest.approx(1000), pytest.approx(3000), 3)
    assert all(
        text in Path("all/side-by-side.svg").read_text() for text in ("laptop", "$node$ &lt;1&gt;", "not paired")
    )
    assert [path.name for path in Path("laptop").iterdir()] == ["run.json"]


def test_a_chart_of_several_runs_can_be_limited_to_some_backends():
    runs = [stored("laptop", 1000), stored("node", 3000)]
    done = invoke("report", *runs, "--backend", "gym-async", "--out", "all")
    assert ("gym-async" in done.output, "gym-sync" in done.output) == (True, False)
    done = invoke("report", *runs, "--backend", "gym-asinc", "--out", "all")
    assert (done.exit_code, "Did you mean 'gym-async'" in done.output) == (2, True)


def test_too_many_runs_are_refused():
    done = invoke("report", *(f"run-{number}" for number in range(9)))
    assert (done.exit_code, "up to 8 runs" in done.output) == (2, True)
