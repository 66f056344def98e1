"""Tables of how backends compare in a stored run, each figure from turns that the two took side by side."""

from collections.abc import Callable

import parts
from vecbench.model import Case, Run, grouped
from vecbench.report.sections import make_sections
from vecbench.report.wording import with_interval
from vecbench.stats import selection
from vecbench.stats.ranking import best_setting
from vecbench.stats.rows import make_rows


def _best_cases(run: Run) -> dict[str, dict[str, Case]]:
    """For each env and size, each backend at its fastest among the settings that have the CPUs they need."""
    found = {}
    for section in make_sections(run, make_rows(run)):
        for size, rows in grouped(section.measured, lambda row: row.case.num_envs).items():
            by_name = grouped(rows, lambda row: row.case.contender)
            found[f"{section.title}, {size} envs"] = {
                name: best_setting([row for row in own if not run.lacks_cpus(row.case)] or own).case
                for name, own in by_name.items()
            }
    return found


def _rows(run: Run, heading: str, pair: Callable[[Case, dict[str, Case]], tuple[Case, Case] | None]) -> parts.Rows:
    table: dict[str, dict[str, str]] = {}
    for column, cases in _best_cases(run).items():
        for name, case in cases.items():
            if (two := pair(case, cases)) and two[0] != two[1] and (ratio := selection.share(run, *two)):
                cell = f"It needs {case.workers + 1} CPUs" if run.lacks_cpus(case) else with_interval(ratio, ratio=True)
                table.setdefault(f"`{name}`", {})[column] = cell
    for name, cells in table.items():
        yield {heading: name, **cells}


def sharded_over(run: Run) -> parts.Rows:
    """How many times as fast `sharded` is as each other backend in lockstep.

    One that must leave a CPU to its caller is set against `sharded` with as few workers.
    """

    def pair(case: Case, best: dict[str, Case]) -> tuple[Case, Case] | None:
        ours = (own for own in run.plan.cases if own.contender == "sharded" and own.peers == case.peers)
        equal = [own for own in ours if own.workers == case.workers and run.interfaces[case.backend].caller_spins]
        return (equal[0] if equal else best["sharded"], case) if run.is_ranked(case) else None

    return _rows(run, "`sharded` over", pair)


def asynchronous_over(run: Run) -> parts.Rows:
    return _rows(
        run, "`sharded-async` over", lambda case, cases: (cases["sharded-async"], case) if case.batch_size else None
    )


def over(run: Run, other: str, heading: str) -> parts.Rows:
    """Each backend's rate over that of `other`."""
    return _rows(run, heading, lambda case, cases: (case, cases[other]))
