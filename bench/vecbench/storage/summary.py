"""A run's rows as a DataFrame, and as summary.csv."""

from pathlib import Path

import pandas as pd

from vecbench.model import Run
from vecbench.stats.figures import Row
from vecbench.stats.rows import columns
from vecbench.storage import store

_COUNTS = ("num_envs", "workers", "frame_skip", "rounds", "ranked", "steps", "calls", "episodes")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary_frame(run: Run, rows: list[Row]) -> pd.DataFrame:
    frame = pd.DataFrame([columns(run, row) for row in rows])
    numbers = [name for name in frame if not isinstance(frame[name].iloc[0], str)]
    return frame.astype({name: "Int64" if name in _COUNTS else float for name in numbers})


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell

    texts = {name: frame[name].map(as_text) for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])}
    store.write_text(path, frame.assign(**texts).to_csv(index=False, float_format="%.8g", lineterminator="\n"))


def write_csv(folder: Path, run: Run, rows: list[Row]) -> None:
    write_table(folder / "summary.csv", summary_frame(run, rows))
