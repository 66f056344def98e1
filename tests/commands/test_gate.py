"""The gate on real repositories and processes."""

import json
import shutil
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from repositories import BRIEFLY, FAST, SLOW, commit, git, run_gate, snapshot, write
from support import ROOT, cli, invoke, link_distribution
from vecbench.commands.gate.checkout import Repository
from vecbench.stats import sequential

pytestmark = pytest.mark.usefixtures("in_a_repository", "unprofiled")
LOOKS = sequential.LOOKS


@pytest.fixture(autouse=True)
def _few_pairs(monkeypatch):
    """An interval that is sure after two pairs would be too wide to tell."""
    monkeypatch.setattr(sequential, "LOOKS", (2, 3, 4))
    monkeypatch.setattr(sequential, "_CONFIDENCE", 0.8)


def verdict(case):
    """Whether equal code passes or is inconclusive depends on the machine's noise."""
    return "pass" if case["verdict"] == "inconclusive" and case["change_low"] is not None else case["verdict"]


def gate(*arguments):
    done, result = run_gate(*arguments, *BRIEFLY)
    return done.exit_code, {case["env"]: verdict(case) for case in result["cases"]}, done.output


@pytest.mark.slow
def test_the_whole_schedule_finds_a_regression_and_leaves_the_checkout_alone(tmp_path):
    commit({"src/mine/__init__.py": FAST})
    write({"src/mine/__init__.py": SLOW})
    before, staged = snapshot(), git("ls-files", "--stage")
    flags = ["--base", "HEAD", "--env", "mine:Env", *BRIEFLY, "--out", tmp_path / "out"]
    done = cli("gate", *flags, cwd=".", GITHUB_STEP_SUMMARY=str(tmp_path / "job.md"))
    assert (done.returncode, "Regression in mine:Env" in done.stdout) == (1, True)
    assert (snapshot(), git("ls-files", "--stage")) == (before, staged)
    assert json.loads((tmp_path / "out/gate.json").read_text())["cases"][0]["samples"] in LOOKS
    assert (tmp_path / "out/gate.md").read_text().startswith((tmp_path / "job.md").read_text().lstrip())
    (tmp_path / "out/gate.png").unlink()
    assert (invoke("report", tmp_path / "out").exit_code, (tmp_path / "out/gate.png").exists()) == (0, True)


@pytest.mark.slow
def test_each_side_imports_its_own_tree(tmp_path, monkeypatch):
    """Also through an editable install's hook, by an absolute path, in workers, and after a move."""
    hook = f"""
import sys
from importlib.machinery import PathFinder
class Hook:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{str(Path("lib").absolute())!r}]) if name == "hooked" else None
sys.meta_path.append(Hook)
"""
    write({"../site/sitecustomize.py": hook})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    slowed = ["lib/hooked/__init__.py", "by_path.py", "flat.py", "shared.py"]
    commit(dict.fromkeys([*slowed, "moved.py", "same.py"], FAST))
    write(dict.fromkeys([*slowed, "src/moved/__init__.py"], SLOW) | {"moved.py": None})
    write({"factory.py": "from shared import Env", "new.py": "from odd_envs import Plain\nclass Env(Plain): pass"})
    absolute = f"{Path('by_path.py').absolute()}:Env"
    envs = dict.fromkeys(["hooked:Env", absolute, "moved:Env", "factory.py:Env", "factory:Env"], "regression")
    envs |= {"same:Env": "pass", "new:Env": "new", "CartPole-v1": "skipped"}
    code, verdicts, said = gate("--base", "HEAD", "--env", ",".join(envs))
    assert (code, list(verdicts.values())) == (1, list(envs.values())), said
    spawned = ["--backend", "gym-async", "--start-method", "spawn"]
    assert gate("--base", "HEAD", "--env", "flat:Env", *spawned)[:2] == (1, {"flat:Env": "regression"})


def test_a_slower_env_is_a_regression():
    commit({"mine.py": FAST})
    write({"mine.py": SLOW})
    assert gate("--base", "HEAD", "--env", "mine:Env")[:2] == (1, {"mine:Env": "regression"})


