"""The same programs give the same outcome on each stock class and on its sharded replacement.

Each program returns what it saw. The differences that remain are pinned at the end, and docs/sharded.md lists them.
"""

import inspect
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import AlreadyPendingCallError, ClosedEnvironmentError, NoAsyncCallError, ResetNeeded
from gymnasium.vector import AsyncVectorEnv
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from sharded_envs import ACTIONS, Counting, Obedient, Sampling, Sleeping, marking_worker
from sharded_histories import CHOICE, IMAGE, assert_same, gymnasium_history
from support import QUICKEST, environment
from vecbackends import ShardedVecEnv, ShardedVectorEnv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
CARTPOLES = [partial(gym.make, "CartPole-v1", max_episode_steps=5)] * 4
SAMPLERS = [partial(Sampling, spaces.Dict(a=IMAGE, b=CHOICE), CHOICE, "numbers", name) for name in range(4)]
ZEROS = np.zeros(4, int)
GYMNASIUM_PROGRAMS, SB3_PROGRAMS = [], []


def gymnasium_program(program):
    GYMNASIUM_PROGRAMS.append(program)
    return program


def sb3_program(program):
    SB3_PROGRAMS.append(program)
    return program


@contextmanager
def terminating(env):
    try:
        yield env
    finally:
        env.close(terminate=True)


def raised(kind, function, *arguments, **keywords):
    """The error's `name`, which Gymnasium gives those about pending calls."""
    with pytest.raises(kind) as caught:
        function(*arguments, **keywords)
    return getattr(caught.value, "name", None) if kind is not AttributeError else None


@gymnasium_program
def every_argument_by_position_and_as_an_attribute(build):
    names = list(inspect.signature(AsyncVectorEnv).parameters)
    given = (SAMPLERS, False, False, QUICKEST, False, None, "different", "SameStep", 2)
    assert len(names) == len(given)
    with closing(build(*given)) as by_position, closing(build(**dict(zip(names, given, strict=True)))) as by_name:
        assert by_position.env_fns is SAMPLERS
        more = ["num_envs", "metadata", "render_mode", "spec", "closed"]
        more += [f"{single}{kind}_space" for single in ("", "single_") for kind in ("action", "observation")]
        return [repr(getattr(env, name)) for env in (by_position, by_name) for name in (*names[1:], *more)]


@gymnasium_program
def results_under_each_argument(build):
    ways = [{"shared_memory": False}, {"daemon": False}, {"max_concurrency": 1}, {"autoreset_mode": "SameStep"}]
    ways += [{"autoreset_mode": "Disabled"}, {"context": "spawn"}]
    return [gymnasium_history(build(SAMPLERS, **{"context": QUICKEST, **way}), 12) for way in ways]


@gymnasium_program
def copy_and_the_latest_observations(build):
    seen = []
    for copy in (True, False):
        with closing(build(CARTPOLES, copy=copy, context=QUICKEST)) as env:
            first, _ = env.reset(seed=1)
            second = env.step(ZEROS)[0]
            seen += [np.array_equal(first, second), np.array_equal(env.observations, second)]
    assert seen == [False, True, True, True]
    return seen


@gymnasium_program
def max_concurrency_limits_the_envs_that_step_at_once(build):
    with closing(build([partial(Sleeping, 0.05)] * 4, context=QUICKEST, max_concurrency=1)) as env:
        env.reset()
        start_s = time.monotonic()
        env.step(ZEROS)
        assert time.monotonic() - start_s >= 0.2
    return [raised(ValueError, build, CARTPOLES, max_concurrency=wrong) for wrong in (0, -1, 1.5, "2")]


@gymnasium_program
def a_worker_function_of_the_users(build):
    history = gymnasium_history(build(CARTPOLES, context=QUICKEST, worker=marking_worker), 3)
    Path("worker 3").unlink()
    return history, raised(ValueError, build, CARTPOLES, worker=lambda: None)


