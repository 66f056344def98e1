"""How a run looks in a notebook, while it is measured and afterwards."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

from vecbench.commands import findings_module
from vecbench.measure.progress import Countdown, Progress
from vecbench.report import html, table
from vecbench.report.answer import answer
from vecbench.report.document import Block, Bullets, Chart, Heading, Paragraph, Tone
from vecbench.report.notes import failures_and_warnings, run_warnings
from vecbench.report.sections import make_sections
from vecbench.report.wording import time_left
from vecbench.stats.rows import make_rows
from vecbench.storage import store

_REDRAW_S = 1.0
_CHARTS = [
    Chart("overview", "Each backend at its best setting"),
    Chart("explain", "Where training time goes"),
    Chart("breakdown", "Where the step loop's time goes"),
]


class _Bar(Countdown):
    """Plain HTML, which needs no widget extension."""

    def __init__(self) -> None:
        super().__init__()
        self._handle: Any = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)
        self._drawn_s = 0.0

    def begin(self, label: str, estimate_s: float = 0) -> None:
        super().begin(label, estimate_s)
        self.tick()

    def tick(self) -> None:
        if (now_s := time.monotonic()) - self._drawn_s < _REDRAW_S:
            return
        self._drawn_s, spent_s, left_s = now_s, now_s - self.start_s, self.left_s()
        text = f"{self.label} {time_left(left_s, is_limit=self.ends_s is not None)}"
        done = "" if left_s is None else f' value="{spent_s / (spent_s + left_s + 1):.3f}"'
        self._handle.update({"text/plain": text, "text/html": f"<progress{done}></progress> {escape(text)}"}, raw=True)

    def clear(self) -> None:
        self._handle.update({"text/plain": "", "text/html": ""}, raw=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """It shows nothing outside a notebook's kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
    if getattr(shell, "kernel", None) is None:
        yield Progress()
        return
    bar = _Bar()
    try:
        yield bar
    finally:
        bar.clear()


def as_html(folder: Path) -> str:
    """The answer and the table for each env, and the run's main chart."""
    run, blocks = store.read(folder), list[Block]()
    conclusion = getattr(findings_module(folder), "conclusion", answer)
    for section in make_sections(run, make_rows(run)):
        headline, *sentences = conclusion(run, section)
        blocks += [Heading(section.title, 4), Paragraph(headline, Tone.LEAD), Bullets(sentences)]
        blocks += [table.best_table(run, section), *failures_and_warnings(run, section)]
    blocks += [*run_warnings(run), *(chart for chart in _CHARTS if (folder / f"{chart.stem}.svg").is_file())]
    return html.render_part(blocks, [folder])
