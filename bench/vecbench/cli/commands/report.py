from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vecbench.cli.exits import finish
from vecbench.commands import findings_module
from vecbench.errors import Exit, InputError
from vecbench.report.sections import only_backends
from vecbench.storage import store
from vecbench.storage.folders import RESULTS, derived_folder


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="A run's folder, or several.")],
    backend: Annotated[list[str] | None, typer.Option(metavar="LIST", help="Show only these backends.")] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Write each chart as a PDF too.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: DIR, DIR/selection with --backend, or results/side-by-side."),
    ] = None,
) -> None:
    """Draw a stored run's table, charts and pages again, or put several runs on one chart."""
    from vecbench.report import side_by_side  # Only now, so that --help needs no matplotlib.
    from vecbench.report.style import Output

    if len(folders) > 1:
        runs = side_by_side.read_runs(list(map(store.folder_of, folders)))
        bars = side_by_side.best_bars(runs, backend)
        finish(side_by_side.publish(runs, bars, Output(derived_folder(out or RESULTS / side_by_side.STEM), pdf)))
    findings = findings_module(folder := store.folder_of(folders[0]))
    if not (backend or pdf or out):
        document = findings.publish(folder)
    elif hasattr(findings, "publish_selection"):
        only_backends(store.read(folder), backend)  # A wrong name is refused before a folder is made.
        # A report of some backends goes to a folder of its own, so that the run's stays whole.
        target = derived_folder(out or folder / "selection") if out or backend else folder
        document = findings.publish_selection(folder, backend, Output(target, pdf))
    else:
        raise InputError(f"--backend, --pdf and --out don't apply to a run of `vecbench {store.read(folder).command}`.")
    finish(replace(document, exit_code=Exit.FINE))