@gymnasium_program
def observation_modes_and_spaces_that_differ(build):
    narrow, wide, long = spaces.Box(0, 1, (2,)), spaces.Box(0, 5, (2,)), spaces.Box(0, 1, (3,))

    def of(*observed, acted=(CHOICE, CHOICE), **keywords):
        return build(
            [partial(Sampling, *pair) for pair in zip(observed, acted, strict=True)], context=QUICKEST, **keywords
        )

    seen = []
    for mode in ("different", (spaces.Box(0, 9, (2, 2)), spaces.Box(0, 9, (2,)))):
        with closing(of(narrow, wide, observation_mode=mode)) as env:
            seen += [repr(env.observation_space), repr(env.single_observation_space), env.reset(seed=0)]
    raised(RuntimeError, of, narrow, wide)
    raised(ValueError, of, narrow, long, observation_mode="different")
    raised(RuntimeError, of, narrow, long, observation_mode=(spaces.Box(0, 1, (2, 2)), narrow))
    raised(RuntimeError, of, narrow, narrow, acted=(CHOICE, spaces.Discrete(2)))
    raised(ValueError, of, narrow, narrow, observation_mode="other")
    raised(TypeError, of, narrow, narrow, observation_mode=(1, 2))
    raised(ValueError, of, narrow, narrow, autoreset_mode="Never")
    raised(ValueError, build, CARTPOLES, context="other")
    return seen


@gymnasium_program
def each_call_in_two_halves(build):
    with closing(build(SAMPLERS, context=QUICKEST)) as env:
        env.reset_async([1, 2, 3, 4], {"level": 2})
        seen = [env.reset_wait(timeout=30)]
        env.step_async(ZEROS)
        seen.append(env.step_wait(30))
        env.call_async("plus", 10, more=100)
        seen.append(env.call_wait(timeout=30))
        env.set_attr("name", 5)
        seen += [env.get_attr("name"), env.get_attr("options"), env.render(), env.np_random_seed]
        env.set_attr("name", (1, 2, 3, 4))
        return [*seen, env.call("plus", 1), [own.random() for own in env.np_random], env.unwrapped is env]


@gymnasium_program
def calls_out_of_order(build):
    seen = []
    with closing(build(CARTPOLES, context=QUICKEST)) as env:
        begins = {"reset": env.reset_async, "step": partial(env.step_async, ZEROS)}
        begins["call"] = partial(env.call_async, "gravity")
        waits = {name: getattr(env, f"{name}_wait") for name in begins}
        seen += [raised(NoAsyncCallError, wait) for wait in waits.values()]
        for name, begin in begins.items():
            begin()
            others = [*begins.values(), partial(env.set_attr, "gravity", 1), partial(env.step, ZEROS), env.render]
            seen += [raised(AlreadyPendingCallError, other) for other in others]
            seen += [raised(NoAsyncCallError, wait) for other, wait in waits.items() if other != name]
            waits[name]()
    env.close()
    uses = [*begins.values(), *waits.values(), env.reset, partial(env.set_attr, "a", 1), partial(env.get_attr, "a")]
    return seen, env.closed, [raised(ClosedEnvironmentError, use) for use in uses]


@gymnasium_program
def waits_that_time_out_whichever_env_is_slow(build):
    for slow in (0, 3):
        env_fns = [partial(Sleeping, 60 if index == slow else 0) for index in range(4)]
        for name, arguments in (("reset", (None, {"sleep": True})), ("step", (ZEROS,)), ("call", ("sleep",))):
            with terminating(build(env_fns, context=QUICKEST)) as env:
                env.reset()
                getattr(env, f"{name}_async")(*arguments)
                raised(multiprocessing.TimeoutError, getattr(env, f"{name}_wait"), 0.05)
                raised(NoAsyncCallError, getattr(env, f"{name}_wait"))


@gymnasium_program
def a_wait_counts_the_time_since_the_call_began(build):
    with closing(build([partial(Sleeping, 0.1)] * 2, context=QUICKEST)) as env:
        env.reset()
        env.step_async(ZEROS[:2])
        time.sleep(1.5)
        return env.step_wait(timeout=0)


@gymnasium_program
def closing_in_mid_call(build):
    seen = []
    for keywords in ({"timeout": 0.1}, {"terminate": True}):
        env = build([partial(Sleeping, 600)] * 4, context=QUICKEST)
        processes = env.processes
        env.reset()
        env.step_async(ZEROS)
        seen.append(all(process.is_alive() for process in processes))
        with pytest.warns(UserWarning, match="close.*step"):
            env.close(**keywords)
        seen += [env.closed, any(process.is_alive() for process in processes)]
    return seen


@gymnasium_program
def partial_resets_and_stepping_an_env_that_has_ended(build):
    with closing(build([Counting] * 4, context=QUICKEST, autoreset_mode="Disabled")) as env:
        seen = [env.reset(seed=0), *(env.step(ZEROS) for _ in range(5))]
        seen += [env.reset(options={"reset_mask": np.arange(4) % 2 == 0}), env.step(ZEROS)]
        masks = [(TypeError, ZEROS + 1), (ValueError, np.ones(3, bool)), (ValueError, ZEROS > 0)]
        return seen, [raised(kind, env.reset, options={"reset_mask": mask}) for kind, mask in masks]


