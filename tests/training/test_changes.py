"""The edits that `tune` proposes, on made-up sightings of small scripts."""

import ast
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from vecbackends.protocol import Code, Constructor
from vecbench.model.settings import parse
from vecbench.training.changes import kinds, vector_env
from vecbench.training.changes.change import Seen
from vecbench.training.records import Backend, Coverage, Phase, Stretch, Watch
from vecbench.training.watch.messages import Build, Layer, Process, Site, TorchUse

OURS = Constructor("mine", "MyVectorEnv", {"lanes": 2, "autoreset_mode": "SameStep"})
WATCH = Watch([], Coverage.CYCLES, 1, [Stretch(10_000, dict.fromkeys(Phase, 1.0))], 4, 0)
BY_HAND = """\
import torch as th
import gymnasium as gym

class Args:
    num_envs: int = 4

def collect():
    for step in range(128):
        envs.step(actions)

device = th.device("cuda" if th.cuda.is_available() else "cpu")
envs = gym.vector.SyncVectorEnv([make for _ in range(Args.num_envs)])
optimizer = th.optim.Adam(weights, foreach=None)
for iteration in range(9):
    collect()
    optimizer.step()
"""
SB3 = """\
from stable_baselines3 import PPO

env = {env}
model = PPO("MlpPolicy", {given})
model.learn(9{callback})
import matplotlib
"""


def site(call, helper=None):
    nodes = ast.walk(ast.parse(Path("train.py").read_text()))
    node = next(own for own in nodes if isinstance(own, ast.Call) and ast.unparse(own.func).endswith(call))
    span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    return Site(str(Path("train.py").absolute()), span, helper)


def seen(built_at, kind, api, torch=None, num_envs=4, step_stack=(), env="mine", **more):
    build = Build(0, 0, Process(0, {}, [], True, False), (built_at,), kind, api, num_envs, num_envs, **more)
    return Seen(build, WATCH, torch or TorchUse(), step_stack, [Layer("Env", (), env)], False, 2, parse({}))


def by_hand(**torch):
    Path("train.py").write_text(BY_HAND)
    use = TorchUse(2, None, True, [site("Adam")], update_stack=(site("optimizer.step"),))
    steps = (site("envs.step"), site("collect"))
    return seen(site("SyncVectorEnv"), "SyncVectorEnv", "gymnasium", replace(use, **torch), step_stack=steps)


def with_sb3(env='make_vec_env("X", 4)', given="env", callback="", device="cpu", **more):
    Path("train.py").write_text(SB3.format(env=env, given=given, callback=callback))
    model, learn = site("PPO", "PPO.__init__"), site("learn", "PPO.learn")
    use = TorchUse(2, None, True, [model], device, True, 0, (learn,), model, ["policy.optimizer"])
    if "make_vec_env" in env:
        return seen(site("make_vec_env", "make_vec_env"), "DummyVecEnv", "sb3", use, casts=True, env="gymnasium.envs.x")
    return seen(model, "DummyVecEnv", "sb3", use, num_envs=1)


def new_lines(sighting, *names):
    changes = {change.name: change for change in kinds.propose(sighting).changes}
    (content,) = kinds.applied(tuple(changes[name] for name in names)).contents().values()
    old = Path("train.py").read_text().splitlines()
    return [line.strip() for line in content.decode().splitlines() if line not in old and line]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("no-validation", "th.distributions.Distribution.set_default_validate_args(False)"),
        ("foreach", "optimizer = th.optim.Adam(weights, foreach=True)"),
        ("one-thread-collecting", "for step in on_one_torch_thread(range(128)):"),
        ("threads-1", "th.set_num_threads(1)"),
        ("8-envs", "num_envs: int = 8"),
        ("on-cuda", 'device = th.device("cuda")'),
    ],
)
def test_each_change_to_a_hand_written_loop(name, line):
    assert new_lines(by_hand(has_gpu=True), name)[-1] == line


@pytest.mark.parametrize(
    ("parts", "name", "line"),
    [
        ({}, "foreach", 'model.policy.optimizer.param_groups[0]["foreach"] = True'),
        ({}, "one-thread-collecting", "model.learn(9, callback=OneThreadCallback())"),
        ({"callback": ", own"}, "one-thread-collecting", "model.learn(9, OneThreadCallback.added_to(own))"),
        ({"device": "cuda"}, "on-cpu", 'model = PPO("MlpPolicy", env, device="cpu")'),
        ({}, "envpool", 'env = make_vec_env("X", 4, vec_env_cls=EnvPoolVecEnv.from_env_fns)'),
        ({"env": 'make("X")'}, "8-envs", 'model = PPO("MlpPolicy", make_vec_env(lambda: make("X"), n_envs=8))'),
        ({"env": "0", "given": '"X"'}, "8-envs", 'model = PPO("MlpPolicy", make_vec_env("X", n_envs=8))'),
    ],
)
def test_each_change_to_stable_baselines3(parts, name, line):
    assert new_lines(with_sb3(**parts), name)[-1] == line


