"""A stored run, as `vecbench.run` and `vecbench.load` return it."""

from pathlib import Path

import pandas as pd

from vecbench.measure.records import Run
from vecbench.results import store
from vecbench.results.rows import columns, make_rows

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


class Results:
    """`folder` is where the run is stored. `summary` has one row a case, with the columns of summary.csv."""

    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder
        self._run, self._rows = run, make_rows(run)
        frame = pd.DataFrame([columns(run, row) for row in self._rows])
        self.summary = frame.astype(
            {name: "Int64" if name in _COUNTS else float for name in frame if name not in _TEXT}
        )

    def __repr__(self) -> str:
        return f"<Results of {len(self.summary)} cases in {self.folder}>"


def write_csv(results: Results) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    frame = results.summary.copy()
    for name in _TEXT:
        frame[name] = [f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text for text in frame[name]]
    store.write_text(results.folder / "summary.csv", frame.to_csv(index=False, float_format="%.8g"))
