"""`EnvPoolVecEnv.from_env_fns`, and the Zoo's launcher."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv

from odd_envs import Plain
from vecbackends import EnvPoolVecEnv
from vecbackends.envpool import equal_work

gym.register_envs(ale_py)
POOL = EnvPoolVecEnv.from_env_fns


def play(env, steps):
    with closing(env):
        generator, first = np.random.default_rng(0), env.reset()
        return first, [env.step(generator.integers(env.action_space.n, size=env.num_envs)) for _ in range(steps)]


@pytest.mark.slow
def test_breakout_plays_move_for_move_as_under_the_wrappers(tmp_path):
    def breakout(backend, folder):
        options = {"monitor_dir": tmp_path / folder, "wrapper_kwargs": {"noop_max": 1}, "vec_env_cls": backend}
        return play(make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0, **options), 450)

    (first, ours), (their_first, theirs) = breakout(POOL, "ours"), breakout(DummyVecEnv, "theirs")
    assert (first.shape, first.dtype) == (their_first.shape, their_first.dtype)
    for our, their in zip(ours, theirs, strict=True):
        assert (our[1].tolist(), our[2].tolist()) == (their[1].tolist(), their[2].tolist())
        assert np.abs(our[0].astype(int) - their[0]).mean() < 1
        for info, their_info in zip(our[3], their[3], strict=True):
            assert np.shape(info.get("terminal_observation")) == np.shape(their_info.get("terminal_observation"))
            assert ("episode" in info) == ("episode" in their_info)
    games, their_games = (load_results(tmp_path / folder).sort_values("l") for folder in ("ours", "theirs"))
    assert (len(games) >= 2, games.r.tolist()) == (True, their_games.r.tolist())
    assert games.l.tolist() == pytest.approx(their_games.l.tolist(), abs=4)


def test_a_v4_humanoid_feels_the_floor_as_the_python_env_does():
    with closing(make_vec_env("HumanoidStandup-v4", 1, vec_env_cls=POOL)) as env:
        env.reset()
        assert max(np.abs(env.step(np.zeros((1, 17)))[0][0, -84:]).max() for _ in range(20)) > 1


@pytest.mark.parametrize(("env_id", "fps"), [("CartPole-v1", 50), ("HalfCheetah-v5", 20)])
def test_videos_play_at_the_python_envs_speed(env_id, fps):
    for env in (EnvPoolVecEnv(env_id, 1, render_mode="rgb_array"), make_vec_env(env_id, vec_env_cls=POOL)):
        with closing(env):
            assert env.metadata["render_fps"] == fps


def test_a_monitor_over_the_wrappers_sees_lives():
    _, steps = play(POOL([lambda: Monitor(AtariWrapper(gym.make("BreakoutNoFrameskip-v4")))]), 100)
    ends = [step for step, result in enumerate(steps) if result[2][0]]
    assert [steps[step][3][0]["episode"]["l"] for step in ends] == np.diff([-1, *ends]).tolist() != []


def test_spaces_kwargs_and_the_time_limit_carry_over():
    options = {"env_kwargs": {"max_episode_steps": 3, "reset_noise_scale": 0.0}, "seed": 0}
    with (
        closing(make_vec_env("HalfCheetah-v5", 2, vec_env_cls=POOL, **options)) as ours,
        closing(make_vec_env("HalfCheetah-v5", 2, **options)) as theirs,
    ):
        assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
        assert ours.env_is_wrapped(Monitor) == [True, True]
        np.testing.assert_allclose(ours.reset(), theirs.reset())
        infos = [[env.step(np.ones((2, 6), np.float32))[3][0] for _ in range(3)][-1] for env in (ours, theirs)]
    assert [(info["episode"]["l"], info["TimeLimit.truncated"]) for info in infos] == [(3, True)] * 2
    assert infos[0]["episode"]["r"] == pytest.approx(infos[1]["episode"]["r"], abs=1e-4)


CARTPOLE = partial(gym.make, "CartPole-v1")


@pytest.mark.parametrize(
    ("env_fns", "words"),
    [
        ([lambda: gym.wrappers.ClipReward(CARTPOLE(), 0, 1)], "wrapper ClipReward"),
        ([partial(CARTPOLE, sutton_barto_reward=True)], "sutton_barto_reward"),
        ([lambda: Monitor(CARTPOLE(), info_keywords=("is_success",))], "keywords"),
        ([CARTPOLE, partial(gym.make, "Acrobot-v1")], "must be alike"),
        ([Plain], "not a registered"),
        ([partial(gym.make, "Blackjack-v1")], "other observations"),
        ([partial(gym.make, "CarRacing-v3")], "frames in another way"),
        ([lambda: AtariWrapper(gym.make("AirRaidNoFrameskip-v4"))], "top 210 rows"),
        ([partial(gym.make, "FrozenLake-v1", is_slippery=False)], "is_slippery"),
        ([partial(gym.make, "PongNoFrameskip-v4")], "need AtariWrapper"),
        ([lambda: AtariWrapper(gym.make("ALE/Pong-v5"))], "frameskip=1"),
    ],
)
def test_what_it_cannot_honour_is_refused(env_fns, words):
    with pytest.raises(ValueError, match=words):
        POOL(env_fns)


@pytest.mark.parametrize(
    ("env_id", "edit", "words"),
    [
        ("CartPole-v1", "core.gravity = 20", "differs in gravity"),
        ("CartPole-v1", "core.x_threshold = 2.5", "differs in x_threshold"),
        ("CartPole-v1", "env.step = core.step", "TimeLimit.step"),
        ("CartPole-v1", "core.reset = lambda **_: None", "CartPoleEnv.reset"),
        ("CartPole-v1", "class Own(type(core)): pass\ncore.__class__ = Own", "its class, Own"),
        ("Acrobot-v1", "core.LINK_MASS_1 = 1.001", "LINK_MASS_1"),
        ("Hopper-v5", "core.model.opt.gravity[2] = -5", r"differs in model\.opt\.gravity"),
        ("Hopper-v4", "core.model.geom_friction[0, 0] *= 2", r"model\.geom_friction"),
        ("Hopper-v5", "core.init_qpos[1] += 0.1", "init_qpos"),
        ("FrozenLake-v1", "core.P[14][2] = [(1.0, 15, 5, True)]", "differs in P"),
        ("BipedalWalker-v3", "core.world.gravity = (0, -3)", "differs in"),
        ("PongNoFrameskip-v4", "core.ale.setDifficulty(2)", "emulator's difficulty"),
    ],
)
def test_an_env_that_was_edited_is_refused_even_if_it_is_not_the_first(env_id, edit, words):
    def make(code):
        env = gym.make(env_id)
        exec(code, {"env": env, "core": env.unwrapped})
        return AtariWrapper(env) if "Pong" in env_id else env

    with pytest.raises(ValueError, match=words):
        POOL([partial(make, ""), partial(make, edit)])


@pytest.mark.parametrize(
    ("env_id", "target", "value"),
    [
        ("Acrobot-v1", "gymnasium.envs.classic_control.acrobot.AcrobotEnv.MAX_VEL_1", 99),
        ("Hopper-v5", "gymnasium.envs.mujoco.hopper_v5.HopperEnv.is_healthy", property(lambda _: True)),
        ("CartPole-v1", "stable_baselines3.common.monitor.Monitor.step", lambda *_: None),
        ("Pendulum-v1", "gymnasium.wrappers.TimeLimit.step", lambda *_: None),
        ("LunarLander-v3", "gymnasium.envs.box2d.lunar_lander.MAIN_ENGINE_POWER", 20),
    ],
)
def test_a_patched_class_or_module_is_refused(env_id, target, value, monkeypatch):
    monkeypatch.setattr(target, value)
    with pytest.raises(ValueError, match=target.rpartition(".")[2]):
        make_vec_env(env_id, vec_env_cls=POOL)


@pytest.mark.parametrize(
    ("env_id", "changes", "words"),
    [
        ("CartPole-v1", {"kwargs": {"sutton_barto_reward": True}}, "sutton_barto_reward"),
        ("FrozenLake8x8-v1", {"kwargs": {"map_name": "4x4"}}, "map_name"),
        ("HalfCheetah-v5", {"entry_point": gym.spec("Walker2d-v5").entry_point}, "observation of step 1"),
        ("MountainCar-v0", {"entry_point": gym.spec("Acrobot-v1").entry_point}, "observes"),
    ],
)
def test_an_id_that_was_registered_again_is_refused(env_id, changes, words, monkeypatch):
    monkeypatch.setitem(gym.registry, env_id, replace(gym.spec(env_id), **changes))
    with pytest.raises(ValueError, match=words):
        make_vec_env(env_id, vec_env_cls=POOL)


def test_a_pool_that_steps_otherwise_than_the_python_env_is_refused(monkeypatch):
    monkeypatch.setitem(equal_work._OPTIONS, "gymnasium.envs.mujoco", {"ctrl_cost_weight": 1.0})
    with pytest.raises(ValueError, match="differs from the Python env in the reward of step 1"):
        make_vec_env("HalfCheetah-v5", vec_env_cls=POOL)


STOCK = ["Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0", "LunarLanderContinuous-v3", "BipedalWalker-v3"]
STOCK += ["FrozenLake8x8-v1", "CliffWalking-v1", "Ant-v5", "Humanoid-v4", "Pusher-v5", "Reacher-v4", "Walker2d-v5"]


@pytest.mark.parametrize("env_id", STOCK)
def test_a_stock_env_is_taken_even_if_its_factory_has_used_and_labelled_it(env_id):
    def make():
        env = Monitor(gym.make(env_id, render_mode="rgb_array"))
        env.reset(seed=5)
        env.step(env.action_space.sample())
        env.unwrapped.label = "mine"
        return env

    with closing(POOL([make] * 2)) as env:
        assert len(env.reset()) == 2


# In a process of its own, since importing the Zoo patches Gymnasium.
ZOO = """
import subprocess
import sys
from rl_zoo3.enjoy import enjoy
from rl_zoo3.exp_manager import ExperimentManager
from vecbackends import zoo

job = ["--algo", "a2c", "--env", "CartPole-v1", "-f", "logs"]
for backend in (["envpool", "num_threads:2"], ["sharded", '{"workers": 2}', "start_method:fork"]):
    sys.argv[1:] = [*job, "--vec-env", backend[0], "--vec-env-kwargs", *backend[1:], "-n", "800", "--eval-freq", "400"]
    zoo.main()
    print(ExperimentManager.default_vec_env_cls.func.__qualname__, ExperimentManager.default_vec_env_cls.keywords)
    ExperimentManager.default_vec_env_cls = None
    sys.argv[1:] = [*job, "--no-render", "-n", "20"]
    enjoy()
"""


@pytest.mark.slow
def test_the_zoo_trains_logs_and_loads(tmp_path):
    done = subprocess.run([sys.executable, "-c", ZOO], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "from_env_fns {'num_threads': 2}" in done.stdout
    assert "ShardedVecEnv {'workers': 2, 'start_method': 'fork'}" in done.stdout
    for number in (1, 2):
        episodes = load_results(tmp_path / f"logs/a2c/CartPole-v1_{number}")
        assert (len(episodes) > 8, episodes.r.tolist()) == (True, episodes.l.tolist())
