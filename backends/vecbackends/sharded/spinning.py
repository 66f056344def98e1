"""Waits for the other side by polling first, for as long as that pays."""

from collections.abc import Callable
from time import perf_counter

from vecbackends.process import system

Sleep = Callable[[float | None], object]
"""Waits for so many seconds, or for ever if it gets None, and says whether something has come."""
SPIN_S = 0.005
"""Waking a process on another CPU costs tens of microseconds or more, which is a whole step of a cheap env."""
_SPIN_TRIES = 8
_DISPLACED_S = 0.0005
"""A turn of the loop that takes this long has lost its CPU to another process."""
_RECURS_S, _RECURS_POLLS = 0.01, 4
"""Losing the CPU again within this time, or before so many waits have ended by polling, is no accident."""
_LEAST_REST_S, _REST_GROWTH, _MOST_REST_S = 0.002, 8, 0.25


class Spinner:
    """`has_come` looks without waiting."""

    def __init__(self, has_come: Callable[[], object], sleep: Sleep) -> None:
        self._has_come = has_come
        self._sleep = sleep
        self._tries_left = _SPIN_TRIES
        self._spin_again_s = 0.0
        self._rest_s = 0.0
        self._polls = _RECURS_POLLS
        """How many waits have ended by polling since it last lost its CPU."""

    def wait(self, timeout_s: float | None) -> object:
        """A `Sleep` that spins first, unless that has been in vain several times."""
        now_s = perf_counter()
        if now_s < self._spin_again_s:
            return self._sleep(timeout_s)
        until_s = now_s + SPIN_S
        while self._tries_left and now_s < until_s:
            if self._has_come():
                self._tries_left = _SPIN_TRIES
                self._polls += 1
                return True
            system.yield_cpu()  # Anything else that wants this CPU gets it.
            before_s, now_s = now_s, perf_counter()
            if now_s - before_s > _DISPLACED_S and self._backs_off(before_s, now_s):
                break
        has_come = self._sleep(timeout_s)
        self._tries_left = _SPIN_TRIES if perf_counter() < until_s else max(0, self._tries_left - 1)
        return has_come

    def _backs_off(self, lost_s: float, back_s: float) -> bool:
        """A sleeper gets its CPU back much sooner. So if this recurs, sleep, and for longer each time."""
        recurs = lost_s < self._spin_again_s + _RECURS_S or self._polls < _RECURS_POLLS
        self._polls = 0
        self._rest_s = min(max(_REST_GROWTH * self._rest_s, _LEAST_REST_S), _MOST_REST_S) if recurs else 0.0
        self._spin_again_s = back_s + self._rest_s
        return recurs
