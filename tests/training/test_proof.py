"""`tune` gives a diff only for a change that computes the same."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from support import invoke, nothing_left
from vecbackends.protocol import Constructor
from vecbench.measure.progress import Progress
from vecbench.storage import store
from vecbench.training import launching
from vecbench.training.changes import constructors
from vecbench.training.changes.change import Change
from vecbench.training.changes.edits import Edits
from vecbench.training.journals import Stepped
from vecbench.training.proof import Evidence, Trace
from vecbench.training.records import Backend, Described, Outcome, Phase, ScriptRun
from vecbench.training.watch.messages import (
    ACTIONS,
    EXACT,
    OBSERVATIONS,
    Build,
    Calls,
    Exchange,
    Learning,
    Orders,
    Site,
)

SHARDED = Constructor("vecbackends", "ShardedVectorEnv", {"workers": 2})
BACKEND = Change(
    "sharded", Described("", [Phase.ENV], "", backend=Backend("sharded", 2, "fork")), None, moves_envs=True
)
SWITCH = Change("foreach", Described("", [Phase.LEARNING], ""), None)
SIM = """
import os, time
import gymnasium as gym, numpy as np

CFG, position = {"level": 1}, 0

class Curriculum:
    level = 1

class Sim(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(2)

    def __init__(self, curriculum=None):
        self.curriculum, self.stats, self.step_s = curriculum or Curriculum(), [], float(os.environ["STEP_S"])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        time.sleep(self.step_s)
        reward, (observation, info) = self.curriculum.level * CFG["level"] / 3, self.observe(action)
        return np.float32([observation]), reward, self.np_random.random() < 0.1, False, info

    def observe(self, action):
        return action + self.np_random.random(), {}

class InAGlobal(Sim):
    def observe(self, action):
        global position
        position += action  # this line
        return position, {}

class Unseeded(Sim):
    def observe(self, action):
        return np.random.default_rng().random(), {}

class Timed(Sim):
    def observe(self, action):
        return action, {"took": time.time(), "action": action}

class TellsItsProcess(Sim):
    def observe(self, action):
        return action, {"is_worker": os.getpid() != int(os.environ["CALLER"])}
"""
SCRIPT = """
import os, random, time
import gymnasium as gym, numpy as np
import sim

if __name__ == "__main__":
    curriculum, os.environ["CALLER"] = sim.Curriculum(), str(os.getpid())
    {before}
    envs = {build}
    envs.reset()
    for cycle in range({cycles}):
        for _ in range(4):
            envs.step(np.random.randint(2, size=4))
        time.sleep(0.03)
        if cycle == 10**6:
            {later}
    {after}
"""
SYNC = "gym.vector.SyncVectorEnv([lambda: sim.{}(curriculum)] * 4)"
SB3 = "from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv"


def write(build="Sim", cycles=10**7, before="pass", later="pass", after="pass"):
    build = SYNC.format(build) if build.isidentifier() else build
    Path("sim.py").write_text(SIM)
    Path("train.py").write_text(SCRIPT.format(build=build, cycles=cycles, before=before, later=later, after=after))


def marked_line():
    for name in ("train.py", "sim.py"):
        for number, line in enumerate(Path(name).read_text().splitlines(), 1):
            if line.endswith("# this line"):
                return f"{name}:{number}"
    return None


def surveyed():
    return store.read_as(ScriptRun, Path("run")).script.survey[0]


def tune(budget_s, *flags):
    """The env needs a variable that only the shell script sets."""
    Path("train.sh").write_text(f'export STEP_S=0.006\nexec "{sys.executable}" train.py\n')
    with nothing_left():
        done = invoke(
            "tune", "--budget", budget_s, "--out", "run", "--backend", "sharded", *flags, "--", "sh", "train.sh"
        )
    assert done.exit_code == 0, done.output
    return json.loads(Path("run/recommendation.json").read_text()), " ".join(done.output.split())


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr("vecbench.training.schedule._HEATS", (1,))
    monkeypatch.setattr("vecbench.training.changes.more_envs._USUAL", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ({"later": "curriculum.level += 1  # this line"}, "curriculum.level"),
        ({"later": "sim.CFG['level'] += 1  # this line"}, "sim.CFG['level']"),
        ({"after": "print(envs.envs[0].stats)  # this line"}, "envs.envs"),
    ],
)
def test_what_only_a_long_run_would_show_withholds_the_diff(parts, code):
    write(**parts)
    found, output = tune(60, "--workers", 4)
    assert (found["is_change"], found["backend"], Path("run/change.diff").exists()) == (False, "gym-sync", False)
    assert surveyed().proof.outcome is Outcome.TIED
    assert f"At {marked_line()}, " in output and f"`{code}`" in output and "No diff" in output


@pytest.mark.slow
def test_a_simulator_with_its_state_in_a_global_keeps_its_processes(monkeypatch):
    """Sharing processes is made to look fast, as it is for a cheap env."""
    monkeypatch.setattr("vecbench.training.gains.own_gain", lambda *_: 2.0)
    write("SubprocVecEnv([sim.InAGlobal] * 4, start_method='fork')", before=SB3)
    found, output = tune(90, "--workers", 2)
    assert (found["is_change"], found["offers"], Path("run/change.diff").exists()) == (False, [], False)
    assert surveyed().proof.outcome is Outcome.DIFFERENT
    assert f"At {marked_line()}, `position` changes state" in output


@pytest.mark.slow
def test_a_diff_keeps_what_the_main_block_has_set_and_the_rounding_of_rewards():
    write(
        "DummyVecEnv([sim.Sim] * 4)", before=f"{SB3}; sim.CFG['level'] = 5", after="print(repr(envs.step([0] * 4)[1]))"
    )
    found, output = tune(90, "--workers", 4)
    assert (found["is_change"], found["proof"]["outcome"], found["proof"]["has_same_actions"]) == (
        True,
        "identical",
        True,
    )
    assert "with identical results" in output and found["proof"]["episodes"] > 0
    assert (found["backend"], found["workers"], found["speedup"] > 2) == ("sharded", 4, True)
    done = invoke("tune", "--resume", "--out", "run", "--budget", 60)
    script = store.read_as(ScriptRun, Path("run")).script
    assert (done.exit_code, [heat.is_final for heat in script.heats]) == (0, [False, True, True]), done.output
    subprocess.run(["git", "apply", "run/change.diff"], check=True)
    Path("train.py").write_text(Path("train.py").read_text().replace(str(10**7), "1"))
    printed = subprocess.check_output([sys.executable, "train.py"], env=os.environ | {"STEP_S": "0"}, text=True)
    assert ("ShardedVecEnv(" in Path("train.py").read_text(), "1.6666666]" in printed, "float32" in printed) == (
        True,
    ) * 3


@pytest.mark.parametrize(
    ("parts", "outcome", "detail"),
    [
        ({}, Outcome.IDENTICAL, "has_same_actions=True"),
        ({"before": "np.random.seed(time.time_ns() % 2**32)"}, Outcome.IDENTICAL, "has_same_actions=False"),
        ({"build": "Timed"}, Outcome.IDENTICAL, """ignored_infos=["info['took']"]"""),
        ({"build": "Unseeded"}, Outcome.NOT_REPEATABLE, "other observations in call 2"),
        ({"build": "TellsItsProcess"}, Outcome.DIFFERENT, "another info['is_worker'] in call 2"),
        (
            {"build": "gym.vector.SyncVectorEnv([lambda: (np.random.seed(7), sim.Sim())[1]] * 4)"},
            Outcome.SAME_TASK,
            "the script chose other actions",
        ),
    ],
)
def test_two_runs_are_compared_from_the_same_seeds(tmp_path, monkeypatch, parts, outcome, detail):
    def run(name, transcripts=None, **orders):
        command, folder = [sys.executable, "train.py"], tmp_path / name
        with launching.running(
            command, Orders(transcribes=True, **orders), folder, Progress(), None, transcripts
        ) as own:
            own.wait(60)
        return own.envs

    monkeypatch.setenv("STEP_S", "0")
    write(cycles=3, **parts)
    (first,), edits = run("first"), Edits()
    constructors.swap(edits.source(first.build.site), first.build.site, SHARDED)
    evidence, before = Evidence([first], first.build), Path("train.py").read_bytes()
    assert evidence.proof([BACKEND], []).outcome is Outcome.UNTESTED
    (changed,) = run("changed", evidence.first.exchanges, edited=edits.contents())
    evidence.add_unchanged(again := Trace.of(run("again", evidence.first.exchanges)))
    proof = evidence.proof([BACKEND], [(again, Trace.of([changed]))])
    assert (changed.build.kind, Path("train.py").read_bytes()) == ("ShardedVectorEnv", before)
    assert (proof.outcome, detail in repr(proof).replace("\\", "")) == (outcome, True), proof


def trace(weights=0, updates=8, **digests):
    step = Exchange(b"", dict.fromkeys([ACTIONS, OBSERVATIONS, EXACT], 0) | digests, 0)
    return Trace({0: [step] * 200}, dict.fromkeys(range(1, updates + 1), weights))


@pytest.mark.parametrize(
    ("change", "again", "changed", "outcome"),
    [
        (SWITCH, trace(), trace(), Outcome.IDENTICAL),
        (SWITCH, trace(), trace(weights=1), Outcome.SAME_TASK),
        (SWITCH, trace(), trace(updates=1), Outcome.UNTESTED),
        (SWITCH, trace(weights=1), trace(weights=2), Outcome.SAME_TASK),
        (SWITCH, trace(observations=1), trace(observations=2), Outcome.SAME_TASK),
        (BACKEND, trace(), trace(updates=0), Outcome.IDENTICAL),
        (BACKEND, trace(weights=1), trace(weights=2), Outcome.IDENTICAL),
        (BACKEND, trace(), trace(rounding=1), Outcome.SAME_TASK),
        (BACKEND, trace(), trace(observations=1), Outcome.DIFFERENT),
        (replace(SWITCH, at_best=Outcome.OTHER_LEARNING), trace(), trace(), Outcome.OTHER_LEARNING),
    ],
)
def test_the_proof_decides_the_label(change, again, changed, outcome):
    build = Build(0, 0, None, (Site("train.py", (1, 0, 1, 0), None),), "X", "sb3", 1, 1)
    first = Stepped(build, Calls(0, exchanges=trace().exchanges[0]), Learning(checksums=trace().checksums))
    (evidence := Evidence([first], build)).add_unchanged(again)
    assert evidence.proof([change], [(again, changed)]).outcome is outcome
