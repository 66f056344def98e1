"""The engine with a `batch_size`: envs are sent their actions one by one, and the first to finish form a batch."""

import math
import time
from collections import deque
from typing import Any

import numpy as np

from vecbackends.sharded.batching import each_info
from vecbackends.sharded.buffers import Buffers
from vecbackends.sharded.pool import Pool, require_actions
from vecbackends.sharded.shard import ShardResult
from vecbackends.sharded.states import State
from vecbackends.sharded.streams import make_streams
from vecbackends.sharded.workers import WorkerProcesses


class FirstReadyPool(Pool):
    """Workers step envs in the order of their actions, and batches are given in the order of their results.

    So no env starves. The calls in lockstep still work, and first wait for the envs that are stepping.
    """

    def __init__(self, *arguments: Any) -> None:
        self._ready: deque[tuple[int, ShardResult]] = deque()
        self._taken: set[int] = set()
        """The envs that have been sent an action whose result has not been received."""
        self._unanswered: dict[int, deque[int]] = {}
        """For each busy worker, how many envs of each request it has yet to answer for."""
        self._heard_s: dict[int, float] = {}
        self._errors: list[Exception] = []
        super().__init__(*arguments)
        assert isinstance(self.workers, WorkerProcesses) and self._options.batch_size
        self._streams, self._batch_size = make_streams(self.workers), self._options.batch_size
        self.batch = Buffers(self.layout, range(self._batch_size))
        """The rows of the envs that `receive` has given."""

    def _require(self, *states: State) -> None:
        super()._require(*states)
        if self._unanswered:
            self._collect(self.num_envs)

    def reset_async(self, requests: list[dict[str, Any] | None]) -> None:
        super().reset_async(requests)
        self._ready.clear()
        self._taken.clear()

    def _checked_ids(self, env_ids: Any) -> list[int]:
        given = np.asarray(env_ids)
        ids: list[int] = given.tolist()
        if given.ndim != 1 or (ids and (given.dtype.kind not in "iu" or min(ids) < 0 or max(ids) >= self.num_envs)):
            raise ValueError(f"env_ids must be a list of whole numbers from 0 to {self.num_envs - 1}, not {env_ids!r}.")
        if len(set(ids)) < len(ids):
            raise ValueError(f"env_ids names an env twice: {ids}.")
        if busy := self._taken.intersection(ids):
            raise ValueError(f"Env {min(busy)} has had an action already. Wait until recv() gives its result.")
        return ids

    def _before_first_send(self) -> None:
        """No env is stepping, or has a result to give."""

    def send(self, actions: Any, env_ids: Any) -> None:
        """It never waits."""
        super()._require(State.READY, State.SENT)
        if not (ids := self._checked_ids(env_ids)):
            return
        is_array, fits = type(actions) is np.ndarray, False
        if is_array and self._usual_actions:
            dtype, shape = self._usual_actions
            fits = actions.dtype == dtype and actions.shape == (len(ids), *shape[1:])
        if fits:
            self.buffers.actions[ids] = actions  # type: ignore[index]
        else:
            require_actions(actions, len(ids))
        places, requests = self._places_by_shard(ids), {}
        for number, own in places.items():
            share = None if fits else actions[own] if is_array else [actions[place] for place in own]
            first = self.shards[number].start
            requests[number] = self._action_request("step_each", share, [ids[place] - first for place in own])
        if self.state is State.READY:
            self._before_first_send()
        self.state = State.BROKEN  # Until every request is out.
        for number, request in requests.items():
            if number not in self._unanswered:
                self._unanswered[number], self._heard_s[number] = deque(), time.monotonic()
            self._unanswered[number].append(len(places[number]))
            self._streams.send(number, request)
        self._taken.update(ids)
        self.state = State.SENT

    def _take_reply(self, number: int, succeeded: bool, content: Any) -> None:
        unanswered, self._heard_s[number] = self._unanswered[number], time.monotonic()
        unanswered[0] = unanswered[0] - len(content) if succeeded else 0
        if not unanswered[0]:
            unanswered.popleft()
            if not unanswered:
                del self._unanswered[number]
        if not succeeded:
            self._errors.append(content)
        for row, result, dumped in content if succeeded else ():
            if dumped:
                self._rows[number].load(dumped, slice(row, row + 1))
            self._ready.append((self.shards[number].start + row, result))
            if result[2] or type(result[0]) is list:
                self._after_unusual_result()

    def _after_unusual_result(self) -> None:
        """The last that is ready has more than the buffers hold."""

    def _listen(self, waits: bool) -> None:
        """Take the replies that have come, and kill the workers that are late."""
        limit_s = self._options.step_timeout
        deadline_s = min(self._heard_s[number] for number in self._unanswered) + limit_s if limit_s else math.inf
        for number, (succeeded, content) in self._streams.receive(deadline_s if waits else 0):
            self._take_reply(number, succeeded, content)
        if limit_s and time.monotonic() > deadline_s:
            since_s = time.monotonic() - limit_s
            if late := [number for number in self._unanswered if self._heard_s[number] < since_s]:
                self.workers.kill_late(late)

    def _collect(self, count: int) -> None:
        """Take replies until `count` envs are ready or none is stepping. An env's error waits until all are in."""
        before, self.state, errors = self.state, State.BROKEN, self._errors
        while self._unanswered:
            # Even with enough it looks once, or a dead or hung worker would go unseen while the others work.
            self._listen(len(self._ready) < count or bool(errors))
            if len(self._ready) >= count and not errors:
                break
        self.state = State.NEEDS_RESET if errors else before
        if errors:
            del errors[1:]
            raise errors.pop()

    def _take_resets(self) -> None:
        results = self.reset_wait()
        infos = each_info(self.buffers, self.shards, results)
        loose = {index: {index: parts} for _, _, own in results for index, parts in own.items()}
        self._ready.extend((index, ([info], [], loose.get(index, {}))) for index, info in enumerate(infos))
        self._taken.update(range(self.num_envs))
        self.state = State.SENT

    def receive(self) -> tuple[np.ndarray, list[ShardResult]]:
        """The ids of a batch, and a result for each. The rest is in `batch`."""
        if self.state is State.RESETTING:
            self._take_resets()
        super()._require(State.READY, State.SENT)
        if len(self._taken) < self._batch_size:
            raise RuntimeError(
                f"recv() would wait for ever: a batch has {self._batch_size} envs, and only {len(self._taken)} have a "
                "result to come. Call send() or async_reset() first."
            )
        self._collect(self._batch_size)
        ids, results = zip(*[self._ready.popleft() for _ in range(self._batch_size)], strict=True)
        self._taken.difference_update(ids)
        self.state = State.SENT if self._taken else State.READY
        self.batch.take(self.buffers, rows := np.array(ids, np.int32))
        self._after_batch(ids)
        return rows, list(results)

    def _after_batch(self, ids: tuple[int, ...]) -> None:
        """`batch` has just got those envs' rows."""
