"""Runs the parts of a study, and stores the rows that they yield in results/studies/ for `make docs`."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from vecbench.host.budget import read_budget
from vecbench.host.machine import describe_machine

FOLDER = Path(__file__).parents[2] / "results" / "studies"
Rows = Iterator[dict[str, str]]
"""The rows of a table, each by its columns' headings."""


def store(part: str, rows: Rows) -> None:
    """The rows replace those that this part of the running study gave before."""
    path, machine, kept = FOLDER / f"{Path(sys.argv[0]).stem}.json", describe_machine(read_budget()), []
    for row in rows:
        print(" ", "; ".join(f"{heading}: {cell}" for heading, cell in row.items()), flush=True)
        kept.append(row)
    stored = json.loads(path.read_text()) if path.exists() else {}
    stored[part] = {"machine": f"{machine.cpu} with {machine.budget.cpus:g} CPUs", "rows": kept}
    path.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


def main(*parts: Callable[[], Rows]) -> None:
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown part {min(unknown)!r}. Choose from: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        print(f"{name}: {by_name[name].__doc__}", flush=True)
        store(name, by_name[name]())
