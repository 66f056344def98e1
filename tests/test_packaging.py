"""The wheel, in an environment that has the base dependencies and nothing else."""

import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from support import BRIEF_FLAGS, ROOT, link_distribution, nothing_left


@pytest.mark.slow
def test_the_wheel_runs_without_torch_or_envpool(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv" / "lib").glob("python*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    link_distribution("vecenv-bench", site, itself=False)
    assert not [*site.glob("torch*"), *site.glob("envpool*")]
    command = [tmp_path / "venv/bin/python", "-I", "-m", "vecbench", "run", "--env", "CartPole-v1,ALE/Pong-v5"]
    with nothing_left():
        done = subprocess.run([*command, *BRIEF_FLAGS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for text in ("gym-async", "pip install stable-baselines3", "pip install envpool", "pip install ale-py"):
        assert text in done.stdout


def test_importing_the_packages_is_light():
    script = "import sys, vecbench, vecbackends, vecbackends.registry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "pandas", "matplotlib", "envpool"} & set(loaded)


def test_loading_and_reporting_a_run_imports_nothing_that_starts_or_watches_a_process(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/format-1/run/run.json", tmp_path)
    script = """
import atexit, sys, vecbench, vecbench.cli
atexit.register(lambda: print(*sys.modules))
vecbench.load(".")
sys.argv[1:] = ["report", "."]
vecbench.cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    unwanted = ("vecbackends", "vecbench.measure", "vecbench.trial", "gymnasium", "psutil", "multiprocessing")
    assert (tmp_path / "report.html").exists()
    assert [name for name in done.stdout.splitlines()[-1].split() if name.startswith(unwanted)] == []
