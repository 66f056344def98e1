"""Restarts while `send` and `recv` are in use."""

import time
from contextlib import suppress
from typing import Any

from vecbackends.sharded.buffers import Buffers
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
        self._given: dict[int, tuple[tuple[int, ...], bytes]] = {}
        """Each env's last batch: its ids and content. Copying rows while workers write beside them would cost more."""

    def _before_first_send(self) -> None:
        self._keep_results()
        self._given.clear()

    def _after_batch(self, ids: tuple[int, ...]) -> None:
        given, batch = self._given, (ids, bytes(self.batch.memory))
        for index in ids:
            given[index] = batch

    def _recall_last_result(self, index: int) -> None:
        ids, content = self._given.pop(index)
        (batch := Buffers(self.layout, range(len(ids)))).memory[:] = content
        self._kept.load(batch.dump(slice(place := ids.index(index), place + 1)), slice(index, index + 1))

    def _after_unusual_result(self) -> None:
        index, result = self._ready[-1]
        if not (failure := failures_in(result, [index]).get(index)):
            self._loose |= result[2]
            return
        self._ready.pop()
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
            for index in stepping & self._given.keys():
                self._recall_last_result(index)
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
