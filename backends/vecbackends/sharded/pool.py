"""The caller's side of each call. A step passes through three files:

1. Here, `step_async` writes the actions to shared memory, and signals each worker.
2. `worker.py` takes the signal, has its shard step, and replies.
3. `shard.py` steps each of that worker's envs, and writes their results to shared memory.

`step_wait` then takes the replies, and the vector env copies the results out. On a cheap env every line here shows.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from vecbackends.process import pipes
from vecbackends.process.pickling import dumps
from vecbackends.sharded.base_pool import BasePool
from vecbackends.sharded.copies import own_copy
from vecbackends.sharded.shard import ShardResult, Targets
from vecbackends.sharded.states import IDLE, State
from vecbackends.sharded.worker import own_actions
from vecbackends.sharded.workers import LOOK_S

# These are quicker to look up than members.
_NEEDS_RESET, _READY, _STEPPING, _BROKEN = State.NEEDS_RESET, State.READY, State.STEPPING, State.BROKEN


class Pool(BasePool):
    """Each wait gives one result a shard. The rest is in `buffers`."""

    def step_async(self, actions: Any) -> None:
        """`actions` has one entry an env."""
        if self.state is not _READY or pipes.forks != self._forks:
            self._require(_READY)
        due = self._renewals.due(self.buffers.ended_rows()) if self._renewals else None
        # Actions of another type are pickled, since a cast could change what the env does.
        if due or type(actions) is not np.ndarray or (actions.dtype, actions.shape) != self._usual_actions:
            self._send_actions(actions, due or [[]] * len(self.shards))
            return
        self.buffers.actions[...], self.state = actions, _BROKEN  # type: ignore[index]
        for signal in self.workers.step_signals:
            signal()
        if not self._only_waits:
            self._began_s, self._own_step = monotonic(), self._usual_own_step
        self.state = _STEPPING

    def step_wait(self, timeout_s: float | None = None) -> list[ShardResult]:
        if self.state is not _STEPPING:
            self._require(_STEPPING)
        if timeout_s is not None or not self._only_waits:
            return self._gather_step(timeout_s)
        # An empty reply, which is the usual one, says that the worker's result is the same as before.
        self.state, workers = _BROKEN, self.workers
        for number, poll, wait, header, put_back in workers.inboxes:
            if poll() or wait(LOOK_S):
                if not header[0]:
                    continue
                put_back()
            return workers.usual[:number] + self._gather(None, self._numbers[number:], _READY, _NEEDS_RESET)
        self.state = _READY
        return workers.usual

    def _gather_step(self, timeout_s: float | None) -> list[ShardResult]:
        """With a time limit, with envs in the caller, or through pipes."""
        own_step, limit_s = self._own_step, self._step_limit_s
        if timeout_s is None and limit_s is None:
            results = self._gather(own_step, self._numbers, _READY, _NEEDS_RESET)
        else:
            results = self._gather_within(timeout_s, own_step, self._numbers, _READY, _NEEDS_RESET, limit_s)
        return results if self._shared else self._load_dumps(results)

    def _send_actions(self, actions: Any, due: list[list[int]]) -> None:
        """Pickled. `due` has the spare copies that each shard is to reset after this step."""
        require_actions(actions, self.num_envs)
        shares = [actions[envs.start : envs.stop] for envs in self.workers.envs]
        renewed = due[self._options.caller_steps :]
        self._send([self._action_request("step", *each) for each in zip(shares, renewed, strict=True)])
        # A copy, as the workers have, so that neither the env nor the caller can change the other's.
        self._own_step = partial(self._step_own, own_actions(actions), due[0]) if self._own else None
        self.state = _STEPPING

    def _action_request(self, name: str, actions: Any, rows: list[int]) -> bytes:
        is_plain = actions is None or (type(actions) is np.ndarray and not actions.dtype.hasobject)
        return dumps((name, (actions, rows))) if is_plain else self._request(name, actions, rows)

    def _step_own(self, actions: Any, renewed: list[int]) -> ShardResult:
        assert self._own is not None
        result = self._own.step(actions)
        self._own.renew(renewed)
        return result

    def reset_async(self, requests: list[dict[str, Any] | None]) -> None:
        """See `Shard.reset`."""
        self._require(*((_READY,) if None in requests else IDLE))  # Only a full reset can be the first.
        self._send([dumps(("reset", ([self._ship(requests[index]) for index in envs],))) for envs in self.workers.envs])
        self._reset_requests, self.state = requests, State.RESETTING

    def reset_wait(self, timeout_s: float | None = None) -> list[ShardResult]:
        self._require(State.RESETTING)
        own = self._own
        own_work = (lambda: deepcopy(own.reset(list(map(own_copy, self._reset_requests))))) if own else None
        results = self._gather_within(timeout_s, own_work, self._numbers, _READY, _NEEDS_RESET, self._reset_limit_s)
        return results if self._shared else self._load_dumps(results)

    def _places_by_shard(self, indices: Iterable[int]) -> dict[int, list[int]]:
        """For each shard that has any of these envs, where they stand among `indices`."""
        places: dict[int, list[int]] = {}
        for place, index in enumerate(indices):
            places.setdefault(self._homes[index], []).append(place)
        return places

    def call_async(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> None:
        """`function(env, *arguments)` for each target's index and arguments. What `changes` them reaches spares."""
        self._require(*IDLE)
        before, everyone = self.state, range(self.num_envs)
        places = self._places_by_shard(index for index, _ in targets)
        shares = {
            shard: [(everyone[targets[place][0]], targets[place][1]) for place in places[shard]]
            for shard in sorted(places)
        }
        own_share = shares.pop(0, None) if self._own else None
        numbers = [shard - self._options.caller_steps for shard in shares]
        shipped = [[(index, self._ship(arguments)) for index, arguments in share] for share in shares.values()]
        self._send([dumps(("apply", (function, share, changes))) for share in shipped], numbers)
        own_work = partial(self._apply_own, function, own_share, changes) if own_share else None
        self._applying = (own_work, numbers, before, before)
        self._places, self.state = [places[shard] for shard in sorted(places)], State.CALLING

    def _apply_own(self, function: Callable[..., Any], targets: Targets, changes: bool) -> list[Any]:
        """Its arguments and results are copies, as those of workers are."""
        assert self._own is not None
        targets = [(index, own_copy(arguments)) for index, arguments in targets]
        return [own_copy(result) for result in self._own.apply(function, targets, changes)]

    def _call_results(self, timeout_s: float | None) -> dict[int, Any]:
        """By the place of their targets. Those of a worker that is gone are missing."""
        self._require(State.CALLING)
        shares = zip(self._places, self._gather_within(timeout_s, *vars(self).pop("_applying")), strict=True)
        return {place: result for places, own in shares for place, result in zip(places, own, strict=False)}

    def call_wait(self, timeout_s: float | None = None) -> list[Any]:
        """The results, in the order of the targets."""
        by_place = self._call_results(timeout_s)
        return [by_place[place] for place in range(len(by_place))]

    def call(self, function: Callable[..., Any], targets: Targets, changes: bool = False) -> list[Any]:
        self.call_async(function, targets, changes)
        return self.call_wait()

    def wait_for_spares(self) -> None:
        """Until the resets that are going on in the background are over."""
        self._require(_READY)
        self._send([dumps(("wait_for_spares", ()))] * len(self._numbers))
        self._gather(self._own.wait_for_spares if self._own else None, self._numbers, _READY, _READY)


def require_actions(actions: Any, count: int) -> None:
    if not (isinstance(actions, list | tuple) or np.ndim(actions)):
        raise TypeError(f"Expected {count} actions, one for each env, not {actions!r}.")
    if len(actions) != count:
        raise ValueError(f"Expected {count} actions, one for each env, not {len(actions)}.")
