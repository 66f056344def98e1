"""A script's side of taking turns: it ends each with a line on stdout, and goes on at a line on stdin."""

import math
import os
from time import perf_counter

VARIABLE = "VECBENCH_TAKES_TURNS"
"""The script's first Python removes it, so that no Python which an env starts takes turns too."""
_TURN_S = 0.2


class Turns:
    """It keeps both streams from the script, which prints to stderr, and from the script's children.

    The first turn ends with the first step.
    """

    def __init__(self) -> None:
        self._from_runner, self._to_runner = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
        self.ends_s = 0.0
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if hasattr(os, "register_at_fork"):  # Or the runner would not hear of this process's end.
            os.register_at_fork(after_in_child=self._leave)

    def _leave(self) -> None:
        self._to_runner.close()
        self.ends_s = math.inf

    def wait_for_next(self) -> None:
        self._to_runner.write(b"\n")
        has_more = self._from_runner.read(1)
        self.ends_s = perf_counter() + _TURN_S if has_more else math.inf
