"""Envs and scripts as people write them get what they would under the stock classes."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from sharded_envs import Clipping, Database, Obedient, Rewarding, step_in_a_pool
from support import QUICKEST, START_METHODS, environment
from vecbackends import ShardedVecEnv, ShardedVectorEnv

NOISY = """
import random
import numpy as np, torch
from sharded_envs import Obedient

generator, own, lines = np.random.default_rng(), random.Random(), open("lines.txt", "rb", buffering=0)

class Noisy(Obedient):
    def draw(self):
        draws = generator.random(), own.random(), torch.rand(1).item(), np.random.random(), random.random()
        return [*draws, lines.readline().decode()]
"""
DRAW = """
import json, sys
from vecbackends import ShardedVectorEnv
from noisy import Noisy
if __name__ == "__main__":
    print(json.dumps(ShardedVectorEnv([Noisy] * 3, workers=3, context=sys.argv[1]).call("draw")))
"""
NOTEBOOK = """
import sys
from sharded_envs import Obedient
from vecbackends import ShardedVectorEnv

class Early: pass
class Env(Obedient):
    def reset(self, *, seed=None, options=None):
        self.level = options["level"]
        return super().reset()
    def knows(self):
        return isinstance(self.early, Early), self.level.name, self.late.name

env = ShardedVectorEnv([Env] * 2, workers=2, start_method=sys.argv[1])
class Late: name = "late"
env.set_attr("early", Early())
env.set_attr("late", Late())
env.reset(options={"level": Late()})
assert env.call("knows") == ((True, "late", "late"),) * 2, env.call("knows")
assert [type(each) for each in env.get_attr("late")] == [Late] * 2
"""
HELPED = """
import multiprocessing
from sharded_envs import Obedient
from vecbackends import ShardedVectorEnv

def simulate(): pass

class Env(Obedient):
    def code(self):
        helper = multiprocessing.Process(target=simulate)
        helper.start()
        helper.join()
        return helper.exitcode

if __name__ == "__main__":
    print(ShardedVectorEnv([Env] * 2, workers=2).call("code"))
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], env=environment(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_share_no_generator_that_a_module_makes_at_import(method):
    for name, text in {"noisy.py": NOISY, "script.py": DRAW, "lines.txt": "first\nsecond\nthird\n"}.items():
        Path(name).write_text(text, newline="")
    *draws, lines = zip(*json.loads(python("script.py", method)), strict=True)
    assert [len(set(own)) for own in draws] == [3] * 5
    # Forks share an open file's position, as they do under AsyncVectorEnv.
    assert len(set(lines)) == (3 if method == "fork" else 1)


@pytest.mark.parametrize("method", START_METHODS)
def test_classes_of_a_notebook_reach_the_envs_and_come_back(method):
    python("-c", NOTEBOOK, method)


@pytest.mark.linux  # Under spawn, a worker's copy of the function can't be pickled again, as in SubprocVecEnv.
def test_an_env_of_the_main_script_starts_a_process_in_a_lone_worker():
    Path("script.py").write_text(HELPED)
    assert python("script.py") == "(0, 0)\n"


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_each_env_gets_and_gives_its_own_copy_of_a_value(workers):
    with closing(ShardedVecEnv([Obedient] * 4, QUICKEST, workers=workers)) as env:
        env.set_attr("queue", queue := [1, 2, 3, 4])
        for fetched in env.get_attr("queue"):
            fetched.clear()
        assert (env.env_method("pop"), queue) == ([4] * 4, [1, 2, 3, 4])


@pytest.mark.parametrize("transport", ["pipe", "shared"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_read_only_actions_can_be_changed_in_place(transport, dtype):
    actions = np.frombuffer(np.array([5, -5], dtype).tobytes(), dtype).reshape(2, 1)
    with closing(ShardedVectorEnv([Clipping] * 2, start_method=QUICKEST, workers=2, transport=transport)) as env:
        env.reset()
        assert env.step(actions)[1].tolist() == [1, -1]


def test_building_from_several_threads_leaves_the_callers_variables_alone(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before, put, half_set = dict(os.environ), os.putenv, threading.Event()

    def put_slowly(name, value):
        if "OMP_NUM_THREADS" in os.environ:
            half_set.set()
        time.sleep(0.02)
        put(name, value)

    def build(is_second):
        """The second thread starts while the first has variables set for its worker."""
        assert not is_second or half_set.wait(60)
        return ShardedVectorEnv([Obedient] * 2, workers=2)

    monkeypatch.setattr(os, "putenv", put_slowly)
    with ThreadPoolExecutor(2) as threads:
        for env in list(threads.map(build, [False, True])):
            env.close()
    assert dict(os.environ) == before


def test_an_env_in_the_caller_is_closed_by_its_own_thread_and_its_error_is_raised(tmp_path):
    def use(make):
        env = ShardedVectorEnv([make], isolate=False)
        env.reset()
        env.close()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(use, partial(Database, mark=tmp_path / "closed")).result()
        with pytest.raises(ValueError, match="boom"):
            thread.submit(use, partial(Obedient, when_closed="raise")).result()
    assert (tmp_path / "closed").exists()


def test_it_works_inside_a_worker_of_a_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(step_in_a_pool, [QUICKEST, None]) == [[1, 1]] * 2


def test_a_reward_of_none_is_nan_and_an_array_is_named():
    with closing(ShardedVecEnv([partial(Rewarding, None)] * 2, QUICKEST, workers=2)) as env:
        env.reset()
        assert np.isnan(env.step(np.zeros(2, int))[1]).all()
    with closing(ShardedVecEnv([Obedient, partial(Rewarding, np.ones(2))], QUICKEST, workers=2)) as env:
        env.reset()
        with pytest.raises(ValueError, match=r"reward must be one number.*shape \(2,\)\.\nRaised by env 1"):
            env.step(np.zeros(2, int))