@gymnasium_program
def wrong_numbers_of_things(build):
    with terminating(build(CARTPOLES, context=QUICKEST)) as env:
        env.reset()
        raised(ValueError, env.reset, seed=[1, 2])
        raised(ValueError, env.set_attr, "gravity", [1, 2])
        raised(TypeError, env.step, 0)
        raised(ValueError, env.step, ZEROS[:2])


@gymnasium_program
def errors_and_deaths_of_envs(build):
    with terminating(build(CARTPOLES, context=QUICKEST)) as env:
        raised(ResetNeeded, env.step, ZEROS)
    with terminating(build(CARTPOLES, context=QUICKEST)) as env:
        raised(AttributeError, env.get_attr, "nothing")
    for deed, kind in (("raise", ValueError), ("exit", EOFError)):
        with terminating(build([Obedient] * 4, context=QUICKEST)) as env:
            env.reset()
            raised(kind, env.step, np.array([0, 0, 0, ACTIONS[deed]]))


@gymnasium_program
def under_vector_wrappers(build):
    wrappers = gym.wrappers.vector
    env = wrappers.DictInfoToList(
        wrappers.NormalizeReward(wrappers.NormalizeObservation(build(CARTPOLES, context=QUICKEST)))
    )
    return gymnasium_history(env, 12)


@pytest.mark.parametrize("program", GYMNASIUM_PROGRAMS, ids=lambda program: program.__name__)
def test_it_replaces_async_vector_env(program, monkeypatch):
    monkeypatch.setattr("vecbackends.sharded.base_pool.cpu_budget", lambda: (2, "test"))
    assert_same(program(ShardedVectorEnv), program(AsyncVectorEnv))


def sb3_steps(env, count):
    """SubprocVecEnv gives its infos in a tuple, where its own annotation, DummyVecEnv and ours have a list."""
    return [(*step[:3], list(step[3])) for step in (env.step(ZEROS) for _ in range(count))]


@sb3_program
def its_arguments_and_attributes(build):
    with closing(build(env_fns=SAMPLERS, start_method=QUICKEST)) as env:
        seen = [env.num_envs, repr(env.observation_space), repr(env.action_space), env.render_mode]
        seen += [env.unwrapped is env, env.getattr_depth_check("num_envs", True) is None]
        processes, states = env.processes, [(env.waiting, env.closed)]
        env.reset()
        env.step_async(ZEROS)
        states.append((env.waiting, env.closed))
        env.step_wait()
        states.append((env.waiting, env.closed))
        env.step_async(ZEROS)
    env.close()
    raised(ValueError, build, SAMPLERS, "other")
    return seen, states, env.closed, {process.is_alive() for process in processes}


@sb3_program
def seeds_options_and_steps(build):
    with closing(build(SAMPLERS, QUICKEST)) as env:
        seen = [env.seed(7)]
        env.set_options({"level": 1})
        seen += [env.reset(), list(env.reset_infos), env.get_attr("options"), sb3_steps(env, 12), list(env.reset_infos)]
        return [*seen, env.reset(), env.get_attr("options")]


@sb3_program
def attributes_methods_and_images(build):
    with closing(build([lambda make=make: gym.wrappers.TimeLimit(make(), 9) for make in SAMPLERS], QUICKEST)) as env:
        env.reset()
        env.set_attr("label", "set", indices=[3, 0])
        seen = [env.get_attr("label", [0, 3]), env.get_attr("name", 2), env.has_attr("label"), env.has_attr("plus")]
        seen += [env.env_method("plus", 1, more=2, indices=[2, 1]), env.env_is_wrapped(gym.wrappers.TimeLimit, 1)]
        return [*seen, env.get_images(), env.render()]


@sb3_program
def images_without_a_render_mode(build):
    with closing(build(CARTPOLES, QUICKEST)) as env, pytest.warns(UserWarning, match="rgb_array"):
        return env.get_images()


@sb3_program
def under_vec_env_wrappers(build):
    with closing(VecNormalize(VecFrameStack(VecMonitor(build(CARTPOLES, QUICKEST)), 2))) as env:
        env.seed(0)
        first, steps = env.reset(), sb3_steps(env, 6)
        return first, [
            (seen, dones, [info.get("episode", {}).get("l") for info in infos]) for seen, _, dones, infos in steps
        ]


