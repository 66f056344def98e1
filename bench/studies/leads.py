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
    """For each env and size, each backend at its fastest."""
    found = {}
    for section in make_sections(run, make_rows(run)):
        for size, rows in grouped(section.measured, lambda row: row.case.num_envs).items():
            by_name = grouped(rows, lambda row: row.case.contender)
            found[f"{section.title}, {size} envs"] = {name: best_setting(own).case for name, own in by_name.items()}
    return found


def _rows(run: Run, heading: str, pair: Callable[[Case, dict[str, Case]], tuple[Case, Case] | None]) -> parts.Rows:
    table: dict[str, dict[str, str]] = {}
    for column, cases in _best_cases(run).items():
        for name, case in cases.items():
            if (two := pair(case, cases)) and two[0] != two[1] and (ratio := selection.share(run, *two)):
                table.setdefault(f"`{name}`", {})[column] = with_interval(ratio, ratio=True)
    for name, cells in table.items():
        yield {heading: name, **cells}


def sharded_over(run: Run) -> parts.Rows:
    """How many times as fast `sharded` is as each other backend in lockstep."""
    return _rows(run, "`sharded` over", lambda case, cases: (cases["sharded"], case) if run.is_ranked(case) else None)


def asynchronous_over(run: Run) -> parts.Rows:
    return _rows(
        run, "`sharded-async` over", lambda case, cases: (cases["sharded-async"], case) if case.batch_size else None
    )


def over(run: Run, other: str, heading: str) -> parts.Rows:
    """Each backend's rate over that of `other`."""
    return _rows(run, heading, lambda case, cases: (case, cases[other]))
