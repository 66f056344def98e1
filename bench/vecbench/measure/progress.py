"""Hears how the work is going, and estimates the time left."""

import time

_PRIOR_S = 20.0  # How much work it takes before the pace so far counts as much as the estimates.


class Progress:
    """Hears how the work is going. This base class shows nothing."""

    def expect(self, total_s: float) -> None:
        """The work from now on is estimated at this many seconds."""

    def end_at(self, ends_s: float) -> None:
        """The work will end then, on the monotonic clock."""

    def begin(self, label: str, estimate_s: float = 0) -> None:
        """The previous piece of work is done, and this one starts."""

    def note(self, text: str) -> None:
        """The user should know this, once."""

    def tick(self) -> None:
        """Now is a good moment to redraw."""


class Countdown(Progress):
    """With `ends_s`, on the monotonic clock, the time left is what remains until then."""

    def __init__(self, ends_s: float | None = None) -> None:
        self.ends_s, self.label = ends_s, ""
        self.start_s = self._begun_s = time.monotonic()
        self._total_s = self._done_s = self._current_s = 0.0

    def expect(self, total_s: float) -> None:
        self.start_s = self._begun_s = time.monotonic()
        self._total_s, self._done_s, self._current_s = total_s, 0, 0

    def end_at(self, ends_s: float) -> None:
        self.ends_s = ends_s

    def begin(self, label: str, estimate_s: float = 0) -> None:
        self._done_s += self._current_s
        self.label, self._current_s, self._begun_s = label, estimate_s, time.monotonic()

    def left_s(self) -> float | None:
        now_s = time.monotonic()
        if self.ends_s is not None:
            return max(0, self.ends_s - now_s)
        if not self._total_s:
            return None
        pace = (self._begun_s - self.start_s + _PRIOR_S) / (self._done_s + _PRIOR_S)
        return max(0, pace * (self._total_s - self._done_s) - min(now_s - self._begun_s, pace * self._current_s))
