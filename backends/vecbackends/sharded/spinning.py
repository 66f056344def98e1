"""Waits for the other side by polling first, for as long as that pays."""

from collections.abc import Callable
from time import perf_counter

from vecbackends.process import system

SPIN_S = 0.001
"""Waking a sleeping process costs tens of microseconds or more, which is a whole step of a cheap env."""
_SELFISH_S, _SPIN_TRIES = 50e-6, 8
_RECURS_S, _MOST_REST_S = 0.01, 0.25


class Spinner:
    """`has_come` looks without waiting. `sleep` waits for so many milliseconds, or for ever if it gets None."""

    def __init__(self, has_come: Callable[[], object], sleep: Callable[[float | None], object], spins: bool) -> None:
        self._has_come, self._sleep = has_come, sleep
        self._spins, self._tries_left = spins, _SPIN_TRIES
        self._spin_again_s, self._rest_s = 0.0, SPIN_S

    def wait(self, timeout_ms: float | None) -> bool:
        """Whether something has come. It spins first, unless that has been in vain several times."""
        if not self._spins or (now_s := perf_counter()) < self._spin_again_s:
            return bool(self._sleep(timeout_ms))
        has_come, until_s, polite_s = self._has_come, now_s + SPIN_S, now_s + _SELFISH_S
        while self._tries_left and now_s < until_s:
            if has_come():
                self._tries_left = _SPIN_TRIES
                return True
            if (now_s := perf_counter()) > polite_s:
                system.yield_cpu()  # Anything else that wants this core gets it.
                if perf_counter() - now_s > SPIN_S / 2:
                    self._back_off(now_s)
                    break
        ready = bool(self._sleep(timeout_ms))
        self._tries_left = _SPIN_TRIES if perf_counter() < until_s else max(0, self._tries_left - 1)
        return ready

    def _back_off(self, now_s: float) -> None:
        """Something did want it. A sleeper gets its core back much sooner, so sleep, for longer if this recurs."""
        recurs = now_s < self._spin_again_s + _RECURS_S
        self._rest_s = min(2 * self._rest_s, _MOST_REST_S) if recurs else SPIN_S
        self._spin_again_s = perf_counter() + self._rest_s
