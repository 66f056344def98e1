import csv
import io
import itertools
from dataclasses import replace
from xml.etree import ElementTree

from rich.console import Console

from support import made_up_run
from vecbench.commands.run.findings import publish
from vecbench.model import ColdStart, Failure, Status
from vecbench.report import terminal
from vecbench.storage import store

IN_PPO = ("", "one_thread_"), ("collecting_speedup", "training_speedup"), ("", "_low", "_high")
COLUMNS = """case_id env env_options backend backend_options num_envs workers start_method policy_ms frame_skip rounds
status reason warnings steps_per_s steps_per_s_low steps_per_s_high fps reference speedup speedup_low speedup_high
steps calls episodes step_p50_ms step_p99_ms reset_ms setup_s cpu_cores memory_mb ceiling_share episode_steps
ranked python agent_steps_per_s vector_wrappers_ms compile_s memory_kind"""


def published(run, tmp_path):
    (folder := tmp_path / "run").mkdir()
    store.save(run, folder)
    return folder, publish(folder)


def printed(document, width=1000):
    console = Console(file=io.StringIO(), width=width, markup=False, soft_wrap=True)
    terminal.render(console, document.summary)
    return console.file.getvalue()


def words_in(chart):
    return " ".join(ElementTree.parse(chart).getroot().itertext())


def test_names_stay_text_and_files_stay_inside(tmp_path):
    names = ["<b>x</b>", "=1+1", "a/b", "../a b", "$x$", "[red]|*"]
    run = made_up_run(lambda _: [100, 110], envs=[{"id": "synthetic", "name": n} for n in names], backends="dummy")
    folder, document = published(run, tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.parent != folder] == [folder]
    assert len(list(folder.glob("*.png"))) == len(list(folder.glob("*.svg"))) == 4 * len(names) + 1
    page, markdown = (folder / "report.html").read_text(), (folder / "report.md").read_text()
    assert ("<b>" in page, "&lt;b&gt;x&lt;/b&gt;" in page) == (False, True)
    assert all(text in markdown for text in (r"## \<b\>x\</b\>", r"## \$x\$", r"## \[red\]\|\*"))
    rows = list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))
    assert [row["env"] for row in rows] == [name.replace("=", "'=") for name in names]
    assert set(rows[0]) == {*COLUMNS.split(), *map("".join, itertools.product(*IN_PPO))}
    assert all(name in words_in(folder / "overview.svg") and name in printed(document) for name in names)


def test_the_ceiling_and_start_methods_are_drawn(tmp_path):
    run = made_up_run(lambda _: [100, 110], backends=["subproc", "bare"], start_method=["fork", "spawn"])
    for case in run.plan.cases[:2]:
        run.record(case).cold = ColdStart({"construction": 12.3}, 456)
    folder, _ = published(run, tmp_path)
    for name in ("fps-by-envs", "fps-by-workers", "speedup"):
        assert "ceiling for Python envs" in words_in(folder / f"synthetic-{name}.svg")
    assert all(text in words_in(folder / "synthetic-costs.svg") for text in ("fork", "spawn", "12.3", "456"))
    assert "frame skip of 4" in words_in(folder / "synthetic-fps-by-envs.svg")


def test_the_crossover_map_names_winners_and_ties(tmp_path):
    envs = [
        {"id": "synthetic", "name": f"{ms} {size}", "kwargs": {"step_ms": ms, "obs_bytes": size}}
        for ms in (0, 1, 2)
        for size in (16, 2**20)
    ]
    subproc = {"0": 50, "1": 100, "2": 300}
    run = made_up_run(
        lambda c: [100 if c.backend == "dummy" else subproc[c.env[0]]] * 3, envs=envs, backends=["dummy", "subproc"]
    )
    run.facts = {env["name"]: replace(run.facts[env["name"]], obs_bytes=env["kwargs"]["obs_bytes"]) for env in envs}
    words = words_in(published(run, tmp_path)[0] / "crossover.svg")
    assert [words.count(text) for text in ("2.00x", "tie:", "3.00x", "1 MiB")] == [2, 2, 2, 1]


def test_a_run_with_nothing_measured_still_gets_a_page(tmp_path):
    run = replace(made_up_run(backends=["dummy", "subproc"]), finished=False)
    run.record(run.plan.cases[0]).failure = Failure(Status.FAILED, "it broke.")
    page = (published(run, tmp_path)[0] / "report.html").read_text()
    assert all(text in page for text in ("it broke.", "Nothing was measured", "--resume"))


def test_a_narrow_terminal_drops_columns_rather_than_digits(tmp_path):
    run = made_up_run(lambda case: [123_456 * case.workers, 130_000 * case.workers], backends=["dummy", "subproc"])
    _, document = published(run, tmp_path)
    wide, narrow = printed(document), printed(document, 80)
    assert ("  fps " in wide, "  fps " in narrow) == (True, False)
    assert all(figure in narrow for figure in ("1,010,000", "(730,000", "1,410,000)"))
