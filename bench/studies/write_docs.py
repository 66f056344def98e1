"""Fills in the generated parts of the docs: `make docs`.

A part lies between `<!-- generated: NAME -->` and `<!-- end -->`. NAME is one of `WRITERS`, or else a file in
results/studies/, with `/PART` for only one of that study's parts.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

import leads
import parts
from vecbackends import registry
from vecbackends.protocol import Api
from vecbench.commands.explain.figures import comparisons
from vecbench.commands.run.findings import conclusion
from vecbench.model import Run
from vecbench.model.settings import SETTINGS
from vecbench.plan.builtin import SUITES
from vecbench.report.sections import make_sections
from vecbench.report.wording import listed, with_interval
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.training import figures
from vecbench.training.records import Phase, TrainingRun

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "results" / "reference"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("results/studies/*.md"))]


def _table(rows: list[dict[str, str]]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def _study(name: str) -> str:
    study, _, wanted = name.partition("/")
    stored = json.loads((ROOT / "results" / "studies" / f"{study}.json").read_text(encoding="utf-8"))
    chosen = [stored[wanted]] if wanted else list(stored.values())
    command = f"make {study} ARGS={wanted}" if wanted else f"make {study}"
    machines = listed(list(dict.fromkeys(part["machine"] for part in chosen)))
    return f"{_table([row for part in chosen for row in part['rows']])}\n\nFrom `{command}`, on {machines}."


def _settings() -> str:
    rows = [
        {
            "Key": f"`{key}`",
            "Flag": f"`{own.flag}`" if own.form else "",
            "Default": own.default_text(),
            "Meaning": own.meaning,
        }
        for key, own in SETTINGS.items()
    ]
    return _table(rows)


def _backends() -> str:
    built_in = {
        name: registry.get(name) for name, place in registry.locations().items() if place.startswith("vecbackends.")
    }
    rows = [
        {
            "Name": f"`{name}`",
            "What it is": backend.summary,
            "`tune --for`": ", ".join(api for api in Api if backend.code and registry.get(name, api).api is api),
            "`backend_kwargs`": ", ".join(f"`{option}`" for option in sorted(backend.options)),
        }
        for name, backend in built_in.items()
    ]
    return _table(rows)


def _suites() -> str:
    return f"`vecbench list` says what each measures: {listed([f'`{name}`' for name in SUITES])}."


def _answer_for_pong() -> str:
    run = store.read(REFERENCE)
    (section,) = [each for each in make_sections(run, make_rows(run)) if "Pong" in each.env]
    headline, *rest = conclusion(run, section)
    return "\n".join(["```text", section.title, headline, *(f"- {line}" for line in rest), "```"])


def _training() -> str:
    rows = []
    for folder in sorted(REFERENCE.glob("explain-*")):
        run = store.read_as(TrainingRun, folder)
        ((reference, *others),) = comparisons(run)
        name = f"{run.learner.algo.upper()} on {reference.case.env}"
        row = {
            "Training": f"[{name}](../reference/{folder.name}/explain.md)",
            "Share spent stepping": f"{figures.share(reference.watch, Phase.ENV):.0%}",
            "Most to gain": f"{figures.most_gain(reference.watch).value:.2f}x",
        }
        for own in others:
            gain, alone = own.gain(reference), own.stepping_rate / reference.stepping_rate
            row[f"`{own.case.backend}` steps"] = f"{alone:.2f}x"
            row[f"`{own.case.backend}` trains"] = with_interval(gain, ratio=True) if gain else ""
        rows.append(row)
    return _table(rows)


def _compared(suite: str, rows: Callable[[Run], parts.Rows]) -> str:
    run = store.read(REFERENCE / suite)
    source = f"[`make bench SUITE={suite}`](../reference/{suite}/report.md)"
    return f"{_table(list(rows(run)))}\n\nFrom {source}, on {run.machine.cpu} with {run.machine.budget.cpus:g} CPUs."


WRITERS: dict[str, Callable[[], str]] = {
    "settings": _settings,
    "backends": _backends,
    "suites": _suites,
    "answer": _answer_for_pong,
    "training": _training,
    "rivals": lambda: _compared("rivals", leads.sharded_over),
    "rivals-async": lambda: _compared("rivals", leads.asynchronous_over),
    "uneven": lambda: _compared("uneven", lambda run: leads.over(run, "bare", "Over the ceiling")),
    "uneven-gain": lambda: _compared("uneven", lambda run: leads.over(run, "sharded", "Over `sharded`")),
}


def filled_in(text: str) -> str:
    def write(found: re.Match[str]) -> str:
        return f"{found[1]}\n{WRITERS[found[2]]() if found[2] in WRITERS else _study(found[2])}\n<!-- end -->"

    return re.sub(r"^(<!-- generated: (\S+) -->)$.*?<!-- end -->", write, text, flags=re.DOTALL | re.MULTILINE)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled_in(page.read_text(encoding="utf-8")), encoding="utf-8")
