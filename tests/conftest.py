import gc
import multiprocessing.util
import os
import tempfile
from functools import cache

import cloudpickle
import pytest
from hypothesis import Phase, settings

from vecbackends import registry
from vecbackends.process import generators
from vecbackends.sharded import factories
from vecbench.host.systems import host

pytest.register_assert_rewrite("support")

# No shrinking, which takes minutes where an example starts processes.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40 if host.forks_safely else 6,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """After each fork, a collection would fault on every page of the libraries that the tests have imported."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _own_scratch():
    """Test processes run side by side, and each checks its own temporary folder for leaks."""
    os.environ.pop("GITHUB_STEP_SUMMARY", None)
    multiprocessing.util.get_temp_dir()  # It outlives the session, so it must lie elsewhere.
    with tempfile.TemporaryDirectory(prefix="tests-") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setenv("XDG_STATE_HOME", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def _own_job():
    from support import join_a_job  # Only now, so that its asserts are rewritten.

    join_a_job()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _budgets_start_now(monkeypatch):
    """A command counts the age of its process, which for `invoke` is that of the tests."""
    monkeypatch.setattr("vecbench.cli.clock._LONGEST_START_S", 0)


@pytest.fixture(autouse=True, scope="module")
def _own_definitions_reach_workers(request):
    """A spawned worker can't import a test's module."""
    if not host.forks_safely:
        cloudpickle.register_pickle_by_value(request.module)


@pytest.fixture(autouse=True)
def _examples_share_one_search(request, monkeypatch):
    """Before it forks, a sharded env searches all modules. With the 4,000 of a test run, that is most of an example."""
    if request.node.get_closest_marker("hypothesis"):
        monkeypatch.setattr(generators, "held_by_modules", cache(generators.held_by_modules))
        monkeypatch.setattr(factories, "module_globals", cache(factories.module_globals))


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """Installs the backends of wrong_backends.py the way a package would."""
    record = tmp_path / "site" / "wrong-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: wrong\nVersion: 1\n")
    names = ["constant", "overwriting", "deaf", "short", "honest", "absent", "moody", "late", "generous"]
    lines = "".join(f"{name} = wrong_backends:{name}\n" for name in names)
    (record / "entry_points.txt").write_text(f"[vecbench.backends]\n{lines}")
    monkeypatch.syspath_prepend(record.parent)
    registry.locations.cache_clear()
    yield
    registry.locations.cache_clear()


@pytest.fixture
def brief_explain(monkeypatch):
    """It ends after a few cycles, so a test can give it a budget that a busy machine won't use up."""
    monkeypatch.setattr("vecbench.commands.explain.explain_script._ENOUGH_SHARE_OF_BUDGET", 0)
    monkeypatch.setattr("vecbench.commands.explain.explain_script._ENOUGH_WIDTH", float("inf"))


@pytest.fixture
def in_a_repository(tmp_path, monkeypatch):
    """A folder for one, beside which a test can put its output."""
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")


@pytest.fixture
def unprofiled(monkeypatch):
    """Spares a gate the seconds that naming a cause takes."""
    monkeypatch.setattr("vecbench.commands.gate.causes.find_causes", lambda *_: None)
