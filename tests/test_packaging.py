"""The wheel, in an environment that has the base dependencies and nothing else."""

import subprocess
import sys
import venv
import zipfile
from importlib import metadata

from packaging.requirements import Requirement

from support import BRIEF_FLAGS, ROOT, nothing_left


def base_dependencies(name, found):
    for requirement in map(Requirement, metadata.requires(name) or []):
        wanted = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if wanted and requirement.name not in found:
            found.add(requirement.name)
            base_dependencies(requirement.name, found)
    return found


def test_the_wheel_runs_without_torch_or_envpool(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv" / "lib").glob("python*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    for distribution in map(metadata.distribution, base_dependencies("vecenv-bench", set())):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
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


def test_vecbackends_never_imports_vecbench():
    sources = [path.read_text() for path in (ROOT / "backends").rglob("*.py")]
    assert sources
    assert not [text for text in sources if "from vecbench" in text or "import vecbench" in text]
