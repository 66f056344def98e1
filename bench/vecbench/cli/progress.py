"""Progress with the time left: a bar on a terminal, plain lines elsewhere."""

import time
from typing import Self

from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from vecbench.measure.harness import Progress
from vecbench.report.terminal import make_console
from vecbench.report.wording import duration

_REDRAW_S = 0.5
_PRIOR_S = 20.0  # How much work it takes before the pace so far counts as much as the estimates.


class Display(Progress):
    """It has no thread of its own: it draws between slices and during long waits, when the scheduler ticks.

    With `ends_s`, on the monotonic clock, the time left is what remains until then.
    """

    def __init__(self, ends_s: float | None = None) -> None:
        console = make_console(stderr=True)
        self._console, self._ends_s = console, ends_s
        self._label = ""
        self._start_s = self._drawn_s = self._begun_s = time.monotonic()
        self._total_s = self._done_s = self._current_s = 0.0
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

    def expect(self, total_s: float) -> None:
        self._start_s = self._begun_s = time.monotonic()
        self._total_s, self._done_s, self._current_s = total_s, 0, 0

    def end_at(self, ends_s: float) -> None:
        self._ends_s = ends_s

    def _left_s(self) -> float | None:
        now_s = time.monotonic()
        if self._ends_s is not None:
            return max(0, self._ends_s - now_s)
        if not self._total_s:
            return None
        pace = (self._begun_s - self._start_s + _PRIOR_S) / (self._done_s + _PRIOR_S)
        return max(0, pace * (self._total_s - self._done_s) - min(now_s - self._begun_s, pace * self._current_s))

    def _left_text(self) -> str:
        left_s = self._left_s()
        return "" if left_s is None else f"{'about' if self._ends_s is None else 'at most'} {duration(left_s)} left"

    def begin(self, label: str, estimate_s: float = 0) -> None:
        self._done_s += self._current_s
        self._current_s, self._begun_s = estimate_s, time.monotonic()
        is_new, self._label = label != self._label, label
        if self._console.is_interactive:
            self._draw()
        elif is_new:
            self._console.print(f"{label} ({left})" if (left := self._left_text()) else label)

    def tick(self) -> None:
        if self._console.is_interactive and time.monotonic() - self._drawn_s > _REDRAW_S:
            self._draw()

    def _draw(self) -> None:
        self._drawn_s = time.monotonic()
        spent_s, left_s = self._drawn_s - self._start_s, self._left_s()
        total_s = None if left_s is None else spent_s + left_s + 1
        self._bar.update(
            self._task, description=self._label, completed=spent_s, total=total_s, left=self._left_text(), refresh=True
        )
