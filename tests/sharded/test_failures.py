"""Every failure has a name, and leaves nothing behind."""

import gc
import os
import signal
import subprocess
import sys
import time
import traceback
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.error import ClosedEnvironmentError, NoAsyncCallError, ResetNeeded

from sharded_envs import ACTIONS, Obedient
from support import KILLED, QUICKEST, START_METHODS, descendants_left, environment, nothing_left
from vecbackends import ShardedVecEnv, ShardedVectorEnv, WorkerError
from vecbackends.process import system
from vecbackends.sharded import base_pool

every_method = pytest.mark.parametrize("method", START_METHODS)
SCRIPT = """
import sys
import numpy as np
from sharded_envs import ACTIONS, Obedient
from vecbackends import ShardedVectorEnv
{imported}
if __name__ == "__main__":
    env = ShardedVectorEnv([{factory}] * 2, workers=2, start_method=sys.argv[1])
    env.reset()
    {then}
"""


@contextmanager
def obedient(method, last=Obedient, within_s=0, **options):
    with (
        nothing_left(within_s),
        closing(ShardedVectorEnv([Obedient, Obedient, last], workers=3, start_method=method, **options)) as env,
    ):
        env.reset()
        yield env


def do(env, *deeds):
    return env.step(np.array([ACTIONS[deed] for deed in ("nothing",) * (3 - len(deeds)) + deeds]))


@contextmanager
def script(method, then, imported="", factory="Obedient", **options):
    Path("script.py").write_text(SCRIPT.format(then=then, imported=imported, factory=factory))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "script.py", method], env=environment(), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@every_method
def test_an_error_comes_with_its_index_and_traceback_and_the_pool_lives_on(method):
    with obedient(method) as env:
        for deeds, kind, words in [
            (["raise"], ValueError, ["boom", "env 2", "in fail"]),
            (["raise", "nothing", "nothing"], ValueError, ["boom", "env 0", "in fail"]),
            (["awkward", "nothing"], RuntimeError, ["AwkwardError: this and that", "env 1"]),
            (["lock"], TypeError, ["cannot pickle"]),
        ]:
            with pytest.raises(kind) as caught:
                do(env, *deeds)
            assert all(word in "".join(traceback.format_exception(caught.value)) for word in words)
            with pytest.raises(ResetNeeded, match="reset"):
                do(env)
            env.reset()
            del caught  # Its traceback refers to the shared block.
        assert do(env)[1].tolist() == [5, 5, 5]


@every_method
@pytest.mark.parametrize(("deed", "kind", "words"), [("raise", ValueError, "env 2"), ("exit", WorkerError, "code 3")])
def test_a_failure_in_a_constructor(method, deed, kind, words):
    with nothing_left(), pytest.raises(kind, match=words):
        ShardedVectorEnv([Obedient, Obedient, partial(Obedient, deed)], workers=3, start_method=method)


@every_method
@pytest.mark.parametrize(
    ("deeds", "words"),
    [
        (["kill"], KILLED),
        (["hang", "exit"], "code 3"),
        pytest.param(["exit with a helper"], "code 3", marks=pytest.mark.linux),
    ],
    ids=["killed", "beside a slow worker", "with a helper"],
)
def test_a_death_is_reported_without_waiting_for_other_processes(method, deeds, words):
    """The slow worker and the helper go on until the error has come."""
    with obedient(method, within_s=30) as env:
        with pytest.raises(WorkerError, match=f"env 2 .*{words}"):
            do(env, *deeds)
        Path("helper may end").touch()
        with pytest.raises(RuntimeError, match="build a new one"):
            env.reset()


@pytest.mark.parametrize("kind", [ShardedVectorEnv, ShardedVecEnv])
@pytest.mark.parametrize("workers", [1, 2])
def test_by_default_even_the_first_env_can_crash_its_process(kind, workers):
    with nothing_left(), closing(kind([Obedient] * 2, workers=workers)) as env:
        env.reset()
        with pytest.raises(WorkerError, match=f"envs? 0 .*{KILLED}"):
            env.step(np.array([ACTIONS["kill"], 0]))


@every_method
def test_a_worker_that_died_while_idle(method):
    with obedient(method) as env:
        os.kill(env.call("witness")[1]["pid"], signal.SIGTERM)
        with pytest.raises(WorkerError, match=r"env 1 .*(SIGTERM|code 15)"):
            do(env), do(env)


@every_method
def test_a_step_timeout_keeps_every_env_out_of_the_caller(method):
    with obedient(method, step_timeout=0.5, isolate=False) as env, pytest.raises(TimeoutError, match="env 0"):
        do(env, "hang", "nothing", "hang")


