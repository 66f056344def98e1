"""A script's side of taking turns. `training/turn_taking.py` is the runner's."""

import json
import math
import os
import socket
from contextlib import suppress

from vecbench.training.watch.messages import TurnTaking


class Turns:
    """It times each turn on the script's own clock, which stands still in between. The first ends with the first step.

    A tick is a step or an update, so two runs that have made as many ticks have done the same work.
    """

    def __init__(self, order: TurnTaking) -> None:
        self._order = order
        self._link: socket.socket | None = None
        self._ticks, self._last_tick = 0, math.inf
        self._latest_s = self._ends_s = 0.0
        self._has_begun = self._has_learned = self._is_learning = self._has_left = False
        self._start_lap()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)

    def _start_lap(self) -> None:
        self._calls = self._updates = 0
        self._env_s = self._collecting_s = self._learning_s = 0.0

    def _leave_to_parent(self) -> None:
        if self._link:
            self._link.close()
            self._has_left = True

    def note_step(self, number: int, now_s: float, spent_s: float) -> bool:
        """Whether the turn is over. The time of other envs is left out."""
        between_s, self._latest_s = now_s - self._latest_s - spent_s, now_s
        if self._order.envs and number not in self._order.envs:
            return False
        if not self._has_begun:
            self._has_begun = True
            return True
        self._calls, self._env_s = self._calls + 1, self._env_s + spent_s
        if self._is_learning:
            self._learning_s += between_s
        else:
            self._collecting_s += between_s
        self._is_learning = False
        return self._tick(now_s)

    def note_update(self, now_s: float) -> bool:
        if not self._has_begun:
            return False
        took_s, self._latest_s, self._is_learning = now_s - self._latest_s, now_s, True
        if not self._has_learned:  # The first update sets the optimizer up, and doesn't count.
            self._has_learned = True
            return False
        self._updates, self._learning_s = self._updates + 1, self._learning_s + took_s
        return self._tick(now_s)

    def _tick(self, now_s: float) -> bool:
        self._ticks += 1
        return not self._has_left and (self._ticks >= self._last_tick or now_s > self._ends_s)

    def wait_for_next(self, waited_for_gpu_s: float) -> None:
        """If the runner has gone, or another process takes the turns, the script runs on."""
        self._learning_s += waited_for_gpu_s * self._is_learning
        self._collecting_s += waited_for_gpu_s * (not self._is_learning)
        lap = [self._calls, self._updates, self._env_s, self._collecting_s, self._learning_s]
        self._start_lap()
        self._has_left, self._latest_s = True, self._latest_s + waited_for_gpu_s
        with suppress(OSError, ValueError):
            if self._link is None:
                self._link = socket.create_connection(self._order.address, timeout=None)
                self._lines = self._link.makefile(buffering=1)
                self._link.sendall(self._order.token)
            self._link.sendall(f"{json.dumps(lap)}\n".encode())
            last_tick, seconds = json.loads(self._lines.readline())
            self._last_tick, self._ends_s, self._has_left = last_tick or math.inf, self._latest_s + seconds, False
