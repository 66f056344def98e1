"""gymnax's envs, in the interpreter that `make rivals` builds for JAX."""

import pytest

from support import ROOT, measure, one
from vecbench.plan.builtin import RIVALS_FOLDER
from vecbench.storage import store

pytestmark = pytest.mark.rivals


def test_gymnax_does_equal_work_and_has_its_compilation_timed_apart(tmp_path):
    envs = [
        {"id": "CartPole-v1", "kwargs": {"max_episode_steps": 4}, "backends": ["gym-sync", "gymnax@jax"]},
        {"id": "gymnax/Catch-bsuite", "backends": ["gym-sync@jax", "gymnax@jax"]},
    ]
    results = measure(tmp_path, envs=envs, python={"jax": str(ROOT / RIVALS_FOLDER / "jax")}, timeout=40)
    records = store.read(results.folder).records
    for env, length in (("CartPole-v1", 4), ("gymnax/Catch-bsuite", 9)):
        row = one(results.summary, env=env, backend="gymnax")
        assert (row.status, row.episode_steps, row.steps) == ("ok", length, 2 * row.calls), row.reason
        assert (row.compile_s > 0, row.ranked, "the Python env over" in records[row.case_id].check) == (True, 1, True)
