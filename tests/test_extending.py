"""Adds a setting, a backend and a command to a copy of the source, each as ARCHITECTURE.md says, and uses them."""

import shutil
from pathlib import Path

import pytest

from support import BRIEF_FLAGS, ROOT, cli, doc_blocks

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _a_copy_of_the_source(tmp_path):
    for package in ("bench/vecbench", "backends/vecbackends"):
        shutil.copytree(ROOT / package, tmp_path / package)


def insert(file, text, before):
    source = Path(file).read_text()
    assert source.count(before) == 1
    Path(file).write_text(source.replace(before, text + before))


def vecbench(*arguments):
    done = cli(*arguments, cwd=".", PYTHONPATH=f"{Path('bench').absolute()}:{Path('backends').absolute()}")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_setting_touches_two_files():
    declaration = '    mark: types.Label | None = _setting()\n    """A file that each trial creates."""\n'
    insert("bench/vecbench/model/settings.py", declaration, before="    tolerance: ")
    use = '        open(self._spec.settings["mark"], "w").close()\n'
    insert("bench/vecbench/trial/session.py", use, before="        gc.collect()\n")
    job = ["--backend", "gym-sync", *BRIEF_FLAGS]
    Path("suite.toml").write_text('envs = [{ id = "synthetic", mark = "from-suite" }]')
    vecbench("run", "suite.toml", *job)
    vecbench("run", "--env", "synthetic", "--mark", "from-flag", *job)
    assert (Path("from-suite").exists(), Path("from-flag").exists()) == (True, True)
    assert "A file that each trial creates" in vecbench("gate", "--help")


def test_a_backend_is_one_file_and_a_registry_line():
    Path("backends/vecbackends/adapters/same_step.py").write_text(doc_blocks("adding-a-backend.md", "python")[0])
    line = '    "same-step": "vecbackends.adapters.same_step:BACKEND",\n'
    insert("backends/vecbackends/registry.py", line, before='    "ray": ')
    vecbench("run", "--env", "synthetic", "--backend", "gym-sync,same-step", *BRIEF_FLAGS, "--out", "run")
    assert "same-step, 2 envs" in Path("run/overview.svg").read_text()


COMMAND = """
from vecbench.cli import flags
from vecbench.cli.exits import finish_with_run
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight

@flags.with_settings()
def command(settings: dict, out: flags.Out = None):
    with Harness(runner.new_run(None, settings, "weigh")) as harness:
        preflight(harness)
        with runner.recording(harness, out) as folder:
            pass
    finish_with_run(folder.path)
"""
FINDINGS = """
from vecbench.report.document import Document, Heading, Paragraph
from vecbench.report.pages import write_pages
from vecbench.storage import store

def publish(folder):
    sizes = [Paragraph(f"{env} has {facts.obs_bytes} bytes") for env, facts in store.read(folder).facts.items()]
    write_pages(document := Document([Heading("Sizes"), *sizes]), "weigh", folder)
    return document
"""


def test_a_command_touches_no_other_commands_code():
    Path("bench/vecbench/cli/commands/weigh.py").write_text(COMMAND)
    Path("bench/vecbench/commands/weigh").mkdir()
    Path("bench/vecbench/commands/weigh/findings.py").write_text(FINDINGS)
    insert("bench/vecbench/cli/app.py", '"weigh", ', before='"doctor"')
    said = [vecbench("weigh", "--env", "synthetic", "--backend", "gym-sync", "--out", "run"), vecbench("report", "run")]
    pages = [Path("run", name).read_text() for name in ("weigh.md", "weigh.html")]
    assert ["synthetic has 16 bytes" in text for text in (*said, *pages)] == [True] * 4
