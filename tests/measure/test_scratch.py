import tempfile

from vecbench.host import scratch


def test_a_folder_whose_removal_was_cut_short_is_cleared_by_the_next_command(tmp_path, monkeypatch):
    """When the runner dies, a supervisor may kill another that is already clearing up."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with monkeypatch.context() as killed:
        killed.setattr("shutil.rmtree", lambda folder, **_: (folder / ".vecbench-scratch").unlink())
        with scratch.folder() as folder:
            (folder / "socket").touch()
    assert list(tmp_path.glob("*/socket"))
    (mine := tmp_path / "vecbench-results").mkdir()
    scratch.clear_abandoned()
    assert list(tmp_path.iterdir()) == [mine]
