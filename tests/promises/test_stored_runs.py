"""Folders of each format open whole, and give the figures that they gave then.

c39ea69 stored those of format 1, and 9641fda those of format 2.
"""

import json
import shutil
from functools import partial

import pandas as pd
import pytest

import vecbench
from support import FIXTURES, invoke

STORED = sorted(FIXTURES.glob("format-*/*"))
WORDING = ("reason", "warnings", "note")


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: f"{folder.parent.name} {folder.name}")
def test_a_report_gives_each_stored_table_again(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "copy", ignore=shutil.ignore_patterns("*.csv", "gate.json"))
    done = invoke("report", folder)
    assert done.exit_code == 0, done.output
    assert len(list(folder.glob("*.html"))) == len(list(folder.glob("*.md"))) == 1
    assert len(vecbench.load(folder).summary) == len(json.loads((folder / "run.json").read_text())["records"])
    tables = list(stored.glob("*.csv"))
    assert tables
    for table in tables:
        then = pd.read_csv(table).drop(columns=list(WORDING), errors="ignore")
        now = pd.read_csv(folder / table.name)
        if table.name == "summary.csv":  # Its intervals were too narrow, and are derived anew.
            bounds = then.filter(regex="_(low|high)$")
            assert now[bounds.columns].notna().equals(bounds.notna())
            then = then.drop(columns=bounds.columns)
        closeness = 1e-3 if stored.name == "explain" else 1e-5  # Its phases were timed apart from its total.
        pd.testing.assert_frame_equal(now[then.columns], then, rtol=closeness)
    if stored.name == "gate":
        rounded = partial(json.loads, parse_float=lambda text: f"{float(text):.9g}")  # `sum` is finer from 3.12 on.
        assert rounded((folder / "gate.json").read_text()) == rounded((stored / "gate.json").read_text())


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format-*/tune-script")), ids=lambda folder: folder.parent.name)
def test_a_stored_tune_still_gives_its_gain_and_its_diff(stored, tmp_path):
    done = invoke("report", shutil.copytree(stored, tmp_path / "copy"))
    gain = json.loads((stored / "recommendation.json").read_text())["measured_gain"]
    assert f"Use this change: the script trained {gain:.2f}x" in done.stdout
    assert "+from vecbackends import ShardedVectorEnv" in done.stdout


def test_a_stored_gate_exports_only_its_candidate():
    assert list(json.loads(invoke("export", FIXTURES / "format-1/gate", "--format", "bencher").stdout)) == [
        "mine:make: gym-sync (2 envs, 1 worker)"
    ]