@every_method
@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.filterwarnings("ignore:.*in progress")
def test_with_a_limit_close_returns_whatever_the_envs_do(method, isolate, tmp_path):
    hangs = partial(Obedient, when_closed="hang")
    env_fns, before = [hangs, partial(Obedient, mark=tmp_path / "closed"), hangs], signal.getsignal(signal.SIGTERM)
    with nothing_left(), pytest.warns(UserWarning, match="close_timeout") as warned:
        env = ShardedVectorEnv(env_fns, workers=3, start_method=method, close_timeout=2, isolate=isolate)
        env.reset()
        env.step_async(np.zeros(3, int))
        env.close()
        env.close()
    signal.signal(signal.SIGTERM, before)
    assert (len([w for w in warned if "close_timeout" in str(w.message)]), (tmp_path / "closed").exists()) == (2, True)


@every_method
def test_misuse_raises_before_anything_is_sent(method):
    with obedient(method) as env:
        for kind, actions in (
            (ValueError, np.zeros(2, int)),
            (ValueError, [0] * 4),
            (TypeError, 0),
            (TypeError, "abc"),
        ):
            with pytest.raises(kind, match="Expected 3 actions"):
                env.step(actions)
        with pytest.raises(NoAsyncCallError, match="step_async"):
            env.step_wait()
        assert do(env)[1].tolist() == [1, 1, 1]
    for use in (env.reset, partial(do, env), partial(env.get_attr, "steps")):
        with pytest.raises(ClosedEnvironmentError, match="closed"):
            use()


@pytest.mark.parametrize(
    "options",
    [{"workers": 0}, {"workers": 2, "in_series": 2}, {"transport": "tcp"}, {"start_method": "x"}, {"step_timeout": -1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ShardedVectorEnv([Obedient], **options)


@every_method
def test_workers_end_with_a_killed_parent_even_in_native_code(method):
    with nothing_left(within_s=30), script(method, "env.step(np.array([0, ACTIONS['hold the GIL']]))") as parent:
        assert parent.stdout.readline() == "stepping\n"
        parent.kill()


@pytest.mark.linux
def test_without_closing_inherited_ends_a_parents_death_goes_unseen():
    sabotage = "from vecbackends.process import pipes; pipes.own = lambda *_: None"
    then = "print(*(seen['pid'] for seen in env.call('witness')), flush=True); input()"
    with nothing_left(within_s=30), script("fork", then, sabotage, stdin=subprocess.PIPE) as parent:
        workers = list(map(int, parent.stdout.readline().split()))
        parent.kill()
        time.sleep(0.5)
        orphans = len(descendants_left())
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
    assert orphans == 2


@every_method
def test_a_script_that_forgets_to_close_still_closes_its_envs(method, tmp_path):
    with nothing_left(within_s=30), script(method, "pass", factory="lambda: Obedient(mark='closed')") as parent:
        assert parent.communicate(timeout=60) == ("", "")
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("method", [pytest.param("forkserver", marks=pytest.mark.linux), "spawn"])
def test_a_script_without_a_main_guard_is_told_so(method):
    with (
        nothing_left(within_s=30),
        script(method, "pass", "ShardedVectorEnv([Obedient] * 3, workers=3, context=sys.argv[1])") as parent,
    ):
        assert 'if __name__ == "__main__"' in parent.communicate(timeout=60)[1].splitlines()[-1]


@every_method
def test_workers_are_light_and_tame(method, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    with obedient(method) as env:
        workers = env.call("witness")
    assert (os.environ["OMPI_COMM_WORLD_RANK"], os.environ["OMP_NUM_THREADS"]) == ("0", "8")
    assert [(seen["mpi"], seen["threads"]) for seen in workers] == [([], {1})] * 3
    assert method == "fork" or [seen["heavy"] for seen in workers] == [[]] * 3
    assert len({seen["draw"] for seen in workers}) == 3


@pytest.mark.parametrize(("cpus", "spins"), [(4, True), (3, True), (2.5, False)])
@pytest.mark.linux
def test_it_polls_only_with_a_cpu_for_each_worker_and_never_when_idle(cpus, spins, monkeypatch):
    monkeypatch.setattr(base_pool, "cpu_budget", lambda: (cpus, "test"))
    monkeypatch.setattr(system, "yield_cpu", lambda: Path("spun").touch())
    with obedient(QUICKEST) as env:
        workers = [psutil.Process(seen["pid"]) for seen in env.call("witness")]
        time.sleep(0.1)
        before = [worker.cpu_times()[:2] for worker in workers]
        time.sleep(0.3)
        assert [worker.cpu_times()[:2] for worker in workers] == before
    assert Path("spun").exists() == spins


@pytest.mark.linux
def test_many_calls_and_many_pools_leave_nothing():
    for _ in range(20):
        with obedient(QUICKEST) as env:
            for _ in range(500):
                rewards = do(env)[1]
        assert rewards.tolist() == [500] * 3
    gc.collect()
    assert "memfd:vecbackends" not in Path("/proc/self/maps").read_text()
