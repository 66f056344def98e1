import gc
import os
import time
from contextlib import closing

import envpool
import gymnasium as gym
import numpy as np
import psutil
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor, VecNormalize

from vecbackends import EnvPoolVecEnv
from vecbackends.envpool import checks


def make(task="CartPole-v1", num_envs=3, **options):
    return closing(EnvPoolVecEnv(task, num_envs, **options))


def row(batch, index):
    return {key: part[index] for key, part in batch.items()} if isinstance(batch, dict) else batch[index]


def flat(observation):
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return np.concatenate([np.ravel(part) for part in parts]).tolist()


def test_is_a_vec_env_and_not_a_wrapper():
    assert issubclass(EnvPoolVecEnv, VecEnv)
    assert not issubclass(EnvPoolVecEnv, VecEnvWrapper)


@pytest.mark.parametrize("task", ["Pendulum-v1", "CartpoleSwingup-v1"], ids=["box", "dict"])
def test_a_time_limit_gives_the_terminal_observation_and_the_next_start(task):
    raw = envpool.make_gymnasium(task, num_envs=3, seed=7, max_episode_steps=3, num_threads=1)
    actions = np.full((3, 1), 0.5, np.float32)
    raw.reset()
    expected = [raw.step(actions)[0] for _ in range(4)]
    with make(task, seed=7, max_episode_steps=3) as env:
        assert isinstance(env.observation_space, gym.spaces.Dict) == (task != "Pendulum-v1")
        env.reset()
        for _ in range(2):
            _, _, dones, infos = env.step(actions)
            assert not dones.any()
            assert [("terminal_observation" in i, i["TimeLimit.truncated"]) for i in infos] == [(False, False)] * 3
        observations, _, dones, infos = env.step(actions)
        assert dones.all()
        for index, info in enumerate(infos):
            assert flat(info["terminal_observation"]) == flat(row(expected[2], index))
            assert flat(row(observations, index)) == flat(row(expected[3], index))
            assert flat(info["terminal_observation"]) != flat(row(observations, index))
            assert info["TimeLimit.truncated"] is True
            assert (info["elapsed_step"], env.reset_infos[index]["elapsed_step"]) == (3, 0)


def test_envs_that_end_apart_each_match_a_pool_of_their_own():
    singles = [envpool.make_gymnasium("CartPole-v1", num_envs=1, seed=5 + i, num_threads=1) for i in range(4)]
    generator, partial_ends = np.random.default_rng(0), 0
    with make(num_envs=4, seed=5, num_threads=2) as env:
        assert env.reset().tolist() == [single.reset()[0][0].tolist() for single in singles]
        for _ in range(400):
            actions = generator.integers(2, size=4)
            observations, rewards, dones, infos = env.step(actions)
            partial_ends += 1 < dones.sum() < 4
            for index, single in enumerate(singles):
                expected, reward, terminated, _, _ = single.step(actions[index : index + 1])
                assert (rewards[index], dones[index]) == (reward[0], terminated[0])
                if dones[index]:
                    assert infos[index]["terminal_observation"].tolist() == expected[0].tolist()
                    assert infos[index]["TimeLimit.truncated"] is False
                    expected = single.reset()[0]
                assert observations[index].tolist() == expected[0].tolist()
    assert partial_ends


def test_a_lost_life_does_not_restart_the_game():
    with make("Breakout-v5", 1, episodic_life=True, seed=0) as env:
        env.reset()
        lives = [env.reset_infos[0]["lives"]]
        while len(lives) < 6:
            if env.step(np.ones(1, int))[2][0]:
                lives.append(env.reset_infos[0]["lives"])
    assert lives == [5, 4, 3, 2, 1, 5]


def test_seed_applies_to_the_next_reset_only():
    with make() as env:
        starts = []
        for seed in (1, 1, 2):
            assert env.seed(seed) == [seed, seed + 1, seed + 2]
            starts.append(env.reset().tolist())
        assert starts[0] == starts[1] != starts[2]
        assert starts[0][1] == starts[2][0] != starts[0][0]
        assert env.reset().tolist() != starts[2]
        env.seed(2**32 - 1)  # As large as seed(None) can draw.
        assert env.reset().shape == (3, 4)


def test_unseeded_envs_differ():
    with make() as first, make() as second:
        assert first.reset().tolist() != second.reset().tolist()


@pytest.mark.parametrize(
    "actions", [0, np.zeros(2, int), np.zeros((3, 2), int), [0, 1, 2], [0, -1, 0], [0, 0.5, 1], ["a", "b", "c"], None]
)
def test_bad_actions_raise_and_leave_the_env_usable(actions):
    with make() as env:
        env.reset()
        with pytest.raises(ValueError, match="ctions"):
            env.step(actions)
        assert env.step([0, 1, 0])[1].tolist() == [1, 1, 1]


