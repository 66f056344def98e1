"""The timers that scripts.py puts into a script, as its author might. They use nothing of vecbench."""

import gc
import os
import sys
import zlib
from collections.abc import Callable
from multiprocessing.connection import Client
from time import perf_counter
from typing import Any

ADDRESS_VARIABLE = "HAND_TIMERS"


def _weights() -> int:
    """A checksum of all that the script's optimizers train."""
    optimizers = [own for own in gc.get_objects() if issubclass(type(own), sys.modules["torch"].optim.Optimizer)]
    tensors = [own for optimizer in optimizers for group in optimizer.param_groups for own in group["params"]]
    return sum(zlib.crc32(own.detach().cpu().numpy().tobytes()) for own in tensors)


class Timers:
    """After each turn it sends the study the turn's time and the envs' part, and is told how many calls come next."""

    def __init__(self) -> None:
        self._study = Client(os.environ[ADDRESS_VARIABLE])
        self._calls_left, self._start_s, self._env_s = 0, perf_counter(), 0.0
        self._is_inside = False

    def _end_turn(self) -> None:
        self._study.send((perf_counter() - self._start_s, self._env_s))
        self._calls_left = self._study.recv()
        if not self._calls_left:
            self._study.send(_weights())
            sys.exit()
        self._start_s, self._env_s = perf_counter(), 0.0

    def around(self, method: Callable[..., Any], *, is_step: bool) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if self._is_inside:
                return method(*arguments, **keywords)
            if is_step and not self._calls_left:
                self._end_turn()
            self._is_inside, start_s = True, perf_counter()
            result = method(*arguments, **keywords)
            self._env_s += perf_counter() - start_s
            self._is_inside, self._calls_left = False, self._calls_left - is_step
            return result

        return timed


def add_timers(env: Any, step: str = "step") -> Any:
    timers = Timers()
    for name in (step, "reset"):
        setattr(env, name, timers.around(getattr(env, name), is_step=name == step))
    return env
