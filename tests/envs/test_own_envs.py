"""The rows about envs that users bring, on real processes."""

import pytest

from support import measure, odd, one
from vecbench import InputError

PYTHON_BACKENDS = ["dummy", "subproc", "gym-sync", "gym-async", "bare"]
TINY = """
import gymnasium as gym
from odd_envs import Plain

class Tiny(Plain):
    pass

def make(length=5):
    return Tiny(length)

gym.register("Tiny-v0", entry_point=Tiny)
"""


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.py").write_text(TINY)
    (tmp_path / "my envs").mkdir()
    (tmp_path / "my envs" / "other-one.py").write_text(TINY.replace("Tiny-v0", "Other-v0"))


@pytest.mark.slow
def test_every_form_of_env_works_under_every_start_method(tiny, tmp_path):
    envs = ["tiny:Tiny-v0", "tiny:make", "tiny.py:make", "my envs/other-one.py:Other-v0"]
    summary = measure(tmp_path, envs=envs, backends="gym-async", start_method="fork,forkserver,spawn").summary
    assert summary.status.tolist() == ["ok"] * 12


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Tiny-v0", "use tiny:Tiny-v0"),
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("tiny:Tini-v0", "Did you mean 'Tiny-v0'"),
        ("tini:make", "Did you mean 'tiny'"),
        ("tini.py:make", "no file tini.py"),
        ("tiny.py", "tiny.py:make_env"),
        ("builtins:dict", "must return one gymnasium.Env"),
        ({"id": "tiny:make", "kwargs": {"size": 3}}, "unexpected keyword argument 'size'"),
        ({"id": "tiny:make", "wrappers": "gymnasium.wrappers:FlattenObs"}, "Did you mean 'FlattenObservation'"),
        ({"id": "tiny:make", "actions": "mask-method:legal"}, "no method 'legal'"),
        ({"id": "synthetic", "kwargs": {"step_ms": -1}}, "step_ms must be"),
        ("odd_envs:OldStep", "old Gym API .step returns four values.*shimmy"),
        ("odd_envs:OldReset", "old Gym API .reset.*shimmy"),
        ("odd_envs:NotGymnasium", "old Gym API.*shimmy"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tiny, tmp_path, env, message):
    with pytest.raises(InputError, match=message):
        measure(tmp_path, envs=[env], backends="gym-sync")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_spaces_are_measured_where_supported_and_skipped_elsewhere(tmp_path):
    kinds = ["dict", "tuple", "multidiscrete", "nested", "text", "sequence"]
    envs = [odd("Spaced", kind, kind=kind) for kind in kinds]
    summary = measure(tmp_path, envs=envs, backends=PYTHON_BACKENDS, workers=2).summary
    for row in summary.itertuples():
        if row.env in kinds[3:] and row.backend in ("dummy", "subproc"):
            assert (row.status, "Use gym-sync" in row.reason) == ("skipped", True)
        else:
            assert row.status == "ok", (row.env, row.backend, row.reason)
    assert "shared_memory=False" in one(summary, env="text", backend="gym-async").warnings


@pytest.mark.slow
def test_legal_actions(tmp_path):
    ways = ["mask:action_mask", "mask-method:action_masks", "odd_envs:legal_action", "random"]
    envs = [odd("Masked", way) | {"actions": way} for way in ways] + [odd("Plain", length=2)]
    summary = measure(tmp_path, envs=envs, backends=PYTHON_BACKENDS, workers=2).summary
    for row in summary.itertuples():
        if row.env == "random":
            assert row.status == "failed"
            assert "against the rules" in row.reason
            assert "--actions mask:action_mask" in row.reason
        else:
            assert row.status == "ok", (row.env, row.backend, row.reason)
            assert row.episode_steps == (2 if row.env == "Plain" else 7)
            assert ("tiny" in row.warnings) == (row.env == "Plain")
