"""What all of a pool's calls rest on: it starts the workers, sends requests, gathers replies, and closes them."""

import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from math import inf
from multiprocessing.util import Finalize
from time import monotonic
from typing import Any

from gymnasium import Space
from gymnasium.vector import AutoresetMode

from vecbackends.process import pipes, registrations, system
from vecbackends.process.limits import cpu_budget
from vecbackends.process.pickling import dumps, main_classes, ship
from vecbackends.process.timeouts import finishes_within
from vecbackends.sharded import factories
from vecbackends.sharded.buffers import Buffers, Layout
from vecbackends.sharded.channel import MAILBOX_BYTES
from vecbackends.sharded.errors import DeadlinePassed
from vecbackends.sharded.options import Options
from vecbackends.sharded.placement import CELL_BYTES
from vecbackends.sharded.shard import EnvFn, Shard, ShardResult
from vecbackends.sharded.spares import Renewals
from vecbackends.sharded.states import IDLE, State, refusal
from vecbackends.sharded.worker import WorkerConfig, make_shard
from vecbackends.sharded.workers import Reply, WorkerSet

Work = Callable[[], Any]
_HURRIED_CLOSE_S = 1.0
UNASKED_CLOSE_S = 10.0
"""For each env, where the program never called `close`. Exiting, or a failure to start, must not hang."""


def _within(work: Work, limit_s: float) -> Any:
    results = []
    if not finishes_within(lambda: results.append(work()), max(limit_s, 1e-6)):
        raise DeadlinePassed
    return results[0]


def _abandon(workers: WorkerSet, limit_s: float) -> None:
    workers.close(monotonic() + limit_s, drops_calls=True)


