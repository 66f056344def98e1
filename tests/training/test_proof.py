"""`tune` gives a diff only for a change that computes the same."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import invoke, made_up_run, nothing_left
from vecbench.measure.progress import Progress
from vecbench.training import candidates, launching
from vecbench.training.proof import Evidence
from vecbench.training.records import Coverage, Outcome, Phase, Script, ScriptRun, Stretch, Watch
from vecbench.training.watch.messages import Orders, Replacement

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
def _two_further_runs(monkeypatch):
    monkeypatch.setattr("vecbench.training.confirming._MOST_FURTHER_RUNS", 2)
    monkeypatch.setattr("vecbench.commands.tune.tune_script._SEARCH_SHARES", (0.1, 0.1))
    monkeypatch.setattr("vecbench.training.confirming._ENOUGH_SHARE", 0.01)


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
    assert (found["proof"]["outcome"], found["measured_gain"] > 1.15) == ("tied", True)
    assert f"At {marked_line()}, " in output and f"`{code}`" in output and "No diff" in output


@pytest.mark.slow
def test_a_simulator_with_its_state_in_a_global_keeps_its_processes(monkeypatch):
    """Sharing processes is made to look fast, as it is for a cheap env."""
    monkeypatch.setattr("vecbench.training.figures.predicted_gain", lambda *_: 2.0)
    monkeypatch.setattr("vecbench.measure.tuning._pick", lambda run: run.plan.cases[-1])
    write("SubprocVecEnv([sim.InAGlobal] * 4, start_method='fork')", before=SB3)
    found, output = tune(90, "--workers", 2)
    assert (found["is_change"], found["proof"]["outcome"], Path("run/change.diff").exists()) == (
        False,
        "different",
        False,
    )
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
    stored = json.loads(Path("run/run.json").read_text())
    del stored["script"]["protection"], stored["script"]["change"]["proof"], stored["script"]["change"]["passed_over"]
    Path("run/run.json").write_text(json.dumps(stored))  # As the last release stored it.
    assert all(text in invoke("report", "run").output for text in ("did not compare", "+    envs = ShardedVecEnv("))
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
            Outcome.DIFFERENT,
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
    (first,) = run("first")
    evidence, new = Evidence([first], first.build), Replacement("vecbackends", "ShardedVectorEnv", {"workers": 2})
    assert evidence.proof("fork").outcome is Outcome.UNTESTED
    evidence.add(run("changed", evidence.transcripts, swap=(first.build.site, new)), new.name)
    evidence.add(run("again", evidence.transcripts), None)
    proof = evidence.proof("fork")
    assert (proof.outcome, detail in repr(proof).replace("\\", "")) == (outcome, True), proof


@pytest.mark.parametrize(("casts", "chosen"), [(False, "sharded"), (True, "dummy")])
def test_a_backend_that_would_round_rewards_gives_way_to_the_next(casts, chosen):
    times_s = {"subproc": 4.0, "dummy": 1.0, "sharded": 2.0}
    run = made_up_run(lambda case: [8 / times_s[case.backend]], backends=list(times_s), workers=2)
    stretch = Stretch(1, dict.fromkeys(Phase, 0.0) | {Phase.ENV: 4.0})
    script = Script([], [Watch([], Coverage.CYCLES, 1, [stretch], 8, 0)])
    build = SimpleNamespace(casts=casts, steps_in_caller=False, start_method="forkserver")
    run = ScriptRun(**vars(run), script=script)
    assert candidates._choose(run, run.plan.cases[1], build, Evidence([], build)).backend == chosen
    assert script.change.predicted_gain == pytest.approx(4 / times_s[chosen])
    assert ("float32" in script.change.passed_over) == (not casts)


def test_a_prediction_counts_the_policys_time_that_the_trials_had_too():
    """Of the script's 4 s, 1 is stepping and 1 the policy. In the trials, those two took half as long."""
    run = made_up_run(lambda case: [100 * case.workers], backends=["dummy", "sharded"], workers=2, policy_ms=1000)
    stretch = Stretch(1, dict.fromkeys(Phase, 0.0) | {Phase.ENV: 1.0, Phase.COLLECTING: 1.0, Phase.LEARNING: 2.0})
    run = ScriptRun(**vars(run), script=Script([], [Watch([], Coverage.CYCLES, 1, [stretch], 8, 1.0)]))
    assert candidates._predicted_gain(run, run.plan.cases[1]) == pytest.approx(4 / 3)
