"""Folders that c39ea69 stored open whole, and give the figures that they gave then."""

import json
import shutil

import pandas as pd
import pytest

import vecbench
from support import FIXTURES, invoke

STORED = FIXTURES / "format-1"
WORDING = ("reason", "warnings", "note")


@pytest.mark.parametrize("command", ["run", "tune", "profile", "explain", "gate"])
def test_a_report_gives_each_stored_table_again(command, tmp_path):
    folder = shutil.copytree(STORED / command, tmp_path / "copy", ignore=shutil.ignore_patterns("*.csv", "gate.json"))
    done = invoke("report", folder)
    assert done.exit_code == 0, done.output
    assert len(list(folder.glob("*.html"))) == len(list(folder.glob("*.md"))) == 1
    assert len(vecbench.load(folder).summary) == len(json.loads((folder / "run.json").read_text())["records"])
    tables = list((STORED / command).glob("*.csv"))
    assert tables
    for table in tables:
        then = pd.read_csv(table).drop(columns=list(WORDING), errors="ignore")
        pd.testing.assert_frame_equal(pd.read_csv(folder / table.name)[then.columns], then)
    if command == "gate":
        assert json.loads((folder / "gate.json").read_text()) == json.loads((STORED / "gate/gate.json").read_text())


def test_a_stored_gate_exports_only_its_candidate():
    assert list(json.loads(invoke("export", STORED / "gate", "--format", "bencher").stdout)) == [
        "mine:make: gym-sync (2 envs, 1 worker)"
    ]