@sb3_program
def a_workers_death(build):
    env = build([Obedient] * 4, "forkserver" if build is SubprocVecEnv else QUICKEST)
    env.reset()
    raised(EOFError, env.step, np.array([0, 0, 0, ACTIONS["exit"]]))
    for process in env.processes:
        with suppress(ProcessLookupError):  # The one that exits may go in between.
            if process.is_alive():
                os.kill(process.pid, signal.SIGKILL)
    if build is ShardedVecEnv:
        env.close()


@pytest.mark.parametrize(
    "program",
    [pytest.param(own, marks=[pytest.mark.slow] if own is a_workers_death else []) for own in SB3_PROGRAMS],
    ids=lambda program: program.__name__,
)
@pytest.mark.linux  # Without a fork, each of SubprocVecEnv's workers would import torch.
def test_it_replaces_subproc_vec_env(program, monkeypatch):
    monkeypatch.setattr("vecbackends.sharded.base_pool.cpu_budget", lambda: (2, "test"))
    assert_same(program(ShardedVecEnv), program(SubprocVecEnv))


@pytest.mark.parametrize(
    ("stock", "ours", "lacking"),
    [
        (AsyncVectorEnv, ShardedVectorEnv, {"parent_pipes", "error_queue"}),
        (SubprocVecEnv, ShardedVecEnv, {"remotes", "work_remotes"}),
    ],
)
@pytest.mark.linux
def test_it_has_every_public_name_and_parameter_but_the_pipes(stock, ours, lacking):
    method = {"context" if stock is AsyncVectorEnv else "start_method": QUICKEST}
    with closing(stock(CARTPOLES, **method)) as theirs, closing(ours(CARTPOLES, **method)) as own:
        public = {name for name in dir(theirs) if not name.startswith("_")}
        assert public - set(dir(own)) == lacking
    for name in ["__init__", *(name for name in public if inspect.isfunction(getattr(stock, name, None)))]:
        wanted, given = (list(inspect.signature(getattr(kind, name)).parameters.values()) for kind in (stock, ours))
        assert [(p.name, p.kind, p.default) for p in given[: len(wanted)]] == [
            (p.name, p.kind, p.default) for p in wanted
        ], name


SCRIPT = """
import gymnasium as gym
from sharded_envs import Counting
from {module} import {name} as Vector

def main():
    class Own(Counting):
        pass
    gym.register("Own-v0", Own)
    env = Vector[int, int]([lambda: gym.make("Own-v0")] * 8)
    print(env.reset(seed=0)[0].sum(), env.step(env.action_space.sample())[0].sum())
    env.close()

{start}
"""


@pytest.mark.parametrize("start", ["main()", 'if __name__ == "__main__":\n    main()'], ids=["no guard", "guard"])
@pytest.mark.linux
def test_a_script_that_relies_on_a_fork_needs_only_the_other_name(start):
    outputs = []
    for module, name in (("gymnasium.vector", "AsyncVectorEnv"), ("vecbackends", "ShardedVectorEnv")):
        Path("script.py").write_text(SCRIPT.format(module=module, name=name, start=start))
        variables = environment(SLURM_CPUS_PER_TASK="2")
        outputs.append(subprocess.run([sys.executable, "script.py"], env=variables, capture_output=True, text=True))
    assert [(done.returncode, done.stdout) for done in outputs] == [(0, "0.0 8.0\n")] * 2, outputs[1].stderr


def test_what_it_allows_and_async_vector_env_refuses():
    def outcome(build, use):
        with warnings.catch_warnings(action="ignore"), terminating(build([Counting] * 4, context=QUICKEST)) as env:
            env.reset()
            try:
                use(env)
            except (AlreadyPendingCallError, TypeError, ValueError):
                return "refused"
            return "allowed"

    uses = [
        lambda env: (env.step_async(ZEROS), env.reset()),
        lambda env: env.reset(options={"reset_mask": [True] * 4}),
        lambda env: env.call("reset"),
    ]
    assert [[outcome(build, use) for use in uses] for build in (ShardedVectorEnv, AsyncVectorEnv)] == [
        ["allowed"] * 3,
        ["refused"] * 3,
    ]


@pytest.mark.parametrize("slow", [0, 3])
def test_after_a_timeout_a_reset_gives_no_stale_results(slow):
    env_fns = [partial(Sleeping, 0.5 if index == slow else 0) for index in range(4)]
    with closing(ShardedVectorEnv(env_fns, context=QUICKEST, workers=2)) as env:
        env.reset()
        env.step_async(ZEROS)
        raised(multiprocessing.TimeoutError, env.step_wait, 0.02)
        raised(ResetNeeded, env.step, ZEROS)
        assert (env.reset()[0].tolist(), env.step(ZEROS)[0].tolist()) == ([[0]] * 4, [[1]] * 4)
