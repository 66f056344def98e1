"""Native and Python envs do equal work, or are not compared."""

import importlib
from contextlib import suppress

import cv2
import envpool
import gymnasium as gym
import numpy as np
import pytest

from support import BRIEF, measure, nothing_left, one
from vecbackends.protocol import UnsupportedError
from vecbench.commands.verify import verify_backends
from vecbench.envs.families import FAMILIES, atari, classic, mujoco
from vecbench.measure import checks, runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress


@pytest.mark.slow
@pytest.mark.exhaustive
def test_envpool_agrees_with_every_classic_and_mujoco_env_and_with_atari_games():
    ids = [spec.id for spec in gym.registry.values() if classic.Classic().has(spec)]
    ids += [spec.id for spec in gym.registry.values() if mujoco.Mujoco().has(spec) and spec.version >= 4]
    ids.remove("Pusher-v4")  # Gymnasium can't build it with MuJoCo 3.
    ids += ["ALE/Breakout-v5", "ALE/TicTacToe3D-v5"]
    with nothing_left():
        run = verify_backends({"envs": ids, "backends": "envpool-native"}, Progress())
    assert len(run.plan.cases) > 19
    for case in run.plan.cases:
        record = run.record(case)
        assert record.failure is None, (case.env, record.failure)
        assert "the Python env over" in record.check, case.env


def test_no_id_is_ranked_unless_its_steps_are_compared():
    for family in [own for own in FAMILIES if own.name != "jax"]:  # test_jax.py has its interpreter.
        for module in family.imports:
            importlib.import_module(module)
        for spec in filter(family.has, gym.registry.values()):
            with suppress(UnsupportedError):
                assert all(match.check_steps or match.difference for match in family.matches(spec, {}).values()), (
                    spec.id
                )


@pytest.mark.parametrize("game", ["AirRaid", "Carnival"])
def test_envpool_crops_a_taller_screen_and_is_not_ranked_on_it(game):
    importlib.import_module("ale_py")
    spec = gym.spec(f"ALE/{game}-v5")
    matches = atari.Atari().matches(spec, {})
    assert "top 210 rows" in matches["envpool"].difference
    assert not matches["ale"].difference
    with atari.Atari().make(spec, {}, "envpool") as env:
        env.reset(seed=0)
        screen = env.unwrapped.ale.getScreenGrayscale()
    pool = envpool.make_gymnasium(f"{game}-v5", noop_max=1, **matches["envpool"].options)
    assert len(screen) > 210
    np.testing.assert_array_equal(
        pool.reset()[0][0, -1], cv2.resize(screen[:210], (84, 84), interpolation=cv2.INTER_AREA)
    )


@pytest.mark.parametrize("env_id", ["Humanoid-v4", "HumanoidStandup-v4"])
def test_envpools_humanoids_have_contact_forces_and_the_check_would_notice_if_not(env_id):
    run = runner.new_run(
        None,
        BRIEF | {"envs": [env_id, {"id": env_id, "name": "as it comes"}], "backends": "envpool-native", "workers": 1},
    )
    with Harness(run) as harness:
        preflight(harness)
        run.facts["as it comes"].matches["envpool"].options.pop("post_constraint")
        checks.check_all(harness)
    assert [record.failure and record.failure.status for record in run.records.values()] == [None, "invalid"]


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    envs = [
        {"id": "ALE/Pong-v5"},
        {"id": "PongNoFrameskip-v4"},
        {"id": "synthetic"},
        {"id": "odd_envs:Plain"},
        {"id": "CartPole-v1", "name": "limit", "kwargs": {"max_episode_steps": 6}},
        {"id": "Pendulum-v1", "name": "gravity", "kwargs": {"g": 1.6}},
        {"id": "CartPole-v1", "name": "wrapped", "wrappers": ["gymnasium.wrappers:FlattenObservation"]},
        {"id": "HalfCheetah-v5", "name": "skip", "kwargs": {"frame_skip": 2}},
    ]
    folder = tmp_path_factory.mktemp("families")
    return measure(folder, envs=envs, backends=["gym-sync", "envpool-native"], workers=1).summary


@pytest.mark.parametrize(("env", "frame_skip"), [("ALE/Pong-v5", 4), ("limit", 1), ("skip", 2)])
@pytest.mark.slow
def test_matched_envs_are_measured_on_both_sides(summary, env, frame_skip):
    for backend in ("gym-sync", "envpool-native"):
        row = one(summary, env=env, backend=backend)
        assert (row.status, row.frame_skip) == ("ok", frame_skip)
        assert row.fps == pytest.approx(frame_skip * row.steps_per_s)
        assert env != "limit" or row.episode_steps == 6


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ("PongNoFrameskip-v4", "ALE/Game-v5"),
        ("synthetic", "written in Python"),
        ("odd_envs:Plain", "written in Python"),
        ("gravity", "kwarg g"),
        ("wrapped", "wrappers"),
    ],
)
@pytest.mark.slow
def test_unequal_work_is_skipped_without_a_number(summary, env, reason):
    row = one(summary, env=env, backend="envpool-native")
    assert row.status == "skipped"
    assert reason in row.reason
    assert row[["steps_per_s", "fps", "speedup", "steps"]].isna().all()
    assert one(summary, env=env, backend="gym-sync").status == "ok"


@pytest.mark.slow
def test_other_families_are_compared_only_where_the_work_is_equal(tmp_path):
    envs = ["LunarLander-v3", "CliffWalking-v1", "MiniGrid-Empty-8x8-v0", "Blackjack-v1"]
    results = measure(tmp_path, envs=envs, backends=["gym-sync", "envpool-native", "envpool-async"], workers=1)
    summary = results.summary.set_index(["backend", "env"])
    assert set(summary.status) == {"ok"}, summary.reason.tolist()
    assert summary.ranked["envpool-native"][envs].tolist() == [0, 1, 1, 0]
    assert summary.speedup["envpool-native"][envs].isna().tolist() == [True, False, False, True]
    assert "not comparable" in summary.warnings["envpool-native", "Blackjack-v1"]
    assert set(summary.ranked["envpool-async"]) == {0}
    assert (results.folder / "run.json").read_text().count("identical to the Python env over 64 steps") == 4


def test_ales_vector_env_gives_the_python_envs_frames(tmp_path):
    results = measure(tmp_path, envs="ALE/Pong-v5", backends="ale", workers=2)
    assert "identical to the Python env" in (results.folder / "run.json").read_text(), results.summary.reason[0]
