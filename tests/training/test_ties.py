"""Which lines of a script are found to tie its envs to their process, and which are not."""

import re
import sys
from pathlib import Path

import pytest

from vecbench.measure.progress import Progress
from vecbench.training import launching
from vecbench.training.watch.messages import Orders, TieKind

HEAD = """\
import argparse, copy, dataclasses, itertools, os, random, sys
import gymnasium as gym, numpy as np
import config

def cart():
    return gym.make("CartPole-v1")

def run(envs):
    envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    raise SystemExit
"""
CONFIG = """\
import functools, gymnasium as gym
LEVEL, SIZE, CFG = 1, 1, {"level": 1, "lr": 1}

class Levelled(gym.RewardWrapper):
    def reward(self, reward):
        return reward * LEVEL * CFG["level"] * cached()["level"]

@functools.cache
def cached():
    return {"level": 1}

def get():
    return CFG
"""

# A line that ends in a kind's name must be found as that kind, and no other line may be found.
SHARED_WITH_THE_SCRIPT = """
class Curriculum:
    def __init__(self):
        self.level, self.note = 1, ""
    def advance(self):
        self.level += 1  # WITH_SCRIPT
    def never_called(self):
        self.level = 0

class Harder(gym.Wrapper):
    def __init__(self, env, curriculum, table, weights):
        super().__init__(env)
        self.curriculum, self.table, self.weights = curriculum, table, weights
        self.tasks = []
    def set_tasks(self, tasks):
        self.tasks = tasks
    def step(self, action):
        action = self.tasks.pop() if self.tasks else action
        return self.env.step(action * self.curriculum.level * len(os.environ.get("LEVEL", "1")))

class Callback:
    def __init__(self, lessons):
        self.lessons = lessons
    def on_update(self):
        self.lessons.level = 3  # WITH_SCRIPT

def bump(given):
    given.append(1)  # WITH_SCRIPT

def main():
    curriculum, table, weights, scale = Curriculum(), [], np.ones(2), 1
    curriculum.level, goals = 1, [1]
    def make():
        env = Harder(config.Levelled(cart()), curriculum, table, weights)
        return gym.wrappers.TransformReward(env, lambda reward: reward * scale)
    envs = gym.vector.SyncVectorEnv([make] * 2)
    run(envs)
    curriculum.advance()
    curriculum.note = "no env reads this"
    Callback(curriculum).on_update()
    bump(table)
    weights[:] = 2  # WITH_SCRIPT
    weights *= 2  # WITH_SCRIPT
    scale = 2  # WITH_SCRIPT
    config.LEVEL = 2  # WITH_SCRIPT
    config.SIZE = 2
    config.get()["level"] += 1  # WITH_SCRIPT
    config.CFG["lr"] = 0.1
    copy.deepcopy(config.CFG)["level"] = 5
    os.environ["LEVEL"] = "2"  # WITH_SCRIPT
    config.CFG.update(lr=0.2)
    config.cached()["level"] = 2  # WITH_SCRIPT
    np.multiply(weights, 2, out=weights)  # WITH_SCRIPT
    weights.flat[0] = 3  # WITH_SCRIPT
    for own in envs.get_attr("curriculum"):
        own.level = 2  # WITH_SCRIPT
    envs.get_attr("unwrapped")  # WITH_SCRIPT
    envs.set_attr("schedule", lambda: scale)  # WITH_SCRIPT
    envs.call("log_to", sys.stdout)  # WITH_SCRIPT
    envs.call("set_tasks", [1, 2])  # WITH_SCRIPT
    os.chdir("..")  # WITH_SCRIPT
    envs.set_attr("goals", goals)
    goals.append(2)  # WITH_SCRIPT
    lengths = envs.get_attr("length")
    lengths.sort()
    envs.set_attr("gravity", 20)

main()
"""
SHARED_AMONG_ENVS = """
STEPS, SEEN, TABLES, DATA = 0, [], {}, None
RNG, RANKS = np.random.default_rng(0), itertools.count()

class Simulator(gym.Wrapper):
    built, history = 0, []
    def __init__(self, env):
        super().__init__(env)
        Simulator.built += 1  # AMONG_ENVS
        self.rank = next(RANKS)  # AMONG_ENVS
        self.seen, self.own, self.rng = SEEN, [], np.random.default_rng(0)
        self.metadata["render_fps"] = 5
    def step(self, action):
        global STEPS, DATA
        STEPS += 1  # AMONG_ENVS
        self.seen.append(action)  # AMONG_ENVS
        self.history.append(action)  # AMONG_ENVS
        RNG.random()  # AMONG_ENVS
        np.random.uniform()  # AMONG_ENVS
        random.choice([1])  # AMONG_ENVS
        self.own.append(self.rng.random() + self.np_random.random())
        if action not in TABLES:
            TABLES[action] = 1
        if DATA is None:
            DATA = [1]
        *result, info = self.env.step(action)
        info["level"] = config.CFG["level"]
        return *result, info

run(gym.vector.KIND([lambda: Simulator(cart())] * 2))
"""
HELD_BY_BOTH = """
class Counts(gym.Wrapper):
    def __init__(self, env, totals, own):
        super().__init__(env)
        self.totals, self.own = totals, own
    def step(self, action):
        self.totals["steps"] += 1  # WITH_SCRIPT
        self.own["steps"] += 1
        return self.env.step(action)  # WITH_SCRIPT

def factory(env, totals):
    own = {"steps": 0}
    return lambda: Counts(env, totals, own)

built, totals = [cart(), cart()], {"steps": 0}
envs = gym.vector.SyncVectorEnv([factory(env, totals) for env in built])
run(envs)
print(built[0].unwrapped.state)  # WITH_SCRIPT
"""
SET_BEFORE = """
SCALE = 1
config.SIZE = 2

def apply(level):
    config.CFG["level"] = level  # BEFORE_BUILD

if __name__ == "__main__":
    config.LEVEL = 5  # BEFORE_BUILD
    config.SIZE, SCALE = 3, 2
    apply(4)
    os.environ["LEVEL"] = "2"
    run(gym.vector.SyncVectorEnv([lambda: gym.wrappers.TransformReward(config.Levelled(cart()), lambda r: r * SCALE)]))
"""
OLD_CLASS = """
class Trainer:
    def __init__(self, envs):
        self.envs = envs
    def report(self, batch):
        print(self.envs.num_envs, batch.copy(), gym.envs.registry)
        print(self.envs.unwrapped.envs[0])  # OLD_CLASS

other = gym.vector.SyncVectorEnv([cart])
envs = gym.wrappers.vector.NormalizeReward(inner := gym.vector.SyncVectorEnv([cart] * 2))
trainer = Trainer(envs)
run(envs)
trainer.report({})
print(other.envs[0], envs.single_action_space)
print(inner.envs[0].stats)  # OLD_CLASS
print(getattr(inner, "envs", None))  # OLD_CLASS
assert isinstance(inner, gym.vector.SyncVectorEnv)  # OLD_CLASS
copy.deepcopy(envs)  # OLD_CLASS
later = gym.vector.SyncVectorEnv([cart])
print(later.envs[0])
"""
ONE_LINE_BUILDS_TWO = """
def build(count):
    return gym.vector.SyncVectorEnv([cart] * count)

seen = {}
run(build(2))
print(build(1).envs[0])  # OLD_CLASS
print(seen["env"].envs[0])  # OLD_CLASS
"""
LEARNED_REWARD = """
import torch
network, frozen = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(network.parameters())
other = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TransformReward(cart(), lambda r: frozen(torch.ones(1)).item())])
envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TransformReward(cart(), lambda r: network(torch.ones(1)).item())])
other.reset(), other.step([0]), run(envs)
optimizer.step()  # WITH_SCRIPT
"""
ORDINARY = """
@dataclasses.dataclass
class Args:
    env_id: str = "CartPole-v1"
    gamma: float = 0.99
    seed: int = 1
    lr: float = 1e-3
    def update(self, **changes):
        self.gamma = changes["gamma"]

class Shaped(gym.Wrapper):
    def __init__(self, env, args):
        super().__init__(env)
        self.args, self.count, self.returns = args, 0, []
    def step(self, action):
        self.count += 1
        self.returns.append(self.args.gamma * config.LEVEL)
        return self.env.step(action)
    def set_level(self, level):
        self.count = level

def parse():
    args = Args()
    args.gamma = 0.9
    return args

def make_env(args, rank):
    def thunk():
        env = gym.wrappers.RecordEpisodeStatistics(Shaped(gym.make(args.env_id), args))
        env = gym.wrappers.TransformReward(env, lambda reward: np.clip(reward, -10, 10))
        env.unwrapped.gravity = 9
        random.seed(rank)
        env.action_space.seed(args.seed + rank)
        return env
    return thunk

if __name__ == "__main__":
    args = parse()
    args.update(gamma=0.95)
    random.seed(args.seed)
    env = gym.vector.KIND([make_env(args, rank) for rank in range(2)])
    run(env)
    for rank in range(3):
        args.lr *= 0.5
        np.random.shuffle(order := [1, 2])
        env.call("set_level", rank)
    parse().gamma = 1
    make_env(args, 9)().step(0)
    env.close()
"""


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        *((body, "") for body in (SHARED_WITH_THE_SCRIPT, HELD_BY_BOTH, SET_BEFORE, OLD_CLASS, ONE_LINE_BUILDS_TWO)),
        pytest.param(LEARNED_REWARD, "", marks=pytest.mark.slow),
        *((body, kind) for body in (SHARED_AMONG_ENVS, ORDINARY) for kind in ("SyncVectorEnv", "AsyncVectorEnv")),
    ],
    ids=lambda own: own if len(own) < 20 else next(name for name, value in globals().items() if value is own),
)
def test_exactly_the_marked_lines_are_found(tmp_path, body, kind):
    Path("config.py").write_text(CONFIG)
    Path("train.py").write_text(source := HEAD + body.replace("KIND", kind))
    orders = Orders(describes_layers=True, transcribes=True, surveys_code=True)
    with launching.running([sys.executable, "train.py"], orders, tmp_path / "scratch", Progress()) as script:
        script.wait(60)
    ties = [tie for env in script.envs for tie in env.calls.ties or ()]
    marks = {number: re.search(r"# ([A-Z_]+)$", line) for number, line in enumerate(source.splitlines(), 1)}
    expected = {number: TieKind[mark[1]] for number, mark in marks.items() if mark}
    assert any(env.calls.ties is not None for env in script.envs)
    assert {tie.line: tie.kind for tie in reversed(ties)} == expected, ties