def test_changes_to_one_call_go_together():
    found = new_lines(with_sb3(), "no-validation", "foreach", "one-thread-collecting", "sharded-2", "8-envs")
    assert found[:2] == ["import torch", "from vecbackends import OneThreadCallback, ShardedVecEnv"]
    assert 'make_vec_env("X", 8, vec_env_cls=ShardedVecEnv, vec_env_kwargs=dict(workers=2, cast=True))' in found[3]


@pytest.mark.parametrize(
    ("call", "helper", "kind", "api", "name", "after"),
    [
        (
            "ts.env.DummyVectorEnv(fns)",
            None,
            "DummyVectorEnv",
            "tianshou",
            "shmemvectorenv-4",
            "ts.env.ShmemVectorEnv(fns)",
        ),
        ("ParallelEnv(4, f, mp_start_method=m)", "x", "ParallelEnv", "torchrl", "serialenv-1", "SerialEnv(4, f)"),
        ("envpool.make(x)", None, "Pool", "envpool", "envpool-native-1", "envpool.make(x, num_threads=1)"),
    ],
)
def test_other_libraries_get_their_own_backends(call, helper, kind, api, name, after):
    Path("train.py").write_text(f"import library\nenvs = {call}\n")
    sighting = seen(site(call.partition("(")[0], helper), kind, api, workers=0)
    assert new_lines(sighting, name)[-1] == f"envs = {after}"


SUPERSUIT = """import supersuit as ss
from mpe2 import simple_v3
one = ss.pettingzoo_env_to_vec_env_v1(simple_v3.parallel_env())
envs = ss.concat_vec_envs_v1(one, 4, 1)
"""
TORCHRL = """from torchrl.envs import GymEnv, SerialEnv
envs = SerialEnv(2, lambda: GymEnv("CartPole-v1"))
envs.rollout(3)
"""


@pytest.mark.linux
@pytest.mark.parametrize(
    ("source", "call", "kind", "api", "ending"),
    [
        (SUPERSUIT, "concat_vec_envs_v1", "ConcatVecEnv", "gymnasium", ""),
        (SUPERSUIT, "concat_vec_envs_v1", "ConcatVecEnv", "gymnasium", "envs.close()"),
        (TORCHRL, "SerialEnv", "SerialEnv", "torchrl", ""),
    ],
    ids=["SuperSuit", "SuperSuit, closed", "TorchRL"],
)
def test_a_script_still_ends_once_it_has_workers(source, call, kind, api, ending):
    count = "import multiprocessing\nprint(len(multiprocessing.active_children()))"
    Path("train.py").write_text(f"{source}{count}\n{ending}")
    change, *_ = kinds.propose(replace(seen(site(call, call), kind, api, workers=0), needs_a_fork=True)).changes
    Path("train.py").write_bytes(*kinds.applied((change,)).contents().values())
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, timeout=60, check=True)
    assert (done.stdout.split()[-1], "Traceback" in done.stderr) == ("2", False)


def test_what_cannot_be_written_is_named_with_its_reason():
    found = kinds.propose(with_sb3(callback=", **options"))
    assert found.refusals == ["One torch thread while collecting: the arguments of the call are not all written out"]


def test_each_rung_adds_one_change_to_another_and_backends_get_one_thread():
    rungs = kinds.ladder(own for own in kinds.propose(by_hand()).changes if not own.num_envs)
    names = [tuple(change.name for change in rung) for rung in rungs]
    assert all(own[:-1] in [(), *names[:place]] for place, own in enumerate(names))
    assert names[3] == ("no-validation", "foreach", "one-thread-collecting", "sharded-2")


@pytest.mark.parametrize("code", [OURS, Code(OURS.import_line, OURS.expression)], ids=["as data", "as source"])
def test_a_plug_in_may_give_its_constructor(code, monkeypatch):
    monkeypatch.setattr(vector_env.registry, "get", lambda *_: SimpleNamespace(code=lambda job: code))
    new = vector_env.constructor(Backend("mine", 2, None), by_hand())
    assert new == Constructor("mine", "MyVectorEnv", {"lanes": 2})


@pytest.mark.linux
@pytest.mark.parametrize(("has_main_guard", "needs_a_fork"), [(True, False), (False, False), (True, True)])
def test_a_script_that_relies_on_forks_asks_for_them_since_python_3_14_has_another_default(
    has_main_guard, needs_a_fork
):
    sighting = replace(by_hand(), needs_a_fork=needs_a_fork)
    sighting.build.has_main_guard = has_main_guard
    assert ('start_method="fork"' in new_lines(sighting, "sharded-2")[-1]) == (needs_a_fork or not has_main_guard)
