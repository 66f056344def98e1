"""The engine behind both fronts: shards of envs, one of them in the caller and the others in workers."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from enum import Enum
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from vecbackends.process import pipes, system
from vecbackends.process.limits import cpu_budget
from vecbackends.process.timeouts import finishes_within
from vecbackends.sharded import processes
from vecbackends.sharded.buffers import Buffers, Layout
from vecbackends.sharded.errors import WorkerError
from vecbackends.sharded.options import Options
from vecbackends.sharded.pickling import dump_factories, dumps, main_classes, ship
from vecbackends.sharded.shard import EnvFn, Shard, ShardResult, copy_info, own_copy
from vecbackends.sharded.worker import WorkerConfig
from vecbackends.sharded.workers import LocalWorkers, Workers


class _State(Enum):
    """Each value is what to tell a caller that needed another state."""

    NEEDS_RESET = "Call reset() first."
    READY = "Call step_async() before step_wait()."
    STEPPING = "A step is in progress: call step_wait() first."
    BROKEN = "This vector env lost a worker or was interrupted in mid-call. Close it, and build a new one."
    CLOSED = "This vector env is closed."


_NEEDS_RESET, _READY, _STEPPING, _BROKEN, _CLOSED = _State  # Quicker to look up than members.


def _abandon(workers: Workers, limit_s: float) -> None:
    workers.close(time.monotonic() + limit_s)


class Pool:
    """`check` gets every env's spaces, and returns the observation space to batch by or raises."""

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        mode: AutoresetMode,
        options: Options,
        check: Callable[[list[Space[Any]], list[Space[Any]]], Space[Any]],
        workers: Workers | None = None,
    ) -> None:
        env_fns, cpus = list(env_fns), cpu_budget()[0]
        if not env_fns or not all(map(callable, env_fns)):
            raise ValueError("env_fns must be a list of one or more functions that each make an env.")
        self.num_envs, self.shards = len(env_fns), options.shards(len(env_fns), cpus)
        self._options, self._forks, self._state, self._deadline_s = options, pipes.forks, _BROKEN, math.inf
        self._own: Shard | None = None
        self._workers = workers or LocalWorkers()
        # At exit this runs before multiprocessing ends the workers, so their envs get closed.
        self._finalizer = Finalize(self, _abandon, (self._workers, options.close_timeout), exitpriority=10)
        method, remote = options.start_method or "forkserver", self.shards[options.caller_steps :]
        self._numbers, spins = range(len(remote)), len(remote) + 1 <= cpus
        pack: Any = list if method == "fork" else dump_factories
        self._inherited = main_classes() if method == "fork" else {}
        try:
            with system.anonymous_file() as memory:
                configs = [
                    WorkerConfig(envs, pack(env_fns[envs.start : envs.stop]), mode, spins, options.threads)
                    for envs in remote
                ]
                self._workers.start(method, configs, memory)
                if options.caller_steps:  # Only now, so that no fork holds a copy of these envs.
                    self._own = Shard(env_fns[: self.shards[0].stop], 0, mode)
                self._handshake(memory, check, method)
        except BaseException:
            self.close(quickly=True)
            raise

    def _handshake(self, memory: Connection, check: Callable[..., Space[Any]], method: str) -> None:
        try:
            described = self._gather(self._own.describe if self._own else None, self._numbers, _BROKEN)
        except WorkerError as error:
            if method != "fork" and "code 1." in str(error):
                error.add_note(processes.GUARD_HINT)
            raise
        observation_spaces, action_spaces, metadata, self.render_modes = zip(
            *(env for shard in described for env in shard), strict=True
        )
        self.observation_space = check(list(observation_spaces), list(action_spaces))
        self.action_space, self.metadata = action_spaces[0], dict(metadata[0])
        layout = Layout(self.observation_space, self.action_space, self.num_envs)
        block = (
            system.map_shared(memory, layout.size) if self._options.transport == "shared" and self._numbers else None
        )
        self.shared = block is not None
        whole = block if self.shared else bytearray(layout.size)
        self.buffers = Buffers(layout, range(self.num_envs), whole)
        self._rows = [Buffers(layout, envs, whole) for envs in self._workers.envs]
        self._shared_actions = self.buffers.actions if self.shared else None
        if self._own:
            self._own.attach(Buffers(layout, self.shards[0], whole))
        self._send([self._request("attach", layout, self.shared)] * len(self._numbers))
        self._gather(None, self._numbers, _NEEDS_RESET)

    def _require(self, *states: _State) -> None:
        if self._state not in states:
            raise RuntimeError(self._state.value)
        if pipes.forks != self._forks:
            raise RuntimeError("A sharded vector env can't be used in a fork of the process that built it.")

    def _request(self, name: str, *arguments: Any) -> bytes:
        """For arguments that may be of any class, even one that was defined in a notebook."""
        return dumps(("shipped", (ship((name, arguments), self._inherited),)))

    def _send(self, requests: Sequence[bytes], numbers: Sequence[int] | None = None) -> None:
        self._state = _BROKEN  # Until every reply is in.
        for number, request in zip(self._numbers if numbers is None else numbers, requests, strict=True):
            self._workers.send(number, request)

    def _gather(
        self,
        own_work: Callable[[], Any] | None,
        numbers: Sequence[int],
        then: _State,
        after_error: _State | None = None,
        deadline_s: float = math.inf,
    ) -> list[Any]:
        """Do the caller's share, and take each worker's reply. An env's error waits until all are in."""
        results, first_error = [], None
        if own_work:
            try:
                results.append(own_work())
            except Exception as error:
                first_error = error
        for number in numbers:
            succeeded, result = self._workers.receive(number, deadline_s)
            if succeeded:
                results.append(result)
            elif first_error is None:
                first_error = result
        self._state = then if first_error is None else after_error or then
        if first_error is not None:
            try:
                raise first_error
            finally:
                del first_error  # Or it and this frame would keep each other, and the shared block, alive.
        return results

    def _shard_results(self, own_work: Callable[[], ShardResult] | None, deadline_s: float) -> list[ShardResult]:
        results = self._gather(own_work, self._numbers, _READY, _NEEDS_RESET, deadline_s)
        if not self.shared:
            for place, rows in enumerate(self._rows, own_work is not None):
                results[place], dumped = results[place]
                rows.load(dumped)
        return results

    def reset(self, requests: list[dict[str, Any] | None]) -> list[ShardResult]:
        """See `Shard.reset`. There is one result a shard, and the rest is in `buffers`."""
        if self._state is _STEPPING:
            self.finish_step()
        allowed = (_READY,) if None in requests else (_READY, _NEEDS_RESET)  # Only a full reset can be the first.
        self._require(*allowed)
        self._send([self._request("reset", requests[envs.start : envs.stop]) for envs in self._workers.envs])
        own = self._own
        return self._shard_results((lambda: deepcopy(own.reset(requests))) if own else None, math.inf)

    def begin_step(self, actions: Any) -> None:
        """`actions` has one entry an env. On a cheap env every line of this and `finish_step` shows."""
        if self._state is not _READY or pipes.forks != self._forks:
            self._require(_READY)
        shared = self._shared_actions
        # Actions of another type are pickled, since a cast could change what the env does.
        is_array = type(actions) is np.ndarray
        if is_array and shared is not None and actions.dtype == shared.dtype and actions.shape == shared.shape:
            shared[...] = actions
            self._state = _BROKEN
            for number in self._numbers:
                self._workers.send(number, b"")
        else:
            count = len(actions) if isinstance(actions, list | tuple) or np.ndim(actions) else None
            if count != self.num_envs:
                raise ValueError(f"Expected {self.num_envs} actions, one for each env, not {count or repr(actions)}.")
            shares = [actions[envs.start : envs.stop] for envs in self._workers.envs]
            if is_array and not actions.dtype.hasobject:
                self._send([dumps(("step", (share,))) for share in shares])
            else:
                self._send([self._request("step", share) for share in shares])
        if self._options.step_timeout:
            self._deadline_s = time.monotonic() + self._options.step_timeout
        # A copy, as the workers have, so that neither the env nor the caller can change the other's.
        self._actions, self._state = actions.copy() if is_array else deepcopy(actions), _STEPPING

    def _step_own(self) -> ShardResult:
        result = infos, episode_ends, loose = self._own.step(self._actions)  # type: ignore[union-attr]
        # What comes from a worker is a copy by nature. These must be too, since an env may reuse its objects.
        if loose or type(infos) is list:
            return deepcopy(result)
        if episode_ends:
            return infos, [(index, last, copy_info(info)) for index, last, info in episode_ends], loose
        return result

    def finish_step(self) -> list[ShardResult]:
        if self._state is not _STEPPING:
            raise RuntimeError(self._state.value)
        self._state = _BROKEN
        return self._shard_results(self._step_own if self._own else None, self._deadline_s)

    def observations(self, results: list[ShardResult]) -> Any:
        if (plain := self.buffers.plain) is not None:
            return plain.copy()
        return self.buffers.observations([parts for _, _, loose in results for parts in loose])

    def _apply_own(self, function: Callable[..., Any], targets: Sequence[tuple[int, tuple[Any, ...]]]) -> list[Any]:
        """Its results are copies, as those from workers are."""
        assert self._own is not None
        return [own_copy(result) for result in self._own.apply(function, targets)]

    def apply(self, function: Callable[..., Any], targets: Sequence[tuple[int, tuple[Any, ...]]]) -> list[Any]:
        """`function(env, *arguments)` for each target's index and arguments, with the results in that order."""
        self._require(_READY, _NEEDS_RESET)
        before, everyone = self._state, range(self.num_envs)
        targets = [(everyone[index], arguments) for index, arguments in targets]
        places = [[place for place, (index, _) in enumerate(targets) if index in envs] for envs in self.shards]
        shares = [[targets[place] for place in own] for own in places]
        theirs = {number: share for number, share in enumerate(shares[self._options.caller_steps :]) if share}
        self._send([self._request("apply", function, share) for share in theirs.values()], list(theirs))
        own_work = partial(self._apply_own, function, shares[0]) if self._own and shares[0] else None
        results = [None] * len(targets)
        for own, found in zip(filter(None, places), self._gather(own_work, list(theirs), before), strict=True):
            for place, result in zip(own, found, strict=True):
                results[place] = result
        return results

    def close(self, *, quickly: bool = False) -> None:
        if self._state is _CLOSED or pipes.forks != self._forks:
            return
        limit_s = min(self._options.close_timeout, 1.0 if quickly else math.inf)
        deadline_s, self._state = time.monotonic() + limit_s, _CLOSED
        self._finalizer.cancel()
        self._workers.ask_to_stop()
        try:
            if self._own and not finishes_within(self._own.close, limit_s):
                warnings.warn("An env in the caller did not close within close_timeout.", stacklevel=3)
        finally:
            # The shared block goes with the last array that lies in it.
            for name in ("buffers", "_rows", "_shared_actions"):
                vars(self).pop(name, None)
            self._own = None
            self._workers.close(deadline_s)
