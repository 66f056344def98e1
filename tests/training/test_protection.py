"""A script that is explained, tuned or profiled leaves no trace."""

import ctypes
import http.server
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import psutil
import pytest

import weeks_work
from support import FIXTURES, VECBENCH, invoke, nothing_left, wait_for_descendants
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.measure.progress import Countdown, Progress
from vecbench.storage import store
from vecbench.training import launching, runs
from vecbench.training.protection.sandbox import Means
from vecbench.training.records import ScriptRun
from vecbench.training.watch.messages import Orders

SECRET = "hunter2-9f8e7d"


@cache
def works(means):
    """Whether the kernel allows it, asked without our own code."""
    if means is Means.LANDLOCK:
        return ctypes.CDLL(None).syscall(444, None, ctypes.c_long(0), ctypes.c_long(1)) > 0
    mounts = "mkdir a b c && mount -t overlay overlay a -o lowerdir=a,upperdir=b,workdir=c,userxattr && rm -rf c/work"
    with tempfile.TemporaryDirectory() as folder:
        return (
            means is Means.COPY
            or not subprocess.run(f"unshare -Urm sh -c '{mounts}'", shell=True, cwd=folder).returncode
        )


@pytest.fixture(params=list(Means))
def means(request):
    if request.param not in runs.strongest_first() or not works(request.param):
        pytest.skip("this machine's kernel doesn't allow it")
    return request.param


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The working folder, and another."""
    work, outside = weeks_work.fill(tmp_path / "work"), weeks_work.fill(tmp_path / "out, side")
    shutil.copy(FIXTURES / "scripts" / "writer.py", work)
    monkeypatch.chdir(work)
    return work, outside


def arguments(command, budget_s, folders, *flags):
    out, script = folders[0].parent / "run", [sys.executable, "writer.py", folders[1], f"--api-key={SECRET}"]
    return list(map(str, [command, "--budget", budget_s, "--out", out, *flags, "--", *script]))


def to_its_end(source, means, *words):
    with scratch.folder() as folder:
        command = [sys.executable, "-c", source, *map(str, words)]
        with launching.running(command, Orders(), folder, Progress(), means) as script:
            script.wait(100)
            assert script.exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("command", "budget_s"), [("explain", 60), ("profile", 12), ("tune", 20)])
def test_every_file_is_as_it_was(folders, means, command, budget_s, monkeypatch, brief_explain):
    """The script checks that it starts from the same state, and sees its own writes."""
    monkeypatch.setenv("LIBRARIES", "torch" * (command == "explain"))
    monkeypatch.setenv("SHELL_WRITES_OUTSIDE", "1" * (means is Means.OVERLAY))
    flags = ["--backend", "sharded", "--workers", 2] if command == "tune" else []
    before = weeks_work.state(*folders)
    with nothing_left():
        done = invoke(*arguments(command, budget_s, folders, "--protection", means, *flags))
    assert (done.exit_code, weeks_work.state(*folders)) == (0, before), done.output
    script = store.read_as(ScriptRun, folders[0].parent / "run").script
    assert (script.protection, script.watches[0].envs[0].place[:10]) == (means, "writer.py:")
    assert command != "tune" or (script.heats and "could not be" not in done.output), done.output
    assert done.output.count("Experiment trackers are off") == 1
    assert not any(SECRET.encode() in path.read_bytes() for path in folders[0].parent.glob("run/**/*.*"))


def test_a_killed_command_leaves_the_files_and_no_secret(folders, means):
    before, temporary = weeks_work.state(*folders), Path(tempfile.gettempdir())
    command = [*VECBENCH, *arguments("tune", 60, folders, "--protection", means)]
    with nothing_left(within_s=10):
        with subprocess.Popen(command, env=os.environ | {"SIM_TOKEN": SECRET}, stderr=subprocess.DEVNULL) as process:
            while not list(temporary.glob("vecbench-*/messages/transcripts")):
                assert process.poll() is None
                time.sleep(0.02)
            process.send_signal(signal.SIGSTOP)  # A server that it started later would live, and clear the folders.
            everything = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for own in everything:
                    own.send_signal(number)
        wait_for_descendants(60)
        left = [path for path in temporary.glob("vecbench-*/**/*") if path.is_file() and not path.is_symlink()]
        assert left and not any(SECRET.encode() in path.read_bytes() for path in left)
        (mine := temporary / "vecbench-results").mkdir()
        to_its_end("", None)  # The next command clears them.
        mine.rmdir()
    assert weeks_work.state(*folders) == before


@pytest.mark.slow
def test_a_slow_save_harms_no_real_file_unless_that_is_asked_for(folders, monkeypatch, brief_explain):
    monkeypatch.setattr(launching, "GRACE_S", 0.3)
    monkeypatch.setenv("SAVING_S", "10")
    assert invoke(*arguments("explain", 60, folders)).exit_code == 0
    assert (folders[1] / "model.pt").read_text() == "last week's"
    shutil.rmtree(folders[0].parent / "run")
    done = invoke(*arguments("explain", 60, folders, "--in-place"))
    assert ((folders[1] / "model.pt").read_text(), Path("last.txt").read_text()) == ("half", "2")
    assert "may be corrupt" in done.output


@pytest.mark.parametrize(
    "source",
    [
        "import io, sys; io.FileIO(sys.argv[1], 'w')",
        "import os, sys; os.system(f'cd . && rm -f \"{sys.argv[1]}\"')",
        "import subprocess, sys; subprocess.run(['mv', 'last.txt', sys.argv[1]])",
        "import os, sys; os.unlink('best.txt', dir_fd=os.open(os.path.dirname(sys.argv[1]), os.O_RDONLY))",
    ],
)
def test_a_write_that_is_seen_but_cannot_be_diverted_stops_the_script(folders, source):
    before = weeks_work.state(*folders)
    with pytest.raises(InputError, match=r"was stopped.*best\.txt"):
        to_its_end(source, Means.COPY, folders[1] / "best.txt")
    assert weeks_work.state(*folders) == before


@pytest.mark.linux
def test_the_kernel_keeps_out_the_writes_that_python_cannot_see(folders, means):
    if means is not Means.COPY:
        before = weeks_work.state(*folders)
        source = "import ctypes, sys; [ctypes.CDLL(None).creat(name.encode(), 0o600) for name in sys.argv[1:]]"
        to_its_end(source, means, folders[1] / "best.txt", folders[0] / "best.txt", "large.bin")
        assert weeks_work.state(*folders) == before


def test_large_data_is_read_where_it_lies(folders, means):
    (data := folders[0] / "data").mkdir()
    for number in range(1100):
        (data / str(number)).write_text("x")
    reads = (
        "import subprocess; subprocess.run(['head', '-c1', 'large.bin', 'data/7', '../out, side/log.txt'], check=True)"
    )
    with scratch.folder() as folder:
        with launching.running([sys.executable, "-c", reads], Orders(), folder, Progress(), means) as script:
            script.wait(60)
        copied = [Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names]
    assert (script.exit_code, sum(copied) < 2**22, copied.count(1) < 100) == (0, True, True)


@pytest.mark.slow
def test_an_overlay_needs_no_privilege_and_gives_way_where_it_cannot_take_a_write(folders):
    """Root can be made to lack the privilege, and can give a folder to another user."""
    if os.getuid() or not works(Means.OVERLAY):
        pytest.skip("it needs root, and a kernel that allows user namespaces")
    command = ["setpriv", "--bounding-set=-sys_admin", *VECBENCH, *arguments("explain", 20, folders)]
    for expected in (Means.OVERLAY, Means.LANDLOCK if works(Means.LANDLOCK) else Means.COPY):
        before = weeks_work.state(*folders)
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, weeks_work.state(*folders)) == (0, before), done.stderr
        assert store.read_as(ScriptRun, folders[0].parent / "run").script.protection == expected
        shutil.rmtree(folders[0].parent / "run")
        os.chown(folders[1], 0, 12345)


def test_the_next_means_gets_the_whole_budget():
    left_s = []

    def work(request, progress):
        left_s.append(request.ends_s - time.monotonic())
        if request.means is Means.OVERLAY:
            raise launching.UnprotectedError("was stopped", path="model.pt")

    spent = runs.Request([sys.executable], budget_s=600, started_s=time.monotonic() - 600, out=None)
    runs.carry_out(spent, [Means.OVERLAY, Means.COPY], work, shown := Countdown(ends_s=0))
    assert left_s[0] < 0 < 500 < left_s[1] < shown.left_s()


@pytest.mark.slow
def test_last_weeks_best_model_and_a_trackers_service_get_nothing(folders, monkeypatch):
    source = """if True:
        import gymnasium as gym, wandb
        from stable_baselines3 import PPO
        from stable_baselines3.common.callbacks import EvalCallback
        from stable_baselines3.common.monitor import Monitor
        wandb.login(key="0" * 40)
        run = wandb.init(project="test", mode="online", settings=wandb.Settings(init_timeout=5))
        keeps_the_best = EvalCallback(Monitor(gym.make("CartPole-v1")), best_model_save_path=".", eval_freq=16)
        PPO("MlpPolicy", Monitor(gym.make("CartPole-v1"), "monitor.csv"), n_steps=64).learn(64, keeps_the_best)
        PPO.load("best_model.zip")
        run.log({"reward": 1})
        run.finish()
    """
    requests, before = [], weeks_work.state(*folders)

    class Service(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)

    with http.server.HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        monkeypatch.setenv("HOME", str(folders[1]))
        try:
            to_its_end(source, next(filter(works, runs.strongest_first())))
        finally:
            server.shutdown()
    assert (requests, weeks_work.state(*folders)) == ([], before)


def test_the_index_of_a_git_repository_is_left_alone(folders, brief_explain):
    subprocess.run("git init -q && git add log.txt && git -c user.name=a -c user.email=a@b commit -qm a", shell=True)
    os.utime("log.txt", (1, 1))  # git would like to refresh its index now.
    before = weeks_work.state(*folders)
    assert invoke(*arguments("explain", 60, folders)).exit_code == 0
    assert (weeks_work.state(*folders), len(store.read(folders[0].parent / "run").machine.commit)) == (before, 12)


def test_a_commit_by_the_script_stays_in_the_sandbox(folders, means, monkeypatch):
    git = "git -c user.name=a -c user.email=a@b"
    subprocess.run(f"git init -q && git add log.txt && {git} commit -qm a", shell=True, check=True)
    before = weeks_work.state(*folders)
    for folder in (folders[0], folders[0] / "runs"):
        monkeypatch.chdir(folder)
        commits = f"echo 1 > new && git add new && {git} commit -qm b && git tag b && git show HEAD~1:log.txt"
        to_its_end(f"import subprocess; subprocess.run({commits!r}, shell=True, check=True)", means)
    assert weeks_work.state(*folders) == before


def test_a_shell_script_that_goes_to_the_real_folder_stays_in_the_sandbox(folders, means):
    def run(text):
        (path := folders[0].parent / "train.sh").write_text(text)
        with (
            scratch.folder() as folder,
            launching.running(["bash", str(path)], Orders(), folder, Progress(), means) as own,
        ):
            own.wait(60)

    before = weeks_work.state(*folders)
    run(f"set -e\ncd '{folders[0]}'\necho new > log.txt\ngrep new log.txt\n")
    with nullcontext() if means is Means.OVERLAY else pytest.raises(InputError, match=r"log\.txt"):
        run(f'set -e\nLOGS={folders[0]}\necho new > "$LOGS/log.txt"\n')
    assert weeks_work.state(*folders) == before


def test_a_second_command_with_the_same_out_is_refused_at_once(folders):
    with subprocess.Popen([*VECBENCH, *arguments("explain", 60, folders)], stderr=subprocess.PIPE) as first:
        first.stderr.readline()
        others = [arguments("explain", 60, folders), ["run", "--env", "synthetic", "--out", folders[0].parent / "run"]]
        answers = [invoke(*own) for own in others]
        first.terminate()
    assert [(own.exit_code, "Another run is writing" in own.output) for own in answers] == [(2, True)] * 2
