"""What `restarts` and `max_memory_mb` promise, one case at a time."""

import gc
import tempfile
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from stable_baselines3.common.monitor import Monitor, load_results

from faulty_envs import Faulty, Leaking, Logging, Telling, WithSimulator, kill_worker
from sharded_envs import ACTIONS, Counting, Obedient, Rewarding
from sharded_histories import CHOICE
from support import KILLED, QUICKEST, START_METHODS, descendants_left, nothing_left, wait_for_descendants
from vecbackends import ShardedVecEnv, ShardedVectorEnv, WorkerError


def failing(make=Counting, **faults):
    """`step_2="die"` ends the worker in the env's second step."""
    return partial(Faulty, make, "env", {(key[:-2], int(key[-1])): kind for key, kind in faults.items()})


@contextmanager
def running(env_fns, kind=ShardedVecEnv, **options):
    with nothing_left(), closing(kind(env_fns, **{"start_method": QUICKEST, "restarts": 9} | options)) as env:
        env.reset()
        yield env


def step(env):
    return env.step(np.zeros(env.num_envs, int))


@pytest.mark.parametrize("method", START_METHODS)
def test_a_death_truncates_the_episodes_of_that_worker_on_their_last_good_observations(method, caplog):
    with running([Counting, Counting, Counting, failing(step_2="die")], workers=2, start_method=method) as env:
        step(env)
        observations, rewards, dones, infos = step(env)
        assert (observations[:, 0].tolist(), rewards.tolist()) == ([2, 2, 0, 0], [1, 1, 0, 0])
        assert dones.tolist() == [False, False, True, True]
        reason = "The worker of envs 2 to 3 exited with code 3."
        # Env 2 had written its next observation already.
        assert infos[2:] == [{"restart": reason, "TimeLimit.truncated": True, "terminal_observation": [1]}] * 2
        assert step(env)[0][:, 0].tolist() == [0, 0, 1, 1]
    (record,) = caplog.records
    assert ("Restart 1 of 9" in record.message, reason in record.message) == (True, True)


def test_an_episode_that_ended_before_its_reset_raised_keeps_its_true_end(caplog):
    with running([failing(reset_2="raise")]) as env:
        observations, rewards, _, infos = [step(env) for _ in range(3)][-1]
        assert (observations[0], rewards[0], env.reset_infos) == (0, 1, [{"restart": "ValueError: boom"}])
        assert infos == [{"TimeLimit.truncated": False, "terminal_observation": [3]}]
    assert all(words in caplog.text for words in ("Raised by env 0", "in _raise"))


def test_the_step_that_ends_a_cut_episode_keeps_the_type_of_the_rewards():
    with running([failing(partial(Rewarding, np.float32(2)), step_2="die")]) as env:
        assert [(step(env)[1].dtype) for _ in range(3)] == [np.float32] * 3


@pytest.mark.parametrize("batch_size", [None, 1])
def test_past_the_limit_the_error_is_raised_as_without_restarts(batch_size):
    def do(deed):
        if not batch_size:
            return env.step([ACTIONS[deed]])
        env.send([ACTIONS[deed]], [0])
        return env.recv()

    with running([Obedient], ShardedVectorEnv, restarts=2, batch_size=batch_size, autoreset_mode="SameStep") as env:
        assert [do(deed)[3][0] for deed in ("raise", "exit", "nothing")] == [True, True, False]
        with pytest.raises(ValueError, match="All 2 restarts have been used"):
            do("raise")
        with pytest.raises(ResetNeeded):
            do("nothing")
        env.reset()
        with pytest.raises(WorkerError, match=KILLED):
            do("kill")
        with pytest.raises(RuntimeError, match="build a new one"):
            env.reset()


def test_an_env_that_can_no_longer_be_built_uses_up_the_restarts_and_the_first_build_gets_none():
    with running([failing(step_1="raise", build_2="raise", build_3="raise", build_4="raise")], restarts=3) as env:
        with pytest.raises(ValueError, match="All 3 restarts"):
            step(env)
        assert Path("env build").read_text() == "...."
    for deed, kind in (("raise", ValueError), ("exit", WorkerError)):
        with nothing_left(), pytest.raises(kind):
            ShardedVecEnv([partial(Obedient, deed)], QUICKEST, restarts=3)


def seeded_by_its_factory():
    (env := Telling(CHOICE)).reset(seed=7)
    return env


def test_new_seeds_repeat_from_run_to_run_even_if_only_the_factory_gave_one():
    def seeds():
        for path in Path().glob("env *"):
            path.unlink()
        with running([failing(seeded_by_its_factory, step_1="raise", step_2="die")]) as env:
            return [env.reset_infos[0]["seed"], *((step(env), env.reset_infos[0]["seed"])[1] for _ in range(2))]

    first = seeds()
    assert (first[0], len(set(first)), seeds()) == (7, 3, first)


def test_a_new_env_gets_its_latest_attributes_and_the_log_names_what_it_lacks(caplog):
    with running([partial(Telling, CHOICE)] * 2, workers=1) as env:
        env.set_attr("level", 1)
        env.set_attr("bonuses", bonuses := [5], indices=-1)
        env.set_attr("level", 2, indices=0)
        env.env_method("plus", 1)
        bonuses.clear()
        with pytest.raises(AttributeError):
            env.get_attr("nothing")
        kill_worker(env, 0)
        assert (env.get_attr("level"), env.get_attr("bonuses")) == ([2, 1], [[], [5]])
        assert ["restart" in info for info in step(env)[3]] == [True, True]
    assert (len(caplog.records), "calls of plus" in caplog.text) == (1, True)


