"""`EnvPoolVecEnv.from_env_fns`, and the Zoo's launcher."""

import subprocess
import sys
from contextlib import closing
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


def test_a_game_whose_screen_envpool_crops_gives_a_warning():
    with pytest.warns(UserWarning, match="top 210 rows"):
        make_atari_env("AirRaidNoFrameskip-v4", 1, vec_env_cls=POOL).close()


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
        ([partial(gym.make, "Blackjack-v1")], "matches Blackjack"),
        ([partial(gym.make, "PongNoFrameskip-v4")], "need AtariWrapper"),
        ([lambda: AtariWrapper(gym.make("ALE/Pong-v5"))], "frameskip=1"),
    ],
)
def test_what_it_cannot_honour_is_refused(env_fns, words):
    with pytest.raises(ValueError, match=words):
        POOL(env_fns)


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