def test_new_lost_and_broken_envs():
    suite = 'envs = ["pack.same:Env", "pack.gone:Env", "{}"]'
    commit(dict.fromkeys(["pack/__init__.py", "pack/same.py", "pack/gone.py"], FAST))
    commit({"suite.toml": suite.format("pack:Env")})
    write(
        {
            "pack/gone.py": None,
            "pack/new.py": "from odd_envs import Plain as Env",
            "suite.toml": suite.format("pack.new:Env"),
        }
    )
    expected = {"pack.same:Env": "pass", "pack.gone:Env": "lost", "pack.new:Env": "new", "pack:Env": "lost"}
    assert gate("suite.toml", "--base", "HEAD", "--allow-missing")[:2] == (0, expected)
    assert gate("--base", "HEAD", "--env", "pack.gone:Env")[0] == 1
    code, _, said = gate("--base", "HEAD", "--env", "pack.new:Env")
    assert (code, "new since the base" in said, "pack/new.py" in said) == (2, True, True)
    write({"pack/same.py": FAST.replace("time.sleep(0.001)", "raise ValueError('boom')")})
    code, verdicts, said = gate("--base", "HEAD", "--env", "pack.same:Env", "--allow-missing")
    assert (code, verdicts, "boom" in said) == (1, {"pack.same:Env": "broken"}, True)


def install_a_copy(monkeypatch, folder, files, source=None):
    """As pip does without -e. Only from a folder does it note where the copy came from."""
    site = folder / "site-packages"
    write({site / name: text for name, text in files.items()})
    write({site / "sim-1.dist-info/METADATA": "Name: sim\nVersion: 1\n"})
    write({site / "sim-1.dist-info/RECORD": "".join(f"{name},,\n" for name in files)})
    if source:
        origin = {"url": Path(source).absolute().as_uri(), "dir_info": {}}
        write({site / "sim-1.dist-info/direct_url.json": json.dumps(origin)})
    monkeypatch.syspath_prepend(site)


@pytest.mark.parametrize(
    ("folder", "source"), [("packages/sim/src", "packages/sim"), ("python", "."), ("python", None)]
)
@pytest.mark.slow
def test_an_installed_copy_of_the_repositorys_code_is_refused_with_the_remedy(tmp_path, monkeypatch, folder, source):
    commit({f"{folder}/sim/__init__.py": FAST, "factory.py": "from sim import Env"})
    install_a_copy(monkeypatch, tmp_path, {"sim/__init__.py": FAST}, source)
    write({f"{folder}/sim/__init__.py": SLOW})
    code, _, said = gate("--base", "HEAD", "--env", "factory:Env")
    assert (code, "candidate runs an installed copy of sim" in said, "pip install -e" in said) == (2, True, True), said
    monkeypatch.syspath_prepend(Path(folder).absolute())
    assert gate("--base", "HEAD", "--env", "factory:Env")[:2] == (1, {"factory:Env": "regression"})


def test_a_built_library_of_the_working_tree_never_serves_the_base():
    library = Path("built/libsim.so").absolute()
    commit({".gitignore": "built", "mine.py": f"import ctypes\nctypes.CDLL({str(library)!r})\n{FAST}"})
    library.parent.mkdir()
    shutil.copy(np.random._common.__file__, library)
    code, verdicts, said = gate("--base", "HEAD", "--env", "mine:Env")
    assert (code, verdicts, "built/libsim.so" in said) == (2, {"mine:Env": "no-baseline"}, True), said


@pytest.mark.parametrize("renamed", ["pack.slow:make_env", "pack.slower:make"])
def test_a_renamed_factory_or_module_is_not_compared_and_never_passes_strictly(renamed):
    commit({"pack/__init__.py": "", "pack/same.py": FAST, "pack/slow.py": f"{FAST}make = Env"})
    module, name = renamed.split(":")
    write({"pack/slow.py": None} | {f"{module.replace('.', '/')}.py": f"{SLOW}{name} = Env"})
    code, verdicts, said = gate("--base", "HEAD", "--env", f"pack.same:Env,{renamed}", "--strict")
    assert (code, verdicts[renamed], "was not compared" in said, "renamed" in said) == (3, "no-baseline", True, True)


