"""Helpers that tests share."""

import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import psutil
from packaging.requirements import Requirement
from typer.testing import CliRunner

import vecbench
from vecbackends import registry
from vecbackends.process.children import sb3_start_method, start_helpers
from vecbackends.protocol import Job
from vecbench.cli.app import make_app
from vecbench.commands.run import pipeline as running
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory
from vecbench.host.portable import of_each
from vecbench.host.systems import host
from vecbench.measure import runner
from vecbench.model import EnvDefinition, EnvFacts, Footprint, Interface, Slices, Trial
from vecbench.trial.loop import StepLoop, Tally

if sys.platform == "win32":
    from vecbackends.process import windows_jobs
    from vecbench.host import windows_api

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
BRIEF = {"seconds": 0.05, "rounds": 1, "num_envs": 2, "cold_num_envs": []}
BRIEF_FLAGS = ["--seconds", "0.05", "--rounds", "1", "--num-envs", "2"]
VECBENCH = [sys.executable, "-m", "vecbench"]
QUICKEST = host.quickest_start_method
START_METHODS = ["fork", "forkserver"] if host.forks_safely else [sb3_start_method()]
KILLED = "exited with code 9" if sys.platform == "win32" else "was killed by SIGKILL"
"""How a process ends that gets signal 9."""
_MARK = "STARTED_BY_VECBENCH_TEST"
_JOB = f"vecbench-tests-{os.getpid()}"
_earlier = set()
"""The processes that were there when `nothing_left` began."""


def join_a_job():
    """From now on, what the tests start can be told from other processes.

    On Windows, a job with no limits lists them. A mark among their variables would not do there, since reading those
    means reading a process's memory, which can hang under Wine.
    """
    if sys.platform == "win32":
        windows_jobs.add_to_job(windows_jobs.new_job(0, _JOB), os.getpid())
    else:
        os.environ[_MARK] = _JOB


def _in_our_job():
    if sys.platform == "win32":
        return set(of_each(windows_api.processes_in_job(_JOB), lambda process: process))
    found, forks = set(), psutil.Process().children(recursive=True)  # A fork shows no variable that we have set.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (process in forks and process.status() != psutil.STATUS_ZOMBIE) or process.environ().get(_MARK) == _JOB:
                found.add(process)
    return found


def descendants_left():
    """Processes that were started since `nothing_left` began, even if their parents are gone."""
    return list(_in_our_job() - _earlier)


def wait_for_descendants(limit_s):
    """One look that finds none is not enough: an orphan shows no variables, and so no mark, while it is in `exec`."""
    deadline, empty_looks = time.monotonic() + limit_s, 0
    while empty_looks < 3 and time.monotonic() < deadline:
        empty_looks = 0 if descendants_left() else empty_looks + 1
        time.sleep(0.05)


def _on_linux(folder):
    return Path(folder).iterdir() if sys.platform == "linux" else ()


def _descriptors():
    """matplotlib keeps its fonts open."""
    return sum(not path.resolve().name.endswith(".ttf") for path in _on_linux("/proc/self/fd"))


def _files():
    """All test processes share /dev/shm. A block that is named after another's scratch folder is that one's."""
    scratch = Path(tempfile.gettempdir())
    blocks = _on_linux("/dev/shm")
    ours = [path for path in blocks if path.name.startswith(scratch.name) or not path.name.startswith("tests-")]
    return {*ours, *scratch.glob("vecbench-*")}


def _inodes_that_others_map():
    inodes = set()
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError):
            maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
            inodes |= {int(line.split()[4]) for line in maps if "/dev/shm/" in line}
    return inodes


def files_that_stay(paths, patience_s=60):
    """A library's block doesn't say whose it is. Another test's is in use or goes when its trial ends; a leak stays."""
    deadline = time.monotonic() + patience_s
    while paths:
        in_use, staying = _inodes_that_others_map(), set()
        for path in paths:
            with suppress(FileNotFoundError):
                if not (path.parent.name == "shm" and path.stat().st_ino in in_use):
                    staying.add(path)
        paths = staying
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    return paths


@contextmanager
def nothing_left(within_s=0):
    """Asserts that the block leaves no process, shared-memory block, scratch folder or descriptor."""
    start_helpers(sb3_start_method())  # The resource tracker and the fork server are no leaks.
    _earlier.clear()
    _earlier.update(_in_our_job())
    files, descriptors = _files(), _descriptors()
    yield
    wait_for_descendants(within_s)
    assert descendants_left() == []
    assert files_that_stay(_files() - files) == set()
    if _descriptors() > descriptors:
        gc.collect()  # A caught error's traceback may still refer to a mapped block.
    assert _descriptors() <= descriptors


