"""Uses each name, flag, exit code and column that the latest release's user docs show, and fails if it misses one.

It passes on that release, 9641fda. Don't adapt it to a change: if it fails, the change has broken programs.
Run it in an empty folder.
"""

import ast
import json
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from mpe2 import simple_spread_v4

import vecbackends
import vecbench
from vecbackends import protocol, vectors
from vecbench import plots

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())
STORED = HERE.parent / "fixtures" / "format-2"
ENV = "import vecbench\ndef make(**kwargs): return vecbench.SyntheticEnv(step_ms={}, sleep=True, **kwargs)\n"
WORKLOAD = ["--env", "mine:make", "--env-kwargs", '{"obs_bytes": 4}', "--actions", "random", "--timeout", 60]
WORKLOAD += ["--wrapper", "gymnasium.wrappers:FlattenObservation", "--start-method", "fork"]
SCRIPT = """
import time, gymnasium as gym, mine
if __name__ == "__main__":
    envs = gym.vector.SyncVectorEnv([mine.make] * 2)
    envs.reset()
    for call in range(10**9):
        envs.step(envs.action_space.sample())
        time.sleep(0.05 * (call % 20 == 0))
"""
WORKLOAD += ["--backend-kwargs", '{"gym-sync": {"copy": true}}']
VECTOR_WRAPPER, PYTHON = ["--vector-wrapper", "NormalizeReward"], ["--python", f"same={sys.executable}"]
SIZES = ["--num-envs", 2, "--workers", 2, "--seed", 1, "--threads", 1]
AXES = [*WORKLOAD, *SIZES, "--backend", "gym-sync", "--policy-ms", 0.1]
used_flags, used_codes = defaultdict(set), set()


def start(command, *arguments):
    used_flags[command] |= {word for word in map(str, arguments) if word.startswith("--")} - {"--"}
    words = [sys.executable, "-m", "vecbench", command, *map(str, arguments)]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def expect(code, process):
    said = process.communicate()[0]
    assert (process.returncode, "No such option" in said) == (code, False), said
    used_codes.add(code)
    return said


def has_every_column(command, folder):
    for table in (STORED / command).glob("*.csv"):
        assert set(pd.read_csv(table)) <= set(pd.read_csv(Path(folder, table.name))), table
    for then in (STORED / command).glob("*.json"):
        if then.name != "run.json":
            # A script's case id has the interpreter's name in it.
            now = next(Path(folder).glob("*.speedscope.json" if ".speedscope" in then.suffixes else then.name))
            assert set(json.loads(then.read_text())) <= set(json.loads(now.read_text())), then


def measure_and_report():
    flags = [*AXES, "--batch-size", 1, "--seconds", 0.05, "--rounds", 2, "--profile", "--no-interleave", "--out", "run"]
    expect(0, start("run", *flags, *PYTHON, "--budget", 100, "--dry-run"))
    interrupted = start("run", *flags)
    next(line for line in interrupted.stdout if line.startswith("Round 1"))
    interrupted.send_signal(signal.SIGTERM)
    expect(130, interrupted)
    expect(0, start("run", "--resume", "--out", "run"))
    has_every_column("run", "run")
    expect(0, start("report", "run", "--backend", "gym-sync", "--pdf", "--out", "selection"))
    assert Path("selection/overview.pdf").exists()
    assert json.loads(expect(0, start("export", "run", "--format", "bencher")))
    expect(0, start("verify", *WORKLOAD, *VECTOR_WRAPPER, "--backend", "gym-sync@same", *PYTHON))
    expect(0, start("list"))
    expect(0, start("doctor"))
    for command in ("run", "tune", "profile", "explain", "gate"):
        both = ["--workers", 1, "--envs-per-worker", 1, *VECTOR_WRAPPER]
        assert "not both" in expect(2, start(command, "--env", "synthetic", *both))


def ask_why():
    expect(0, start("tune", *AXES, "--for", "gymnasium", "--budget", 20, "--max-memory-mb", 4000, "--out", "tune"))
    expect(0, start("profile", *AXES, "--batch-size", 1, "--seconds", 1, "--out", "profile"))
    training = ["--algo", "a2c", "--algo-kwargs", '{"n_steps": 2}', "--policy", "MlpPolicy", "--device", "cpu"]
    training += ["--normalize", "--no-normalize", "--torch-threads", 1, "--seconds", 0.1, "--rounds", 1]
    expect(0, start("explain", *WORKLOAD, *SIZES, "--backend", "dummy", *training, "--out", "explain"))
    for command in ("tune", "profile", "explain"):
        has_every_column(command, command)
    Path("train.py").write_text(SCRIPT)
    for command in ("profile", "explain"):
        expect(0, start(command, "--budget", 12, "--out", f"{command}-script", "--", sys.executable, "train.py"))
        has_every_column(f"{command}-script", f"{command}-script")