def test_calls_out_of_order_raise():
    env, actions = EnvPoolVecEnv("CartPole-v1", 3), np.zeros(3, int)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(actions)
    env.reset()
    with pytest.raises(RuntimeError, match="step_async"):
        env.step_wait()
    env.step_async(actions)
    with pytest.raises(RuntimeError, match="in progress"):
        env.step_async(actions)
    env.reset()
    assert env.step(actions)[3][0]["elapsed_step"] == 1
    env.step_async(actions)
    env.close()
    env.close()
    for call in (lambda: env.step(actions), env.reset, env.step_wait):
        with pytest.raises(RuntimeError, match="closed"):
            call()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("ALE/Pong-v5", {}, "Did you mean 'Pong-v5'"),
        ([lambda: None], {}, "factories"),
        ("Pong-v5", {"noop_max": 0}, "noop_max"),
        ("CartPole-v1", {"batch_size": 2}, "batch_size"),
        ("CartPole-v1", {"max_episode_step": 2}, "max_episode_steps"),
        ("CartPole-v1", {"wrapper_class": gym.Wrapper}, "wrappers"),
        ("CartPole-v1", {"seed": [1]}, "one for each"),
    ],
)
def test_bad_arguments_are_named(task, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EnvPoolVecEnv(task, 3, **options)


def test_what_envpool_cannot_do_says_so():
    with make() as env:
        assert env.get_attr("render_mode", [0, 2]) == [None, None]
        assert not env.has_attr("gravity")
        assert env.env_is_wrapped(gym.Wrapper) == [False] * 3
        env.set_options(None)
        for call in (
            lambda: env.get_attr("gravity"),
            lambda: env.set_attr("gravity", 1),
            lambda: env.env_method("render"),
            lambda: env.set_options({"low": 0}),
        ):
            with pytest.raises((AttributeError, NotImplementedError), match="C\\+\\+ objects"):
                call()


def test_the_pool_works_between_step_async_and_step_wait():
    def others_cpu_s():
        return time.process_time() - time.thread_time()

    with make("HalfCheetah-v5", 8, frame_skip=500, num_threads=1) as env:
        env.reset()
        start_s, deadline_s = others_cpu_s(), time.monotonic() + 60
        env.step_async(np.zeros((8, 6)))
        while others_cpu_s() - start_s < 0.01:
            assert time.monotonic() < deadline_s, "the pool's thread did no work"
            time.sleep(0.01)
        env.step_wait()


def test_close_and_reseeding_free_the_threads():
    gc.collect()
    before = {thread.id for thread in psutil.Process().threads()}

    def new_threads():
        time.sleep(0.05)  # A joined thread stays in /proc for a moment.
        return len({thread.id for thread in psutil.Process().threads()} - before)

    env = EnvPoolVecEnv("CartPole-v1", 4, num_threads=4)
    running = new_threads()
    assert running >= 4
    env.seed(1)
    env.reset()
    assert new_threads() == running
    env.close()
    assert new_threads() == 0


def test_the_default_thread_count_follows_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    assert [checks.checked_options("CartPole-v1", n, {})["num_threads"] for n in (2, 8)] == [2, 3]


def test_use_after_a_fork_raises_instead_of_hanging():
    with make() as env:
        if (pid := os.fork()) == 0:
            try:
                env.reset()
            except RuntimeError:
                os._exit(7)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


def test_rendering():
    with make(render_mode="rgb_array") as env:
        env.reset()
        assert [image.shape for image in env.get_images()] == [(400, 600, 3)] * 3
        assert env.render().shape == (800, 1200, 3)


def test_mujoco_renders_or_raises_but_never_ends_the_process():
    with make("HalfCheetah-v5", 1, render_mode="rgb_array") as env:
        env.reset()
        try:
            assert env.render().ndim == 3
        except RuntimeError as error:
            assert "EGL or OSMesa" in str(error)


@pytest.mark.parametrize(("task", "policy"), [("CartPole-v1", "MlpPolicy"), ("CartpoleSwingup-v1", "MultiInputPolicy")])
def test_training_and_evaluation(task, policy):
    with make(task, 4, max_episode_steps=8) as pool:
        env = VecNormalize(VecMonitor(pool))
        model = PPO(policy, env, n_steps=32, batch_size=64, n_epochs=1, seed=0).learn(256)
        assert len(model.ep_info_buffer) == 32
        assert evaluate_policy(model, env, 4, return_episode_rewards=True)[1] == [8] * 4
