"""A script's side of taking turns: it ends each with a line on stdout, and goes on at a line on stdin."""

import math
import os
from time import perf_counter

_TURN_S = 0.2


class Turns:
    """What the script itself prints goes to stderr. Its first turn ends with its first step."""

    def __init__(self) -> None:
        self._to_runner, self.ends_s = os.dup(1), 0.0
        os.dup2(2, 1)

    def wait_for_next(self) -> None:
        os.write(self._to_runner, b"\n")
        has_more = os.read(0, 1)
        self.ends_s = perf_counter() + _TURN_S if has_more else math.inf