class BasePool:
    """Each shard of envs is in a worker. With `isolate=False` the caller has the first.

    `state` says which call is pending. `check` gets every env's spaces, and returns the one to batch by, or raises.
    """

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        mode: AutoresetMode,
        options: Options,
        check: Callable[[list[Space[Any]], list[Space[Any]]], Space[Any]],
        workers: WorkerSet,
    ) -> None:
        env_fns, cpus = list(env_fns), cpu_budget()[0]
        if not env_fns or not all(map(callable, env_fns)):
            raise ValueError("env_fns must be a list of one or more functions that each make an env.")
        self.num_envs, self.shards = len(env_fns), options.shards(len(env_fns), cpus)
        self._homes = [number for number, envs in enumerate(self.shards) for _ in envs]
        """The shard of each env."""
        self._options, self._forks, self.state, self._began_s = options, pipes.forks, State.BROKEN, 0.0
        self._own: Shard | None = None
        self._usual_actions: tuple[Any, tuple[int, ...]] | None = None
        """The type and shape of those that can go through the buffer."""
        self._renewals = Renewals(self.shards) if options.background_reset else None
        self._own_step: Callable[[], ShardResult] | None = None
        self._step_limit_s, self._reset_limit_s, self._fatal_s = options.step_timeout, inf, inf
        self.workers = workers
        unasked_close_s = options.close_timeout or UNASKED_CLOSE_S * len(self.shards[-1])
        # At exit this runs before multiprocessing ends the workers, so their envs get closed.
        self._finalizer = Finalize(self, _abandon, (self.workers, unasked_close_s), exitpriority=10)
        self.start_method = options.start_method
        self._numbers = range(len(self.shards) - options.caller_steps)
        self._inherited = main_classes() if self.start_method == "fork" else {}
        self._until_closed = ExitStack()
        try:
            memory = self._until_closed.enter_context(system.anonymous_file())
            if self._numbers:
                self.workers.start(self.start_method, self._configs(env_fns, mode, cpus), memory)
            if options.caller_steps:  # Only now, so that no fork holds a copy of these envs.
                self._own = make_shard(env_fns[: self.shards[0].stop], 0, mode, options)
            self._handshake(memory, check)
        except BaseException:
            self.close(unasked_close_s)
            raise

    def _configs(self, env_fns: Sequence[EnvFn], mode: AutoresetMode, cpus: float) -> list[WorkerConfig]:
        options = self._options
        shards = self.shards[options.caller_steps :]
        packs = factories.pack(env_fns, shards, self.start_method)
        registered = b"" if self.start_method == "fork" else registrations.dump()
        spinning = options.spinning(len(shards), cpus)
        # Under a CPU quota there are idle CPUs, and the caller would move among them.
        shares_a_cpu = any(spinning) and len(shards) == len(system.allowed_cpus())
        return [
            WorkerConfig(envs, packed, mode, spins, shares_a_cpu and not spins, options, registered)
            for envs, packed, spins in zip(shards, packs, spinning, strict=True)
        ]

    def _handshake(self, memory: system.Memory, check: Callable[..., Space[Any]]) -> None:
        described = self._gather(self._own.describe if self._own else None, self._numbers, State.BROKEN, State.BROKEN)
        observation_spaces, action_spaces, metadata, self.render_modes = zip(
            *(env for shard in described for env in shard), strict=True
        )
        self.observation_space = check(list(observation_spaces), list(action_spaces))
        self.action_space, self.metadata = action_spaces[0], dict(metadata[0])
        self.layout = layout = Layout(
            self.observation_space, self.action_space, self.num_envs, self._options.store_observation
        )
        block = None
        if self._options.transport == "shared" and self._numbers:
            with suppress(OSError):  # There is no room, so the pipes carry it all.
                block = system.map_shared(memory, layout.size + MAILBOX_BYTES * len(self._numbers) + CELL_BYTES)
        self._shared = block is not None
        whole = block or bytearray(layout.size)
        self.buffers = Buffers(layout, range(self.num_envs), whole)
        self._rows = [Buffers(layout, envs, whole) for envs in self.workers.envs]
        self._usual_own_step = self._own.step if self._own else None
        if self._own:
            self._own.copies_results = True
            self._own.attach(Buffers(layout, self.shards[0], whole))
        self._attach_request = self._request("attach", layout, len(block or b""))
        self._send([self._attach_request] * len(self._numbers))
        self._gather(None, self._numbers, State.NEEDS_RESET, State.BROKEN)
        self.workers.choose_channels(block, layout.size)
        self._only_waits = bool(self.workers.inboxes) and not (self._own or self._step_limit_s)
        """Whether the caller has nothing to do in a step but wait for mailboxes."""
        if (actions := self.buffers.actions) is not None and (self._shared or not self._numbers):
            self._usual_actions = actions.dtype, actions.shape

    def _require(self, *states: State) -> None:
        if pipes.forks != self._forks and self.state is not State.CLOSED:
            raise RuntimeError("A sharded vector env can't be used in a fork of the process that built it.")
        if self.state is State.OVERDUE and states[0] in IDLE:
            self.state = State.BROKEN
            for number in self._overdue:
                self.workers.receive(number, inf)
            self.state = self._state_after_overdue
        if self.state not in states:
            raise refusal(self.state, states[0])

    def _request(self, name: str, *arguments: Any) -> bytes:
        """For arguments that may be of any class, even one that was defined in a notebook."""
        return dumps(("shipped", (ship((name, arguments), self._inherited),)))

    def _ship(self, arguments: Any) -> bytes:
        """What one env is to get, as a pipe of its own would carry it."""
        return ship(arguments, self._inherited, shares=True)

    def _send(self, requests: Iterable[bytes], numbers: Sequence[int] | None = None) -> None:
        self.state, self._began_s = State.BROKEN, monotonic()  # Until every request is out.
        addressed = list(zip(self._numbers if numbers is None else numbers, requests, strict=True))
        for number, request in reversed(addressed):  # The first worker may take the caller's CPU.
            self.workers.send(number, request)

    def _reply(self, number: int, deadline_s: float) -> Reply:
        return self.workers.receive(number, deadline_s)

    def _gather(
        self, own_work: Work | None, numbers: Sequence[int], then: State, after_error: State, deadline_s: float = inf
    ) -> list[Any]:
        """Do the caller's share, and take each worker's reply. An env's error waits until all are in."""
        self.state, results, first_error = State.BROKEN, [], None
        if own_work:
            try:
                results.append(own_work())
            except Exception as error:
                first_error = error
        for number in numbers:
            succeeded, content = self._reply(number, deadline_s)
            if succeeded:
                results.append(content)
            elif first_error is None:
                first_error = content
        if first_error is None:
            self.state = then
            return results
        self.state = after_error
        try:
            raise first_error
        finally:
            first_error = content = None  # Or the error and this frame would keep each other, and the shared block.

    def _gather_within(
        self,
        timeout_s: float | None,
        own_work: Work | None,
        numbers: Sequence[int],
        then: State,
        after_error: State,
        limit_s: float | None = None,
    ) -> list[Any]:
        """After `timeout_s` it only stops waiting. `limit_s` after the call began, it kills those that are late."""
        self._fatal_s = fatal_s = self._began_s + (limit_s or inf)
        deadline_s = fatal_s if timeout_s is None else min(fatal_s, monotonic() + timeout_s)
        if own_work and deadline_s < inf:
            # The caller's envs start only now, so they get the head start that the workers have had.
            own_work = partial(_within, own_work, deadline_s - self._began_s)
        try:
            return self._gather(own_work, numbers, then, after_error, deadline_s)
        except DeadlinePassed as passed:
            late = numbers if passed.number is None else numbers[numbers.index(passed.number) :]
        if deadline_s == fatal_s:
            self.workers.kill_late(late)
        self.state, self._overdue, self._state_after_overdue = State.OVERDUE, late, after_error
        raise multiprocessing.TimeoutError(f"The envs did not finish within the timeout of {timeout_s:g} s.")

    def _load_dumps(self, results: list[Any]) -> list[ShardResult]:
        """Without shared memory, each worker's result comes with the content of its buffers."""
        for place, rows in enumerate(self._rows, self._own is not None):
            if results[place]:  # Or else its worker is gone.
                results[place], dumped = results[place]
                rows.load(dumped)
        return results

    def close(self, limit_s: float | None = None) -> None:
        """Envs get `limit_s` to close, or else `close_timeout`, or all the time they need. With 0, they get none."""
        if self.state is State.CLOSED or pipes.forks != self._forks:
            return
        if limit_s is None:
            limit_s = self._options.close_timeout or inf
        deadline_s = monotonic() + limit_s
        drops_calls = self.state in (State.BROKEN, State.OVERDUE)
        self.state = State.CLOSED
        self._finalizer.cancel()
        self.workers.ask_to_stop()
        try:
            if self._own and not finishes_within(self._own.close, limit_s or _HURRIED_CLOSE_S):
                warnings.warn("An env in the caller did not close within close_timeout.", stacklevel=3)
        finally:
            # The shared block goes with the last array that lies in it.
            for name in ("buffers", "_rows"):
                vars(self).pop(name, None)
            self._own = None
            self._until_closed.close()
            self.workers.close(deadline_s, drops_calls=drops_calls, quietly=not limit_s)
