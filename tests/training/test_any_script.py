"""Watching each library's envs and plain ones, and running a script with edits."""

import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support import ROOT, invoke, nothing_left
from vecbench.measure.progress import Progress
from vecbench.storage import store
from vecbench.training import cycles, launching
from vecbench.training.protection.sandbox import Means
from vecbench.training.records import ScriptRun
from vecbench.training.turn_taking import Turnstile
from vecbench.training.watch.messages import Orders

OWN_ENV = """
import time, cloudpickle, gymnasium as gym, numpy as np
class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self):
        return 0, {}
    def step(self, action):
        time.sleep(0.001)
        return 0, 0.0, False, False, {}
"""
SPREAD = "from mpe2 import simple_spread_v4 as spread\n"
TIANSHOU = ROOT / ".venv" / "rivals" / "pandas2" / "bin" / "python"
SCRIPTS = {
    "a class of the script's": (
        OWN_ENV + "for _ in range(3):\n    env = Mine(); env.reset()  # here\n    for _ in range(4): env.step(0)\n"
        "assert b'vecbench' not in cloudpickle.dumps(env)",
        ("Mine", 1),
    ),
    "gym.make": (
        "import gymnasium as gym\nenv = gym.make('Pendulum-v1')\nenv.reset()  # here\n"
        "for _ in range(12): env.step(env.action_space.sample())",
        ("PendulumEnv", 1),
    ),
    "PettingZoo in parallel": (
        SPREAD + "env = spread.parallel_env()\nenv.reset()  # here\n"
        "for _ in range(12): env.step({own: env.action_space(own).sample() for own in env.agents})",
        ("raw_env", 1),
    ),
    "PettingZoo in turns": (
        SPREAD + "env = spread.env()\nenv.reset()  # here\nfor _ in env.agent_iter(12): env.last(); env.step(0)",
        ("raw_env", 1),
    ),
    "SuperSuit": (
        SPREAD + "import supersuit as ss\nenv = ss.pettingzoo_env_to_vec_env_v1(spread.parallel_env())\n"
        "env = ss.concat_vec_envs_v1(env, 4, 0)  # here\nenv.reset()\n"
        "for _ in range(12): env.step([1] * 12)\nenv.close()",
        ("ConcatVecEnv", 12),
    ),
    "EnvPool": (
        "import envpool, numpy as np\nenv = envpool.make('CartPole-v1', 'gymnasium', num_envs=3)  # here\n"
        "env.reset()\nfor _ in range(12): env.step(np.zeros(3, int))",
        ("CartPoleGymnasiumEnvPool", 3),
    ),
    "EnvPool in place of Python's envs": (
        "import gymnasium as gym, numpy as np\nfrom vecbackends import EnvPoolVecEnv\n"
        "env = EnvPoolVecEnv.from_env_fns([lambda: gym.make('CartPole-v1')] * 2)  # here\n"
        "env.reset()\nfor _ in range(12): env.step(np.zeros(2, int))",
        ("EnvPoolVecEnv", 2),
    ),
    "TorchRL": (
        "from torchrl.envs import *\nenv = SerialEnv(2, lambda: GymEnv('Pendulum-v1'))  # here\n"
        "TransformedEnv(env, RewardSum()).rollout(12)",
        ("SerialEnv", 2),
    ),
    "Tianshou": (
        "import gymnasium as gym, tianshou as ts\n"
        "env = ts.env.DummyVectorEnv([lambda: gym.make('Pendulum-v1')] * 2)  # here\n"
        "env.reset()\nfor _ in range(12): env.step([[0.0]] * 2)",
        ("DummyVectorEnv", 2),
    ),
}
MARKS = {
    "EnvPool in place of Python's envs": pytest.mark.slow,
    "TorchRL": pytest.mark.slow,
    "Tianshou": pytest.mark.rivals,
}


def run(folder, command=(sys.executable, "train.py"), means=None, transcripts=None, **orders):
    with launching.running(list(command), Orders(**orders), folder, Progress(), means, transcripts) as script:
        script.wait(120)
        assert script.exit_code == 0
        return cycles.training_env(script.envs), script.output()


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, ())) for name in SCRIPTS])
def test_each_step_is_seen_and_written_down_at_the_users_own_line(tmp_path, name):
    source, described = SCRIPTS[name]
    Path("train.py").write_text(source)
    env, _ = run(
        tmp_path / "a", [str(TIANSHOU) if name == "Tianshou" else sys.executable, "train.py"], transcribes=True
    )
    line = next(number for number, text in enumerate(source.splitlines(), 1) if text.endswith("# here"))
    assert ((env.build.kind, env.build.num_envs), cycles.place_of(env.build)) == (described, f"train.py:{line}")
    assert env.build.number == (name == "SuperSuit")
    assert (env.steps, sum("actions" in own.digests for own in env.calls.exchanges)) == (12, 12)


