"""`vecbench.run` and `vecbench.load`."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from vecbench.results import store
from vecbench.results.loaded import Results, write_csv


def load(folder: str | PathLike[str]) -> Results:
    """Read the run stored in `folder`, finished or not. Raises `InputError` if there is none."""
    path = Path(folder).expanduser()
    path = path.parent if path.name == store.RUN_FILE and path.is_file() else path
    return Results(path, store.read(path))


def publish(folder: str | PathLike[str]) -> Results:
    """Write summary.csv, the charts and the pages from what is stored."""
    from vecbench.report.pages import write_report
    from vecbench.report.sections import make_sections

    results = load(folder)
    write_csv(results)
    write_report(results.folder, results._run, make_sections(results._run, results._rows))
    return results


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
    from vecbench import runner

    given = {key: value for key, value in settings.items() if value is not None}
    folder = None if out is None else Path(out).expanduser()
    return publish(runner.measure(*runner.open_run(None if suite is None else fspath(suite), given, folder, resume)))
