"""The docs' commands and examples work as written."""

import re
import shlex
import subprocess
import sys

import nbclient
import nbformat
import pytest

from support import ROOT, cli, doc_blocks
from vecbackends.protocol import Job
from vecbench import SyntheticEnv
from vecbench.model import limits
from vecbench.plan.expansion import make_plan
from vecbench.plan.sources import read_file
from write_docs import PAGES, filled_in

SOONER = {"run": ["--seconds", "0.05", "--rounds", "2"], "tune": ["--budget", "22"]}


@pytest.mark.slow
def test_the_guide_from_top_to_bottom(tmp_path):
    (tmp_path / "warehouse.py").write_text(doc_blocks("your-env.md", "python")[0])
    commands = [shlex.split(line) for block in doc_blocks("your-env.md", "sh") for line in block.splitlines()]
    assert len(commands) == 6
    for program, *arguments in commands:
        if program == "vecbench":
            done = cli(*arguments, *SOONER.get(arguments[0], []), cwd=tmp_path)
        else:
            done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "results/latest/report.html").exists()


@pytest.mark.slow
def test_the_examples(tmp_path):
    (tmp_path / "suite.toml").write_text(doc_blocks("suites.md", "toml")[0])
    assert list(make_plan(read_file(tmp_path / "suite.toml"), 2).workloads) == ["ALE/Pong-v5", "warehouse-large"]
    names = {}
    exec(doc_blocks("envpool.md", "python")[0], names)
    exec(doc_blocks("training.md", "python")[0], {})
    for block in doc_blocks("sharded.md", "python"):
        (tmp_path / "sharded.py").write_text(block)
        subprocess.run([sys.executable, "sharded.py"], check=True)
    exec(doc_blocks("adding-a-backend.md", "python")[0], names)
    assert len(names["BACKEND"].build(Job(SyntheticEnv, 3)).reset()[0]) == 3


def test_every_limit_is_documented():
    text = (ROOT / "docs" / "suites.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX") and "BYTES" not in name}
    assert [name for name, value in stated.items() if f"| {value:,}" not in text] == []


def test_the_manual_is_short():
    assert (
        sum(len(page.read_text().split()) for page in PAGES if "results" not in page.relative_to(ROOT).parts) <= 12_000
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_are_up_to_date(page):
    assert filled_in(page.read_text()) == page.read_text(), "Run `make docs`."


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_notebooks_are_stored_with_their_charts_and_still_draw_them(path):
    for notebook in (nbformat.read(path, 4), nbclient.execute(nbformat.read(path, 4), cwd=path.parent)):
        assert any("image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", []))