def compare():
    identity = ["-c", "user.name=test", "-c", "user.email="]
    for arguments in (["init", "-q"], ["add", "mine.py"], [*identity, "commit", "-qm", "base"]):
        subprocess.run(["git", *arguments], check=True)
    Path("mine.py").write_text(ENV.format(30))
    flags = ["--base", "HEAD", "--base-python", sys.executable, "--base-setup", "true", "--strict", "--allow-missing"]
    flags += ["--batch-size", 1, "--seconds", 0.02, "--tolerance", 0.3, "--budget", 400]
    expect(1, start("gate", *AXES, *flags, "--out", "gate"))
    has_every_column("gate", "gate")
    same = [STORED.with_name("format-1") / "tune"] * 2
    expect(3, start("compare", *same, "--speedups", "--tolerance", 0, "--strict", "--allow-missing", "--out", "same"))


def use_the_benchmark_from_python():
    settings = {"envs": "synthetic", "backends": "gym-sync", "num_envs": 2, "seconds": 0.02, "rounds": 1}
    results = vecbench.run(None, out="from-python", resume=False, **settings)
    assert isinstance(results, vecbench.Results)
    assert vecbench.load(results.folder).summary.status.tolist() == ["ok"]
    for plot in (
        plots.fastest,
        plots.throughput,
        plots.scaling,
        plots.speedup,
        plots.latency,
        plots.memory,
        plots.start_up,
    ):
        assert plot(results, "synthetic", ax=Figure().subplots(), backends=["gym-sync"]).has_data()
    with pytest.raises(vecbench.InputError):
        vecbench.load("nowhere")
    with pytest.raises(vecbench.InputError):
        vecbench.tune("synthetic", trainer="gymnasium", budget=10, max_memory_mb=0, out="tuned", num_envs=2)
    vecbench.check_backend("gym-sync")

    def benchmark(function):
        function()

    benchmark.extra_info = {}
    assert vecbench.microbench(benchmark, "synthetic", "gym-sync", num_envs=2, workers=1, calls=5, actions="random") > 0


def use_the_vector_envs_through_a_backend():
    def build(job: protocol.Job) -> protocol.Vector:
        raw = vecbackends.ShardedVectorEnv(job.env_fns, start_method="fork", workers=2)
        return vectors.GymnasiumVector(raw, job, resets_next_step=vectors.resets_next_step(job))

    def code(job):
        return protocol.Code("import mine", f"mine.build(env_fns{protocol.keywords(job.options)})")

    backend = protocol.Backend("Mine", build, protocol.Workers.ANY, protocol.Api.GYMNASIUM, code=code)
    job = protocol.Job(lambda: gym.make("CartPole-v1"), 2, native=protocol.NativeTask("CartPole-v1"))
    assert (backend.code(job).expression, protocol.missing_modules(["json"], "")) == ("mine.build(env_fns)", None)
    vectors.require_sb3_spaces(job)
    for vector in (
        backend.build(job),
        vectors.SB3Vector(vecbackends.ShardedVecEnv(job.env_fns, "fork", workers=2), job),
        vectors.SB3Vector(vecbackends.EnvPoolVecEnv(job.native.task_id, 2, seed=0), job, seeded=True),
    ):
        with closing(vector):
            assert isinstance(vector, protocol.WrappableVector)
            first: protocol.Result = vector.reset()
            second = vector.step(vector.batch([0, 1]))
            assert np.shape(first[0]) == np.shape(second[0]) == (2, 4)
    with closing(vecbackends.JointEnv(simple_spread_v4.parallel_env())) as joint:
        assert len(joint.reset()[0]) == 3
    with pytest.raises(protocol.UnsupportedError):
        vectors.require_sb3_spaces(protocol.Job(vecbench.SyntheticEnv, 2, nested=True))
    with pytest.raises(vecbackends.WorkerError):
        vecbackends.ShardedVectorEnv([lambda: sys.exit(3)], start_method="fork", isolate=True)


def nothing_was_missed():
    tree = ast.parse(Path(__file__).read_text())
    named = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    assert [name for name in RELEASED["names"] if ".".join(name.split(".")[-2:]) not in named] == []
    assert {command: sorted(flags) for command, flags in used_flags.items()} == RELEASED["flags"]
    assert used_codes == {0, 1, 2, 3, 130}


if __name__ == "__main__":
    Path("mine.py").write_text(ENV.format(1))
    measure_and_report()
    ask_why()
    compare()
    use_the_benchmark_from_python()
    use_the_vector_envs_through_a_backend()
    nothing_was_missed()
