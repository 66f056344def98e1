import json
import os
import resource
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecbench
from support import ROOT, made_up_run
from vecbench import InputError
from vecbench.measure.run_folder import RunFolder
from vecbench.model import FORMAT, Run
from vecbench.storage import store
from vecbench.storage.folders import require_usable

names = st.text(min_size=1, max_size=20).filter(str.isprintable)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | names, st.lists, max_leaves=4
)


@given(names, st.dictionaries(names, values, max_size=3), st.lists(st.floats(1, 1e7), max_size=4))
def test_a_run_comes_back_as_it_was_stored(name, kwargs, rates):
    run = made_up_run(lambda _: rates, envs=[{"id": "synthetic", "name": name, "kwargs": kwargs}], backends="dummy")
    assert store.from_text(store.to_text(run), Path(), Run) == run


def test_the_stored_sample_of_format_1_gives_the_figures_it_always_gave():
    sample = ROOT / "tests" / "fixtures" / "format-1" / "run"
    expected, summary = pd.read_csv(sample / "summary.csv"), vecbench.load(sample).summary
    assert set(expected.status) == {"ok", "skipped", "failed"}
    for column in expected:
        if pd.api.types.is_numeric_dtype(summary[column]):
            assert summary[column].astype(float).tolist() == pytest.approx(expected[column].tolist(), nan_ok=True)
        else:
            assert summary[column].tolist() == expected[column].astype(object).fillna("").tolist()
    assert_holds(json.loads(store.to_text(store.read(sample))), json.loads((sample / "run.json").read_text()))


def test_the_stored_sample_of_format_2_gives_the_figures_it_always_gave():
    sample = ROOT / "tests" / "fixtures" / "format-2" / "run"
    expected, summary = pd.read_csv(sample / "summary.csv"), vecbench.load(sample).summary
    for column in ("steps_per_s", "speedup", "rounds"):
        assert summary[column].astype(float).tolist() == pytest.approx(expected[column].tolist(), nan_ok=True)
    assert_holds(json.loads(store.to_text(store.read(sample))), json.loads((sample / "run.json").read_text()))


def test_a_run_of_format_1_learns_which_trainers_can_use_its_backends():
    run = store.read(ROOT / "tests" / "fixtures" / "format-1" / "run")
    assert set(run.interfaces) == {case.backend for case in run.plan.cases}
    assert any(interface.api == "gymnasium" for interface in run.interfaces.values())


def assert_holds(read, stored):
    """All that was stored is there. Keys that the format has gained since may be there too."""
    if isinstance(stored, dict):
        for key in stored:
            if key in read or stored[key]:  # Another command's part may be left out if it is empty.
                assert_holds(read[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(read, stored, strict=True):
            assert_holds(*pair)
    else:
        assert read == stored


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "[]", "not a vecbench run"),
        (lambda text: json.dumps(json.loads(text) | {"format": FORMAT + 1}), "Upgrade"),
        (lambda text: text.replace('"num_envs":8', '"num_envs":"x"'), "damaged at plan.cases.0.num_envs"),
        (lambda text: text.replace('"steps":[1000]', '"steps":[0]'), "without steps"),
    ],
)
def test_a_file_that_is_not_a_sound_run_is_refused(tmp_path, change, message):
    (tmp_path / "run.json").write_text(change(store.to_text(made_up_run(lambda _: [1], backends="dummy"))))
    with pytest.raises(InputError, match=message):
        vecbench.load(tmp_path)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    store.save(made_up_run(lambda _: [1], backends="dummy"), tmp_path)
    before, larger = (tmp_path / "run.json").read_bytes(), made_up_run(lambda _: [1] * 200, backends="dummy")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(InputError, match=r"Can't write .*run\.json"):
            store.save(larger, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("existing", "out", "message"),
    [
        ("run.json", ".", "holds a run already"),
        ("report.md", ".", "would replace"),
        ("file", "file/run", "not a folder"),
    ],
)
def test_folders_that_cannot_take_a_run(tmp_path, existing, out, message):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match=message):
        vecbench.run(envs="CartPole-v1", out=out)
    assert (tmp_path / existing).read_text() == "mine"


def test_full_and_read_only_disks_are_refused_first(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=4096)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match="disk is full"):
        require_usable(tmp_path, resume=False)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions don't stop root.
    with pytest.raises(InputError, match="read-only"):
        require_usable(tmp_path, resume=False)


def test_two_runs_never_share_a_folder():
    run = made_up_run()
    with RunFolder(None, run, {}) as first, RunFolder(None, run, {}) as second:
        assert first.path.resolve() != second.path.resolve() == Path("results/latest").resolve()
        with pytest.raises(InputError, match="Another run"):
            RunFolder(first.path, run, {})
