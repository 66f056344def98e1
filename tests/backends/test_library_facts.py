"""What the code assumes about libraries, so that an upgrade that changes one shows here."""

from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import envpool
import gymnasium as gym
import numpy as np
import pytest

from vecbackends.envpool.link import DirectLink, PublicLink, connect
from vecbackends.protocol import UnsupportedError
from vecbench.envs.factory import EnvFactory
from vecbench.envs.inspection import frame_skip
from vecbench.host.machine import versions
from vecbench.model import EnvDefinition


def test_envpool_returns_a_partial_step_in_the_order_of_the_ids():
    pool = envpool.make_gymnasium("CartPole-v1", num_envs=6, num_threads=3)
    pool.reset()
    ids = np.array([5, 0, 3])
    assert {tuple(pool.step(np.zeros(3, int), ids)[4]["env_id"]) for _ in range(200)} == {(5, 0, 3)}


def test_envpool_never_reports_termination_and_truncation_together():
    def run(limit):
        pool = envpool.make_gymnasium("CartPole-v1", num_envs=1, seed=0, max_episode_steps=limit)
        pool.reset()
        return [tuple(flag[0] for flag in pool.step(np.zeros(1, int))[2:4]) for _ in range(min(limit, 15))]

    falls_at = run(500).index((True, False)) + 1
    assert run(falls_at)[-1] == (False, True)


def test_the_recorded_mujoco_is_the_one_inside_envpool():
    assert metadata.version("envpool") == versions()["envpool"]
    binaries = [path for path in Path(envpool.__file__).parent.rglob("*.so") if "mujoco" in str(path.name)]
    wanted = b"\0" + versions()["mujoco in envpool"].encode() + b"\0"
    assert any(wanted in path.read_bytes() for path in binaries)


def test_frame_skips_match_envpool():
    for ours, theirs in [("ALE/Pong-v5", "Pong-v5"), ("HalfCheetah-v5", "HalfCheetah-v5"), ("Hopper-v5", "Hopper-v5")]:
        assert frame_skip(EnvFactory(EnvDefinition(ours, ours))()) == envpool.make_spec(theirs).config.frame_skip


def test_skipping_wrappers_multiply_the_frame_skip():
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    raw = EnvFactory(EnvDefinition("p", "PongNoFrameskip-v4"))()
    assert (frame_skip(raw), frame_skip(gym.wrappers.MaxAndSkipObservation(raw, 3))) == (1, 3)
    assert frame_skip(AtariWrapper(gym.make("ALE/Pong-v5"))) == 16


@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1", "Breakout-v5", "Hopper-v5", "FrozenLake-v1"])
def test_the_direct_link_gives_what_envpools_public_methods_give(task):
    pools = [envpool.make_gymnasium(task, num_envs=3, seed=1, max_episode_steps=30) for _ in range(2)]
    links, space, ends = [connect(pools[0]), PublicLink(pools[1])], pools[0].action_space, 0
    assert type(links[0]) is DirectLink
    np.testing.assert_equal(*(pool.reset() for pool in pools))
    space.seed(0)
    for _ in range(70):
        actions = np.array([space.sample() for _ in range(3)])
        for link in links:
            link.send(actions, np.arange(3))
        direct, public = (link.receive() for link in links)
        np.testing.assert_equal(tuple(direct), tuple(public))
        ends += direct.dones.sum()
    assert ends


def test_a_pool_without_the_private_methods_gets_the_public_link():
    pool = envpool.make_gymnasium("CartPole-v1", num_envs=2)
    assert type(connect(SimpleNamespace(all_env_ids=pool.all_env_ids))) is PublicLink


def test_a_ray_that_cannot_be_kept_local_is_never_started(monkeypatch):
    from ray._private import node

    from vecbackends.ray.session import staying_local

    monkeypatch.delattr(node.Node, "start_api_server")
    with pytest.raises(UnsupportedError, match="Start Ray yourself"), staying_local():
        pass