def test_a_simulator_whose_classes_name_no_module_can_be_examined(tmp_path):
    envs = "import gymnasium as gym\nenvs = gym.make_vec('LunarLander-v3', 2, 'sync')\nenvs.reset()\n"
    Path("train.py").write_text(envs + "for _ in range(3): envs.step([0, 0])")
    assert run(tmp_path / "a", transcribes=True, surveys_code=True)[0].calls.ties == []


@pytest.mark.linux
def test_supersuits_workers_get_the_seeds_that_its_loop_has(tmp_path):
    Path("train.py").write_text(source := SCRIPTS["SuperSuit"][0])
    first, _ = run(tmp_path / "a", transcribes=True)
    edited = {str(Path("train.py").absolute()): source.replace("4, 0", "4, 2").encode()}
    later, _ = run(tmp_path / "b", transcribes=True, transcripts={1: first.calls.exchanges}, edited=edited)
    assert later.build.workers == 2
    assert [own.digests for own in later.calls.exchanges] == [own.digests for own in first.calls.exchanges]


@pytest.mark.parametrize(
    ("words", "means"), [(["train.py"], None), (["-m", "train"], None), (["train.py"], Means.COPY)]
)
def test_edits_reach_the_script_its_modules_and_its_workers_but_no_file(tmp_path_factory, words, means):
    files = {
        "part.py": "WORD = 'old'",
        "train.py": "import multiprocessing as mp, part\ndef say(): print('old', part.WORD)\n"
        "if __name__ == '__main__':\n    say(); mp.get_context('spawn').Process(target=say).start()",
    }
    for name, source in files.items():
        Path(name).write_text(source)
    edited = {str(Path(name).absolute()): source.replace("old", "new").encode() for name, source in files.items()}
    _, output = run(tmp_path_factory.mktemp("box") / "a", [sys.executable, *words], means, edited=edited)
    assert output.split() == ["new"] * 4
    assert {path.name: path.read_text() for path in Path().rglob("*") if path.is_file()} == files


def test_a_turn_ends_at_its_tick_and_a_stranger_gets_none(tmp_path):
    Path("train.py").write_text(OWN_ENV + "env = Mine(); env.reset()\nwhile True: env.step(0)")
    command = [sys.executable, "train.py"]
    with (
        nothing_left(),
        closing(Turnstile()) as turnstile,
        socket.create_connection(turnstile.order.address) as stranger,
    ):
        stranger.sendall(b"GET / HTTP/1.1\n")
        with launching.running(command, Orders(), tmp_path / "a", Progress(), turnstile=turnstile) as script:
            laps = [script.take_turn(60, tick, 60) for tick in (None, 7, 20)]
    assert ([lap.steps for lap in laps], laps[2].phases_s["env"] >= 0.013) == ([0, 7, 13], True)


@pytest.mark.slow
def test_tune_gives_the_reason_where_it_has_nothing_to_try():
    loop = "env = Mine(); env.reset()\nwhile True:\n    for _ in range(10): env.step(0)\n    time.sleep(0.05)"
    Path("train.py").write_text(OWN_ENV + loop)
    done = invoke("tune", "--out", "run", "--budget", 30, "--", sys.executable, "train.py")
    assert (done.exit_code, "a vector env would take another training loop" in done.output) == (0, True), done.output


@pytest.mark.slow
def test_copies_that_clash_run_one_after_another(tmp_path, monkeypatch):
    monkeypatch.setattr("vecbench.training.schedule._HEATS", (1,))
    monkeypatch.setattr("vecbench.training.changes.more_envs._USUAL", 1)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("train.py").write_text(
        f"import socket, time, gymnasium as gym\nheld = socket.create_server(('127.0.0.1', {port}))\n"
        "gym.register('Waits-v0', 'vecbench:SyntheticEnv', kwargs={'step_ms': 5, 'sleep': True})\n"
        "envs = gym.make_vec('Waits-v0', 2, 'sync')\nenvs.reset()\n"
        "while True:\n    for _ in range(10): envs.step(envs.action_space.sample())\n    time.sleep(0.03)"
    )
    with nothing_left():
        done = invoke("tune", "--out", "run", "--budget", 60, "--backend", "sharded", "--", sys.executable, "train.py")
    heats = store.read_as(ScriptRun, Path("run")).script.heats
    assert ([own.is_interleaved for own in heats], Path("run/change.diff").exists()) == ([False] * 2, True), done.output
