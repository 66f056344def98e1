"""A run's rows as a DataFrame, and as summary.csv."""

from pathlib import Path

import pandas as pd

from vecbench.measure.records import Run
from vecbench.results import store
from vecbench.results.figures import Row
from vecbench.results.rows import columns

_TEXT = (
    "case_id",
    "env",
    "env_options",
    "backend",
    "backend_options",
    "start_method",
    "status",
    "reason",
    "warnings",
    "reference",
)
_COUNTS = ("num_envs", "workers", "frame_skip", "rounds", "steps", "calls", "episodes")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary_frame(run: Run, rows: list[Row]) -> pd.DataFrame:
    frame = pd.DataFrame([columns(run, row) for row in rows])
    return frame.astype({name: "Int64" if name in _COUNTS else float for name in frame if name not in _TEXT})


def write_csv(folder: Path, run: Run, rows: list[Row]) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    frame = summary_frame(run, rows)
    for name in _TEXT:
        frame[name] = [f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text for text in frame[name]]
    store.write_text(folder / "summary.csv", frame.to_csv(index=False, float_format="%.8g"))
