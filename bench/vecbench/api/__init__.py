"""`vecbench.run`, `vecbench.tune` and `vecbench.load`."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd

from vecbench.errors import InputError, unknown
from vecbench.stats.rows import make_rows
from vecbench.storage import store
from vecbench.storage.summary import summary_frame


@dataclass(frozen=True, eq=False)
class Results:
    """`folder` is where the run is stored. `summary` has one row a case, with the columns of summary.csv."""

    folder: Path
    summary: pd.DataFrame = field(repr=False)

    @property
    def recommendation(self) -> dict[str, Any] | None:
        """The row that `tune` recommends, if it is such a run."""
        path = self.folder / "recommendation.json"
        return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None

    def _repr_html_(self) -> str:
        from vecbench.api.notebook import as_html

        return as_html(self.folder)


def load(folder: str | PathLike[str]) -> Results:
    """Read the run stored in `folder`, finished or not. Raises `InputError` if there is none."""
    path = store.folder_of(Path(folder))
    stored = store.read(path)
    return Results(path, summary_frame(stored, make_rows(stored)))


def run(
    suite: str | PathLike[str] | Callable[..., Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    **settings: Any,
) -> Results:
    """Do what `vecbench run` does. It prints nothing, except that a notebook shows its progress.

    `suite` is a built-in name, a TOML file, or a callable that makes an env.
    `settings` are a suite's keys, and replace those of `suite`:

        vecbench.run(envs=["CartPole-v1"], backends=["dummy", "envpool"], num_envs=[4, 8])

    An env, a wrapper or the actions may be a callable, such as a lambda or a class from a notebook's cell.
    Raises `InputError` for bad input. A case that fails doesn't raise: see the `status` column.
    """
    from vecbench.api import callables, notebook
    from vecbench.commands.run import pipeline
    from vecbench.commands.run.findings import publish
    from vecbench.commands.run.resuming import open_run

    if callable(suite):
        suite, settings = None, settings | {"envs": suite}
    with callables.carried(settings) as given, notebook.progress() as progress:
        opened = open_run(None if suite is None else fspath(suite), given, _folder(out), resume)
        folder = pipeline.measure(*opened, progress)
    publish(folder)
    return load(folder)


def tune(
    env: str | Callable[..., Any],
    *,
    trainer: str | None = None,
    budget: float = 120,
    max_memory_mb: float | None = None,
    out: str | PathLike[str] | None = None,
    **settings: Any,
) -> Results:
    """Do what `vecbench tune ENV` does. The result's `recommendation` is None if no backend worked.

    `trainer` is "sb3" or "gymnasium". `env` and `settings` are as for `run`, and a list limits the search.
    """
    from vecbackends.protocol import Api
    from vecbench.api import callables, notebook
    from vecbench.commands.tune import pipeline
    from vecbench.commands.tune.findings import publish
    from vecbench.measure.tuning import Goal

    if trainer is not None and trainer not in list(Api):
        raise unknown("trainer", str(trainer), list(Api))
    if max_memory_mb is not None and not max_memory_mb > 0:
        raise InputError("max_memory_mb must be above 0.")
    started_s = time.monotonic()
    with callables.carried(settings | {"envs": env, "budget": budget}) as given, notebook.progress() as progress:
        api = pipeline.choose_trainer(Api(trainer) if trainer else None, given.get("backends"))
        planned = pipeline.plan_search(given["envs"], given, api)
        goal = Goal(planned.plan.budget_s or pipeline.BUDGET_S, max_memory_mb, started_s, api)
        progress.end_at(started_s + goal.budget_s)
        folder = pipeline.tune(planned, goal, _folder(out), progress)
    publish(folder)
    return load(folder)


def _folder(out: str | PathLike[str] | None) -> Path | None:
    return None if out is None else Path(out).expanduser()
