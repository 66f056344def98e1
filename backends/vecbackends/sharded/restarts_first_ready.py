"""Restarts while `send` and `recv` are in use."""

import time
from collections import deque
from contextlib import suppress
from typing import Any

from vecbackends.sharded.errors import Failure, WorkerError
from vecbackends.sharded.first_ready import FirstReadyPool
from vecbackends.sharded.restarts import RestartingPool, failures_in
from vecbackends.sharded.revival import Owed
from vecbackends.sharded.shard import ShardResult


class RestartingFirstReadyPool(FirstReadyPool, RestartingPool):
    """A result that has come stays good, even if its worker dies before `recv` gives it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._failures: dict[int, Failure] = {}
        rows = [(self._kept.progress(index), self.buffers.progress(index)) for index in range(self.num_envs)]
        self._copies = [list(zip(*each, strict=True)) for each in rows]
        self._until_closed.callback(self._copies.clear)  # They hold on to the shared block.

    def _before_stepping(self, ids: list[int]) -> None:
        for index in ids:
            for kept, live in self._copies[index]:
                kept[:] = live

    def _take_reply(self, number: int, succeeded: bool, content: Any) -> None:
        FirstReadyPool._take_reply(self, number, succeeded, content)
        for row, result, _ in content if succeeded else ():
            if type(result[0]) is list or result[2]:
                self._look_into(self.shards[number].start + row, result)

    def _look_into(self, index: int, result: ShardResult) -> None:
        if not (failure := failures_in(result, [index]).get(index)):
            self._loose |= result[2]
            return
        self._ready = deque(own for own in self._ready if own[0] != index)
        if self._allows_restart(failure.error, [index]):
            self._failures[index] = failure
        else:
            self._errors.append(failure.error)

    def _listen(self, waits: bool) -> None:
        try:
            FirstReadyPool._listen(self, waits)
            if not (self._failures or self.workers.lost):
                return
        except WorkerError:
            pass
        self._restart_what_has_failed()

    def _restart_what_has_failed(self) -> None:
        """A worker that lives must first answer for the other envs that it is stepping."""
        failures, lost = self._failures, self.workers.lost
        while failures or lost:
            busy = self._unanswered.keys() - lost.keys()
            due = {index: failure for index, failure in failures.items() if self._homes[index] not in busy}
            if not (due or lost):
                with suppress(WorkerError):
                    FirstReadyPool._listen(self, True)
                continue
            stepping = self._taken.difference(index for index, _ in self._ready)
            for index, result in self._restart_all(due, dict.fromkeys(stepping, "step")).items():
                self._ready.append((index, result))
                failures.pop(index, None)

    def _restart(
        self, number: int, failures: dict[int, Failure], owed: dict[int, Owed], given: dict[int, ShardResult]
    ) -> None:
        self._unanswered.pop(number, None)
        super()._restart(number, failures, owed, given)
        self._streams.renew(number)
        self._heard_s = dict.fromkeys(self._heard_s, time.monotonic())  # Nobody was listening meanwhile.
