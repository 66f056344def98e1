"""The timers that scripts.py puts into a script, as its author might. They use nothing of vecbench."""

import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Client
from time import perf_counter
from typing import Any

ADDRESS_VARIABLE, CALLS_A_TURN = "HAND_TIMERS", 128


class Timers:
    """After each turn it sends the study the turn's time and the envs' part, and waits to be told to go on."""

    def __init__(self) -> None:
        self._study = Client(os.environ[ADDRESS_VARIABLE])
        self._calls, self._start_s, self._env_s = 0, perf_counter(), 0.0

    def around(self, step: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            if self._calls % CALLS_A_TURN == 0:
                self._study.send((perf_counter() - self._start_s, self._env_s))
                if not self._study.recv():
                    sys.exit()
                self._start_s, self._env_s = perf_counter(), 0.0
            start_s = perf_counter()
            result = step(*arguments)
            self._calls, self._env_s = self._calls + 1, self._env_s + perf_counter() - start_s
            return result

        return timed


def add_timers(env: Any) -> Any:
    """For a serial vector env, all of whose work is in one method."""
    name = "step_wait" if hasattr(env, "step_wait") else "step"
    setattr(env, name, Timers().around(getattr(env, name)))
    return env