def test_processes_names_the_new_worker():
    with running([failing(step_1="die")]) as env:
        before = env.processes[0].pid
        step(env)
        assert (env.processes[0].pid != before, env.processes[0].is_alive()) == (True, True)
        env.close()
        env.processes[0].close()
        gc.collect()


def monitored():
    return Monitor(Faulty(Counting, "env", {("step", 5): "die", ("step", 10): "raise"}), "logs/0")


def test_monitor_keeps_its_file_and_writes_only_whole_episodes():
    with running([monitored]) as env:
        infos = [step(env)[3][0] for _ in range(13)]
    episodes = load_results("logs")
    assert [place for place, info in enumerate(infos, 1) if "episode" in info] == [3, 8, 13]
    assert (episodes.r.tolist(), episodes.l.tolist(), episodes["index"].tolist()) == ([3] * 3, [3] * 3, [0, 1, 2])
    assert [path.name for path in Path("logs").iterdir()] == ["0.monitor.csv"]


def test_a_file_that_the_new_env_would_empty_is_kept():
    with running([failing(Logging, step_2="die", step_3="raise")]) as env:
        for _ in range(7):
            step(env)
    assert {path.name: path.read_text().count("step") for path in Path().glob("*.*")} == {
        "before-restart-1.log.txt": 2,
        "before-restart-2.log.txt": 1,
        "log.txt": 4,
        "model.xml": 0,
        **{"before-restart-1.1.dat": 1, "before-restart-2.1.dat": 1, "1.dat": 1},
        **{"before-restart-1.2.dat": 2, "2.dat": 4},
    }


@pytest.mark.linux
def test_a_file_in_a_ram_disk_is_kept_too():
    ours = Path(tempfile.gettempdir()).name  # Other tests' leak checks then leave the folder out.
    with tempfile.TemporaryDirectory(prefix=ours, dir="/dev/shm") as folder, chdir(folder):
        with running([failing(Logging, step_2="raise")], start_method="fork") as env:
            step(env), step(env)
        assert Path("before-restart-1.log.txt").read_text() == "step\n" * 2


class Filming(gym.wrappers.RecordVideo):
    """It writes as ffmpeg does, unseen by Python's `open`."""

    def __init__(self):
        super().__init__(Telling(CHOICE), "videos", episode_trigger=lambda _: True)

    def stop_recording(self):
        Path("videos", f"{self._video_name}.mp4").touch(exist_ok=False)
        self.recording, self.recorded_frames = False, []


@pytest.mark.linux
def test_videos_are_numbered_on():
    with running([failing(Filming, step_1="raise", step_2="raise")]) as env:
        step(env), step(env)
    assert sorted(path.name for path in Path("videos").iterdir()) == [f"rl-video-episode-{own}.mp4" for own in range(3)]


class Lives(Leaking):
    """A game has four episodes."""

    was_real_done = property(lambda self: len(self.kept) % 12 == 0)


@pytest.mark.linux
def test_a_worker_is_not_replaced_between_the_lives_of_a_game():
    with running([Lives], max_memory_mb=45) as env:
        assert [step(env)[3][0]["kept"] for _ in range(14)] == [*range(1, 13), 1, 2]


@pytest.mark.parametrize("fault", ["die", "hang"])
def test_the_simulator_of_a_lost_worker_ends_with_it(fault):
    with running([failing(WithSimulator, step_1=fault)], step_timeout=2) as env:
        before = len(descendants_left())
        step(env)
        assert len(descendants_left()) == before >= 2
        env.close()
        wait_for_descendants(10)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
def test_a_worker_that_outgrows_its_memory_is_replaced_between_episodes(mode, caplog):
    lengths, age = [], 0
    limit_mb = 45 if QUICKEST == "fork" else 150
    with running([Leaking], ShardedVectorEnv, restarts=0, max_memory_mb=limit_mb, autoreset_mode=mode) as env:
        while len(caplog.records) < 2:
            _, rewards, terminated, truncated, info = step(env)
            assert (truncated[0], info.get("kept", [0])[0] < 20) == (False, True)
            age += rewards[0]
            if terminated[0]:
                lengths, age = [*lengths, age], 0
                if mode == "Disabled":
                    assert env.reset(seed=len(lengths))[0] == 0
        assert len(list(Path().glob("closed *"))) == 2
    assert (set(lengths), f"max_memory_mb is {limit_mb}" in caplog.text) == ({3}, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"restarts": -1}, "whole number of at least 0"),
        ({"restarts": True}, "whole number"),
        ({"restarts": 1, "background_reset": True}, "not both"),
        ({"max_memory_mb": "2GB"}, "number of megabytes"),
        ({"max_memory_mb": 500, "workers": 1}, "a worker for each env"),
        ({"max_memory_mb": 1, "start_method": "spawn"}, "only just built its env"),
    ],
)
def test_bad_options_are_refused(options, words):
    with nothing_left(), pytest.raises(ValueError, match=words):
        ShardedVectorEnv([partial(gym.make, "CartPole-v1")] * 2, **options)
