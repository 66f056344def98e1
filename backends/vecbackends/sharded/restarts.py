"""`restarts` and `max_memory_mb`: the caller's side. `revival.py` has the worker's.

A call first takes every reply. An env that raised has a `Failure` for its info there, and a worker that is gone has
no result. Each such env is then built again, and gives what it owes the call.
"""

import logging
import traceback
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from math import inf
from time import monotonic, sleep
from typing import Any

from vecbackends.sharded import infos as packing
from vecbackends.sharded.base_pool import UNASKED_CLOSE_S
from vecbackends.sharded.buffers import Buffers, Loose
from vecbackends.sharded.errors import DeadlinePassed, Failure, Setback, TooLarge, WorkerError
from vecbackends.sharded.histories import History
from vecbackends.sharded.pool import Pool
from vecbackends.sharded.replacing import NO_RESULT, ReplaceableWorkers
from vecbackends.sharded.revival import Owed, Revival
from vecbackends.sharded.shard import ShardResult, Targets
from vecbackends.sharded.states import State
from vecbackends.sharded.workers import Reply

_log = logging.getLogger("vecbackends")
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0
"""After an attempt that failed. A port or a licence may take a while to come free."""
_TRIES_IN_ONE_WORKER = 2
"""After that many, the fault may lie in the process."""
_START_ALLOWANCE = 3
"""With a `step_timeout`, a restart or a later reset gets that, and this many times what the first start took."""


def failures_in(result: ShardResult, envs: Sequence[int]) -> dict[int, Failure]:
    infos: Any = result[0]
    if type(infos) is not list or Failure not in map(type, infos):
        return {}
    return {index: info for index, info in zip(envs, infos, strict=True) if type(info) is Failure}


