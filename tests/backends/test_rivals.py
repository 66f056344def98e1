"""The backends that need the interpreters of `make rivals`, on the real libraries."""

import subprocess

import pytest

from support import ROOT, measure, one
from vecbench.plan.builtin import RIVALS_FOLDER
from vecbench.storage import store

pytestmark = pytest.mark.rivals
PYTHONS = {name: str(ROOT / RIVALS_FOLDER / name) for name in ("puffer", "pandas2", "3.14t")}
CONTRACT = """
import sys
sys.path[:0] = sys.argv[2:]
from vecbench.testing.contract import check_backend
check_backend(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("name", "python"),
    [
        ("pufferlib", "puffer"),
        ("pufferlib-serial", "puffer"),
        ("pufferlib-async", "puffer"),
        ("tianshou", "pandas2"),
        ("threads", "3.14t"),
    ],
)
def test_contract(name, python):
    command = [f"{PYTHONS[python]}/bin/python", "-c", CONTRACT, name, ROOT / "bench", ROOT / "backends"]
    subprocess.run(command, check=True, timeout=300)


def test_they_do_a_plain_loops_work_and_count_only_real_steps(tmp_path):
    rivals = [
        "pufferlib@puffer",
        "pufferlib-serial@puffer",
        "pufferlib-async@puffer",
        "tianshou@pandas2",
        "threads@3.14t",
        "sharded@3.14t",
    ]
    envs = [{"id": "synthetic", "kwargs": {"episode_steps": 3}}, "HalfCheetah-v5"]
    results = measure(tmp_path, envs=envs, python=PYTHONS, backends=rivals, num_envs=4, workers=2, seconds=0.3)
    summary, run = results.summary, store.read(results.folder)
    assert list(summary.status.unique()) == ["ok"], list(summary.reason)
    assert all(record.check.startswith("identical to a plain loop") for record in run.records.values())
    for backend, real_share in (("pufferlib", 3 / 4), ("pufferlib-async", 3 / 8), ("tianshou", 1), ("threads", 1)):
        row = one(summary, env="synthetic", backend=backend)
        assert (row.episode_steps, row.steps / row.calls / 4) == (3, pytest.approx(real_share, rel=0.2)), backend
    assert "infos are summed" in one(summary, env="HalfCheetah-v5", backend="pufferlib").warnings
    assert "infos are summed" not in one(summary, env="synthetic", backend="pufferlib").warnings
    assert run.interpreters["3.14t"].versions["python"].endswith("free-threaded")
    assert not summary.warnings.str.contains("GIL on again").any()
    assert not (tmp_path / "resources").is_symlink()  # As it comes, PufferLib leaves a link here.


def test_pufferlib_skips_what_it_cannot_do(tmp_path):
    envs = ["FrozenLake-v1", "synthetic"]
    backends = ["pufferlib@puffer", "pufferlib-async@puffer"]
    summary = measure(tmp_path, envs=envs, python=PYTHONS, backends=backends, workers=1).summary
    assert "flattens other spaces" in one(summary, env="FrozenLake-v1", backend="pufferlib").reason
    assert "whole workers' envs" in one(summary, env="synthetic", backend="pufferlib-async").reason