def measure(folder, **settings):
    """A brief run on real processes, without charts."""
    with nothing_left():
        return vecbench.load(running.measure(runner.new_run(None, BRIEF | settings), Path(folder) / "run"))


def count_steps(vector, turns):
    """Steps, episodes and their lengths, over turns of that many calls after a reset."""
    loop = StepLoop(vector, make_chooser("random", vector, 0).for_timing(), vector.reset())
    tally = Tally(vector)
    return [sum(column) for column in zip(*(tally.add(loop.run(calls)) for calls in turns), strict=True)]


def in_process(backend, env, num_envs=2):
    """A backend's vector over one of odd_envs.py's envs, without the harness."""
    factory = partial(EnvFactory, EnvDefinition(**env), None)
    job = Job(factory(0), num_envs, num_envs, start_method=QUICKEST, env_fn_of=factory)
    return closing(registry.get(backend).build(job))


def one(summary, **values):
    rows = summary
    for column, value in values.items():
        rows = rows[rows[column] == value]
    assert len(rows) == 1, summary[["env", "backend", "num_envs", "workers", "status", "reason"]]
    return rows.iloc[0]


def odd(name, label=None, **kwargs):
    return {"id": f"odd_envs:{name}", "name": label or name, "kwargs": kwargs}


def environment(**more):
    return os.environ | {"PYTHONPATH": str(FIXTURES)} | more


def cli(*arguments, cwd, prefix=(), **more_environment):
    with nothing_left():
        done = subprocess.run(
            [*prefix, *VECBENCH, *map(str, arguments)],
            cwd=cwd,
            env=environment(**more_environment),
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def invoke(*arguments):
    """A command in this process, which spares its imports."""
    return CliRunner().invoke(make_app(words := list(map(str, arguments))), words, catch_exceptions=False)


def doc_blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def link_distribution(name, site, *, itself=True):
    """Make an installed package and its base dependencies available in another environment."""
    distribution = metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"} if itself else ():
        if not (site / top).exists():
            (site / top).symlink_to(distribution.locate_file(top))
    for requirement in map(Requirement, distribution.requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            link_distribution(requirement.name, site)


def trial(number, steps_per_s, *, group=0, screening=False, steal_share=0.0):
    slices = Slices([100], [1000], [10], [1000], [1000 / steps_per_s], [1000 / steps_per_s])
    return Trial(number, group, slices, [(1200, 100)], {}, steal_share=steal_share, screening=screening)


def noisy_trial(generator, steps_per_s, seconds, noise, num_envs=1):
    """Slices of 80 ms, whose times vary by `noise` around the true one."""
    count = max(2, round(seconds / 0.08))
    times_s = (seconds / count * generator.lognormal(-(noise**2) / 2, noise, count)).tolist()
    steps, zeros = [steps_per_s * seconds / count] * count, [0] * count
    slices = Slices([own / num_envs for own in steps], steps, zeros, zeros, times_s, times_s)
    return Trial(0, 0, slices, [(1200, 100)], {}, blocks=min(10, count))


def made_up_run(rates=None, command="run", **settings):
    """A run that nothing measured. `rates(case)` gives a case's steps per second in each round."""
    run = runner.new_run(None, {"envs": "synthetic", "num_envs": 8, **settings}, command)
    for name in run.plan.workloads:
        run.facts[name] = EnvFacts(
            family=None, matches={}, no_match_reason=None, frame_skip=4, fixed_shape=True, nested=False,
            obs_bytes=16, sb3_policy="MlpPolicy", mask_hint=None, forkable=True,
            import_s=0, import_mb=0, build_s=0, env_mb=1, step_s=1e-4, episode_steps=100, stall_period=None,
            source=[], source_folders=[], own_code={}, records_episodes=False,
        )  # fmt: skip
    for case in run.plan.cases:
        run.footprints[case.backend] = Footprint(1, 100, 80)
        run.interfaces[case.backend] = Interface(registry.get(case.backend).api)
        run.record(case).trials += [trial(number, rate) for number, rate in enumerate(rates(case) if rates else [])]
    run.finished = True
    return run