@pytest.mark.slow
def test_base_setup_builds_what_git_ignores():
    commit({".gitignore": "built.py", "pack/__init__.py": "from pack.built import Env", "pack/source.txt": FAST})
    write({"pack/built.py": SLOW})
    code, verdicts, said = gate("--base", "HEAD", "--env", "pack:Env")
    assert (code, verdicts, "--base-setup" in said) == (2, {"pack:Env": "no-baseline"}, True)
    built = gate("--base", "HEAD", "--env", "pack:Env", "--base-setup", "cp pack/source.txt pack/built.py")
    assert built[:2] == (1, {"pack:Env": "regression"})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name the base"),
        (["--base", "nosuch"], "Unknown ref 'nosuch'"),
        (["--base=--help"], "Unknown ref"),
        (["--base", "HEAD", "--base-setup", "echo why&& exit 7"], "code 7:\nwhy"),
        (["--base", "HEAD", "--base-setup", "pip install -e ."], "your own environment"),
        (["--base", "HEAD", "--env", "mine:Evn"], "Did you mean 'Env'"),
        (["--base-python", "nosuch"], "no program nosuch"),
        (["--base-python", "git"], "does not run as a Python"),
        (["--base-python", sys.executable], "both sides would be the same"),
    ],
)
def test_mistakes(arguments, words):
    commit({"mine.py": FAST})
    code, _, said = gate("--env", "mine:Env", *arguments)
    assert (code, words in said) == (2, True), said


def test_a_shallow_clone_and_no_repository(tmp_path, monkeypatch):
    assert "needs the git repository" in gate("--base", "HEAD", "--env", "synthetic")[2]
    commit({"mine.py": FAST})
    commit({})
    git("clone", "-q", "--depth", "1", Path.cwd().as_uri(), "../shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    assert "fetch-depth: 0" in gate("--base", "HEAD~1", "--env", "mine:Env")[2]


def test_the_base_has_its_submodules_and_files_marked_export_ignore(tmp_path, monkeypatch):
    commit({"inner.py": "old"})
    (tmp_path / "outer").mkdir()
    monkeypatch.chdir(tmp_path / "outer")
    commit({".gitattributes": "kept.py export-ignore", "kept.py": ""})
    git("submodule", "add", "-q", "../repo", "vendor")
    commit({})
    write({"vendor/inner.py": "new"})
    Repository.here().export("HEAD", tmp_path / "base")
    assert ((tmp_path / "base/vendor/inner.py").read_text(), (tmp_path / "base/kept.py").exists()) == ("old", True)


@pytest.mark.slow
def test_another_environment_that_lacks_this_project(tmp_path, monkeypatch):
    venv.create(tmp_path / "old", symlinks=True)
    (site,) = (tmp_path / "old/lib").glob("python*/site-packages")
    assert "has no Gymnasium" in gate("--base-python", tmp_path / "old", "--env", "synthetic")[2]
    link_distribution("gymnasium", site)
    shutil.copy(ROOT / "tests/fixtures/odd_envs.py", site)
    for folder, version, source in ((site, 1, FAST), (tmp_path / "new", 2, SLOW)):
        write({folder / "library.py": source})
        write({folder / f"library-{version}.dist-info/METADATA": f"Name: library\nVersion: {version}\n"})
    monkeypatch.syspath_prepend(tmp_path / "new")
    code, verdicts, said = gate("--base-python", tmp_path / "old/bin/python", "--env", "library:Env")
    assert (code, verdicts, "library 1 to 2" in said) == (1, {"library:Env": "regression"}, True), said


@pytest.mark.slow
def test_our_own_vector_envs_are_compared_even_across_a_change_of_protocol(tmp_path):
    for package in ("bench/vecbench", "backends/vecbackends"):
        shutil.copytree(ROOT / package, package, ignore=shutil.ignore_patterns("__pycache__"))
    commit({})

    def edit(name, old, new):
        assert old in Path(name).read_text()
        Path(name).write_text(Path(name).read_text().replace(old, new))

    edit("bench/vecbench/stats/sequential.py", str(LOOKS), "(2, 3, 4)")
    edit("bench/vecbench/stats/sequential.py", "0.998", "0.8")
    step = "        self._pool.step_async("
    edit("backends/vecbackends/sharded/vector_env.py", step, f"        __import__('time').sleep(0.02)\n{step}")
    for path in Path().rglob("*.py"):
        path.write_text(path.read_text().replace("has_start_method", "starts_processes"))
    flags = ["--base", "HEAD", "--env", "synthetic", "--backend", "sharded,gym-sync", *BRIEFLY, "--out", "../out"]
    flags += ["--env-kwargs", '{"episode_steps": 4}']
    done = cli("gate", *flags, cwd=".", PYTHONPATH=f"{Path('bench').absolute()}:{Path('backends').absolute()}")
    verdicts = [verdict(case) for case in json.loads((tmp_path / "out/gate.json").read_text())["cases"]]
    assert (verdicts, "changed protocol" in done.stdout) == (["regression", "pass"], True), done.stdout