class RestartingPool(Pool):
    workers: ReplaceableWorkers

    def __init__(self, *arguments: Any) -> None:
        began_s, self._restarts = monotonic(), 0
        self._keep_results: Callable[[], None] = lambda: None
        super().__init__(*arguments)
        self._start_s, self._was_reset = monotonic() - began_s, False
        """How long it took to build the envs and reset them for the first time."""
        self._histories = [History() for _ in range(self.num_envs)]
        kept = bytearray(self.layout.size)
        self._kept = Buffers(self.layout, range(self.num_envs), kept)
        """The results as they were before the pending call. A worker may die while it writes the next."""
        live = memoryview(self.buffers.memory)[: len(kept)]
        self._keep_results = partial(memoryview(kept).__setitem__, slice(None), live)
        self.workers.step_signals.insert(0, self._keep_results)
        self._loose: Loose = {}
        """Those of each env's last good observation."""

    def _send(self, requests: Iterable[bytes], numbers: Sequence[int] | None = None) -> None:
        self._keep_results()
        super()._send(requests, numbers)

    def _reply(self, number: int, deadline_s: float) -> Reply:
        try:
            return self.workers.receive(number, deadline_s)
        except DeadlinePassed:
            if deadline_s < self._fatal_s:
                raise
        self.workers.kill(number, "did not finish within step_timeout")
        return True, NO_RESULT

    def step_wait(self, timeout_s: float | None = None) -> list[ShardResult]:
        results = Pool.step_wait(self, timeout_s)  # On a cheap env, `super()` would show.
        if results == self.workers.usual and not self._loose:
            return results
        return self._completed(results, ["step"] * self.num_envs)

    def reset_wait(self, timeout_s: float | None = None) -> list[ShardResult]:
        results = super().reset_wait(timeout_s)
        for history, keywords in zip(self._histories, self._reset_requests, strict=True):
            history.note_reset(keywords)
        if not self._was_reset:
            self._start_s, self._was_reset = self._start_s + monotonic() - self._began_s, True
            self._reset_limit_s = self._restart_limit_s(0)
            for number in self._numbers:
                self.workers.note_helpers(number)
        return self._completed(results, self._reset_requests)

    def call_async(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> None:
        super().call_async(function, targets, changes)
        self._call = function, [(range(self.num_envs)[index], own) for index, own in targets], changes

    def call_wait(self, timeout_s: float | None = None) -> list[Any]:
        """A worker that is gone is replaced, and gets the call again. Its envs' episodes end in their next step."""
        results = self._call_results(timeout_s)
        function, targets, changes = vars(self).pop("_call")
        while missing := [place for place in range(len(targets)) if place not in results]:
            state, self.state = self.state, State.BROKEN
            self._restart_all({}, {})
            self.state = state
            super().call_async(function, [targets[place] for place in missing], changes)
            results |= {missing[place]: result for place, result in self._call_results(None).items()}
        for index, arguments in targets if changes else ():
            self._histories[index].note_change(function, arguments)
        return [results[place] for place in range(len(targets))]

    def _completed(self, results: list[ShardResult], wanted: Sequence[Owed]) -> list[ShardResult]:
        """The results of a step or a reset, with those that failed envs and lost workers owe."""
        failures: dict[int, Failure] = {}
        missing: list[int] = []
        loose: Loose = {}
        for envs, result in zip(self.shards, results, strict=True):
            if result:
                failures |= failures_in(result, envs)
                loose |= result[2]
            else:
                missing += envs
        if not (failures or missing):
            self._loose = loose
            return results
        owed = {index: wanted[index] for index in (*failures, *missing)}
        self._loose = loose | {index: self._loose.get(index, {}) for index in owed}
        self.state = State.BROKEN if missing else State.NEEDS_RESET
        for index, failure in failures.items():
            if not self._allows_restart(failure.error, [index]):
                raise copy(failure.error)
        self.state = State.BROKEN
        given = self._restart_all(failures, owed)
        self.state = State.READY
        return [self._merged(envs, result, given) for envs, result in zip(self.shards, results, strict=True)]

    def _merged(self, envs: range, result: ShardResult, given: dict[int, ShardResult]) -> ShardResult:
        packed, episode_ends, _ = result or (None, [], {})
        infos, episode_ends = packing.unpack([packed], [envs], self.buffers.records), list(episode_ends)
        for index in given.keys() & envs:
            (own, ends, _), row = given[index], index - envs.start
            (infos[row],) = packing.unpack([own], [range(index, index + 1)], self.buffers.records)
            episode_ends += [(row, last, info) for _, last, info in ends]
        return infos, episode_ends, {index: self._loose[index] for index in envs if self._loose.get(index)}

    def _allows_restart(self, error: Exception, envs: Sequence[int]) -> bool:
        """If so, it is counted and logged."""
        limit = self._options.restarts or 0
        if isinstance(error, TooLarge):
            words = f"Replacing the worker of env {envs[0]}. {error}"
        elif self._restarts < limit:
            self._restarts += 1
            words = f"Restart {self._restarts} of {limit}. {''.join(traceback.format_exception_only(error)).rstrip()}"
        else:
            if limit:
                error.add_note(f"All {limit} restarts have been used.")
            return False
        if methods := sorted(set().union(*(self._histories[index].other_changes for index in envs))):
            words += f"\nWhat calls of {', '.join(methods)} have changed is lost. Only set_attr is repeated."
        _log.warning("%s", words)
        return True

    def _restart_all(self, failures: dict[int, Failure], owed: dict[int, Owed]) -> dict[int, ShardResult]:
        """Those envs, whose restarts have been counted, and the workers that are lost. Gives what was owed."""
        given: dict[int, ShardResult] = {}
        due = {self._homes[index] for index in failures}
        while due := due | self.workers.lost.keys():
            envs = self.shards[number := due.pop()]
            if (error := self.workers.lost.get(number)) and not self._allows_restart(error, envs):
                raise copy(error)
            own = {index: failures.pop(index) for index in envs if index in failures}
            self._restart(number, own, owed, given)
        return given

    def _restart(
        self, number: int, failures: dict[int, Failure], owed: dict[int, Owed], given: dict[int, ShardResult]
    ) -> None:
        """Try until that worker and all its envs are in order. Each result that is `owed` moves to `given`."""
        workers, envs, setbacks = self.workers, self.shards[number], 0
        outgrown = (own.error for own in failures.values() if isinstance(own.error, TooLarge))
        reason_to_replace: Exception | None = workers.lost.get(number) or next(outgrown, None)
        while failures or reason_to_replace:
            index, limit_s = envs.start, self._restart_limit_s(setbacks)
            try:
                if reason_to_replace:
                    failures = dict.fromkeys(envs, Failure(reason_to_replace)) | failures
                    workers.retire(number, self._options.close_timeout or UNASKED_CLOSE_S * len(envs))
                    workers.replace(number, self._attach_request, monotonic() + limit_s)
                    reason_to_replace = None
                index = min(failures)
                if result := self._revive(index, failures[index], owed, monotonic() + limit_s):
                    given[index], self._loose[index] = result, result[2].get(index, {})
                del failures[index]
                owed.pop(index, None)
            except Setback as setback:
                error, setbacks = setback.error, setbacks + 1
                if reason_to_replace or isinstance(error, WorkerError) or setbacks >= _TRIES_IN_ONE_WORKER:
                    reason_to_replace = error
                if not self._allows_restart(error, envs if reason_to_replace else [index]):
                    raise copy(error) from None
                sleep(min(_FIRST_PAUSE_S * 2 ** min(setbacks - 1, 10), _LONGEST_PAUSE_S))
        workers.note_helpers(number)
        self._only_waits = self._only_waits and bool(workers.inboxes)

    def _restart_limit_s(self, setbacks: int) -> float:
        """Each setback brings more time, in case the machine has become slower."""
        return ((self._options.step_timeout or inf) + _START_ALLOWANCE * self._start_s) * (1 + setbacks)

    def _revive(self, index: int, failure: Failure, owed: dict[int, Owed], deadline_s: float) -> ShardResult | None:
        history, number, row = self._histories[index], self._homes[index], slice(index, index + 1)
        error, wanted = failure.error, owed.get(index)
        is_planned = isinstance(error, TooLarge)
        history.restarts += not (is_planned and isinstance(wanted, dict) and wanted["seed"] is not None)
        revival = Revival(
            index=index,
            seed=history.seed,
            restarts=history.restarts,
            settings=[(function, self._ship(arguments)) for (function, _), arguments in history.settings.items()],
            row=(self._kept if index in owed else self.buffers).dump(row),
            loose=self._loose.get(index, {}),
            last_step=failure.last_step,
            reason=str(error) if is_planned or isinstance(error, WorkerError) else f"{type(error).__name__}: {error}",
            owed=wanted,
        )
        self.workers.send(number, self._request("revive", revival))
        reply: tuple[ShardResult | None, list[bytes] | None] = self.workers.result(number, deadline_s)
        result, dumped = reply
        if result and (again := failures_in(result, [index])):  # Its first observation may not fit its space.
            raise Setback(again[index].error)
        if dumped:
            self.buffers.load(dumped, row)
        return result

    def close(self, limit_s: float | None = None) -> None:
        self._keep_results = lambda: None  # It holds on to the shared block.
        super().close(limit_s)
