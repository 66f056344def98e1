"""A fixed piece of work that tells how fast the machine itself is. It runs none of the measured code."""

import time


class Yardstick:
    def __init__(self) -> None:
        self._times_s: list[float] = []

    def measure(self) -> None:
        """This takes about a millisecond."""
        start_s = time.perf_counter()
        sum(len(str(number)) for number in range(10_000))
        self._times_s.append(time.perf_counter() - start_s)

    @property
    def mean_s(self) -> float | None:
        return round(sum(self._times_s) / len(self._times_s), 9) if self._times_s else None
