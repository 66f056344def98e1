"""Progress with the time left: a bar on a terminal, plain lines elsewhere."""

import time
from typing import Self

from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from vecbench.measure.progress import Countdown
from vecbench.report.document import shareable
from vecbench.report.terminal import make_console
from vecbench.report.wording import time_left

_REDRAW_S = 0.5


class Display(Countdown):
    """It has no thread of its own: it draws between slices and during long waits, when the scheduler ticks."""

    def __init__(self, ends_s: float | None = None) -> None:
        super().__init__(ends_s)
        self._console = console = make_console(stderr=True)
        self._drawn_s, self._notes = self.start_s, set[str]()
        label = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=44))
        columns = (label, BarColumn(bar_width=None), TextColumn("{task.fields[left]}"))
        self._bar = Bar(
            *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_interactive
        )
        self._task = self._bar.add_task("", total=None, left="")

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def _left_text(self) -> str:
        return time_left(self.left_s(), is_limit=self.ends_s is not None)

    def begin(self, label: str, estimate_s: float = 0) -> None:
        label = shareable(label)
        is_new = label != self.label
        super().begin(label, estimate_s)
        if self._console.is_interactive:
            self._draw()
        elif is_new:
            self._console.print(f"{label} ({left})" if (left := self._left_text()) else label)

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self._console.print(shareable(text))

    def tick(self) -> None:
        if self._console.is_interactive and time.monotonic() - self._drawn_s > _REDRAW_S:
            self._draw()

    def _draw(self) -> None:
        self._drawn_s = time.monotonic()
        spent_s, left_s = self._drawn_s - self.start_s, self.left_s()
        total_s = None if left_s is None else spent_s + left_s + 1
        self._bar.update(
            self._task, description=self.label, completed=spent_s, total=total_s, left=self._left_text(), refresh=True
        )
