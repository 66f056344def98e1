import os
import shutil
from contextlib import closing

import numpy as np
import pytest
import redis

from support import BRIEF, nothing_left
from vecbench import load
from vecbench.commands.run import pipeline as running
from vecbench.envs import redis_server
from vecbench.envs.text_game import CACHE_STEPS, TextGame, valid_action
from vecbench.measure import runner


def text_suite(tmp_path, **flags):
    with nothing_left():
        return load(running.measure(runner.new_run("text", BRIEF | flags), tmp_path / "run")).summary


@pytest.mark.slow
def test_the_suite_runs_on_every_backend_that_takes_text(tmp_path):
    assert shutil.which("redis-server"), "The tests need redis-server: see the README."
    summary = text_suite(tmp_path, workers=2, start_method="fork")
    assert (len(summary), set(summary.status)) == (10, {"ok"}), summary.reason.tolist()


def test_without_the_program_only_the_cached_cases_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    plain, cached = text_suite(tmp_path, backends="gym-sync").to_dict("records")
    assert (plain["status"], cached["status"], "install redis-server" in cached["reason"]) == ("ok", "skipped", True)


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    monkeypatch.setenv(redis_server.VARIABLE, "")
    with redis_server.start(str(tmp_path_factory.mktemp("r"))) as process:
        with closing(redis.Redis(unix_socket_path=os.environ[redis_server.VARIABLE])) as client:
            yield client
        process.kill()


def test_the_cache_changes_no_result_and_is_emptied_of_its_own_keys_only(server):
    server.set("someone else's", 1)
    assert server.config_get("port") == {"port": "0"}
    with closing(TextGame(cache=True)) as cached:
        plain, generator, sizes = TextGame(), np.random.default_rng(0), []
        observation, info = plain.reset(seed=0)
        cached.reset(seed=0)
        for _ in range(CACHE_STEPS):
            action = valid_action(observation, info, generator)
            observation, _, won, _, info = plain.step(action)
            assert (observation in plain.observation_space, action in plain.action_space) == (True, True)
            assert cached.step(action)[4] == info
            sizes.append(sum(server.hlen(key) for key in server.keys("vecbench:*")))
            if won:
                observation, info = plain.reset(seed=0)
                cached.reset(seed=0)
    assert (sizes[-2] > 50, sizes[-1], server.get("someone else's")) == (True, 1, b"1")
