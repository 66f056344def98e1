"""`vecbench.run` and `vecbench.load`."""

from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import summary_frame


@dataclass(frozen=True, eq=False)
class Results:
    """`folder` is where the run is stored. `summary` has one row a case, with the columns of summary.csv."""

    folder: Path
    summary: pd.DataFrame = field(repr=False)


def load(folder: str | PathLike[str]) -> Results:
    """Read the run stored in `folder`, finished or not. Raises `InputError` if there is none."""
    path = store.folder_of(Path(folder))
    stored = store.read(path)
    return Results(path, summary_frame(stored, make_rows(stored)))


def run(
    suite: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> Results:
    """Do what `vecbench run` does, without printing.

    `suite` is a built-in name or a TOML file. `settings` are a suite's keys, and replace those of `suite`:

        vecbench.run(envs=["CartPole-v1"], backends=["dummy", "envpool"], num_envs=[4, 8])

    Raises `InputError` for bad input. A case that fails doesn't raise: see the `status` column.
    """
    from vecbench.commands.run import pipeline
    from vecbench.commands.run.findings import publish
    from vecbench.commands.run.resuming import open_run

    given = {key: value for key, value in settings.items() if value is not None}
    folder = None if out is None else Path(out).expanduser()
    folder = pipeline.measure(*open_run(None if suite is None else fspath(suite), given, folder, resume))
    publish(folder)
    return load(folder)
