"""The pipeline of `vecbench compare`."""

from contextlib import suppress
from pathlib import Path

from vecbench.commands.compare import unpaired
from vecbench.commands.compare.trend import draw_trend
from vecbench.errors import InputError
from vecbench.model import Run
from vecbench.plan.tolerances import Tolerances
from vecbench.report.changes import publish_comparison
from vecbench.report.document import Document
from vecbench.storage import store
from vecbench.storage.folders import RESULTS, derived_folder

DEFAULT_FOLDER = RESULTS / "compare"


def _read_runs(paths: list[Path]) -> list[Run]:
    """Two in the order given. More are taken for a pattern such as results/*, and put in the order of time."""
    folders = list(map(store.folder_of, paths))
    if len(folders) > 2:
        distinct = dict.fromkeys(folder.resolve() for folder in folders)
        folders = [folder for folder in distinct if (folder / store.RUN_FILE).exists() or not folder.exists()]
    if len(folders) < 2:
        raise InputError("Give two runs, the baseline first: vecbench compare results/before results/after")
    runs = list(map(store.read, folders))
    return runs if len(paths) == 2 else sorted(runs, key=lambda run: run.started)


def _open_folder(out: Path | None) -> Path:
    """An earlier comparison in it is replaced, since it holds no measurement."""
    folder = derived_folder(out or DEFAULT_FOLDER)
    if (folder / "gate.json").exists():
        for name in ("gate.png", "gate.svg", "trend.png", "trend.svg"):
            with suppress(OSError):
                (folder / name).unlink()
    return folder


def compare_runs(paths: list[Path], tolerances: Tolerances, out: Path | None, **switches: bool) -> Document:
    """`switches` are those of `unpaired.compare`."""
    runs = _read_runs(paths)
    result, folder = unpaired.compare(runs[-2], runs[-1], tolerances, **switches), _open_folder(out)
    return publish_comparison(folder, result, draw_trend(folder, runs) if len(runs) > 2 else None)
