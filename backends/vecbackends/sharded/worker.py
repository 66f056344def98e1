"""A worker's side of each call: it answers one request after another, until the caller hangs up."""

import pickle
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.process import registrations, system
from vecbackends.process.pickling import dumps, unship
from vecbackends.sharded import errors
from vecbackends.sharded.buffers import Buffers, Layout
from vecbackends.sharded.channel import Channel, MailboxChannel, Message, Semaphores, ThroughPipes
from vecbackends.sharded.factories import Factories
from vecbackends.sharded.options import Options
from vecbackends.sharded.revival import RevivableShard, Revival
from vecbackends.sharded.shard import Env, EnvFn, Shard, ShardResult
from vecbackends.sharded.spares import SpareShard

USUAL = "usual"
"""Marks a step's result that later steps are likely to repeat. From then on, an empty reply stands for it."""
reply = partial(dumps, is_reply=True)
_HOLD_S = 0.02
"""For how long `step_each` gathers results before it sends them. Each message wakes the caller."""


@dataclass(frozen=True)
class WorkerConfig:
    envs: range
    factories: Factories
    mode: AutoresetMode
    spins: bool
    takes_turns: bool
    """With the caller, on one CPU."""
    options: Options
    registered: bytes
    """See `registrations`."""
    predecessors: int = 0
    """How many workers have had these envs before."""

    def make_shard(self) -> Shard:
        env_fns = [partial(self._make_env, env_fn) for env_fn in self.factories.env_fns()]
        if self.options.replaces_workers:
            return RevivableShard(env_fns, self.envs.start, self.mode, self.options, self.predecessors > 0)
        return make_shard(env_fns, self.envs.start, self.mode, self.options)

    def _make_env(self, env_fn: EnvFn) -> Env:
        try:
            return env_fn()
        except gym.error.UnregisteredEnv:
            if not self.registered:
                raise
        registrations.add_missing(self.registered)
        return env_fn()


def make_shard(env_fns: Sequence[EnvFn], first: int, mode: AutoresetMode, options: Options) -> Shard:
    return (SpareShard if options.background_reset else Shard)(env_fns, first, mode)


def own_actions(actions: Any) -> Any:
    """A copy, since an array that was read-only in the caller still is, and an env may keep or change its action."""
    if type(actions) is np.ndarray:
        return actions.copy()
    return list(map(deepcopy, actions)) if type(actions) in (list, tuple) else deepcopy(actions)


class Commands:
    """Each public method but `answer` is a request. `send` gives the caller a part of an answer early."""

    def __init__(self, shard: Shard, envs: range, shared: Any, send: Callable[[bytes], None] | None = None) -> None:
        self._shard, self._envs, self._shared, self._send = shard, envs, shared, send
        self._usual: ShardResult | None = None
        self.wait_for_spares = shard.wait_for_spares

    def attach(self, layout: Layout, shared_bytes: int) -> None:
        self.memory = system.open_shared(self._shared, shared_bytes) if shared_bytes else None
        self._shard.attach(Buffers(layout, self._envs, self.memory))

    def _with_buffers(self, result: ShardResult) -> Any:
        return result if self.memory else (result, self._shard.buffers.dump())

    def reset(self, requests: Sequence[bytes]) -> Any:
        return self._with_buffers(self._shard.reset(list(map(unship, requests))))

    def apply(self, function: Callable[..., Any], targets: Sequence[tuple[int, bytes]], changes: bool) -> list[Any]:
        return self._shard.apply(function, [(index, unship(arguments)) for index, arguments in targets], changes)

    def step(self, actions: Any, renewed: list[int]) -> Any:
        result = self._shard.step(own_actions(actions))
        self._shard.renew(renewed)
        return self._with_buffers(result)

    def step_each(self, actions: Any, rows: list[int]) -> list[Any]:
        """Step some envs, and send their results as they come. None means that the actions are in the buffer."""
        shard, shared = self._shard, self._shard.buffers.actions
        actions, shard.copies_results = shared[rows] if actions is None else own_actions(actions), True  # type: ignore[index]
        done: list[Any] = []
        send_s = perf_counter() + _HOLD_S
        for row, action in zip(rows, actions, strict=True):
            if done and self._send and perf_counter() > send_s:
                self._send(reply((True, done)))
                done, send_s = [], perf_counter() + _HOLD_S
            result = shard.step({row: action}, range(row, row + 1))
            done.append((row, result, None if self.memory else shard.buffers.dump(slice(row, row + 1))))
        return done

    def revive(self, revival: Revival) -> tuple[ShardResult | None, list[bytes] | None]:
        assert isinstance(self._shard, RevivableShard)
        result, row = self._shard.revive(revival), revival.index - self._envs.start
        return result, None if self.memory else self._shard.buffers.dump(slice(row, row + 1))

    def shipped(self, content: bytes) -> Any:
        """Another request, which may bring classes with it."""
        name, arguments = unship(content)
        return getattr(self, name)(*arguments)

    def answer(self, request: Message) -> bytes:
        """An empty request is a step whose actions are in the shared buffer."""
        try:
            if request:
                name, arguments = pickle.loads(request)
                return reply((True, getattr(self, name)(*arguments)), shares=name == "apply")
            result = self._shard.step()
            if result == self._usual:
                return b""
            if result[1] or result[2] or type(result[0]) is list:
                return reply((True, result))
            self._usual = result
            return reply((USUAL, result))
        except Exception as error:
            return reply((False, errors.pack(error)))


def greet(config: WorkerConfig) -> tuple[Shard | None, bytes]:
    """The shard, if it can be built, and the first reply."""
    shard = None
    try:
        shard = config.make_shard()
        return shard, reply((True, shard.describe()))
    except Exception as error:
        return shard, reply((False, errors.pack(error)))


def _answer_requests(
    config: WorkerConfig, pipes: ThroughPipes, memory: system.Memory, semaphores: Semaphores | None, at_end: ExitStack
) -> None:
    shard, greeting = greet(config)
    if shard is None:
        pipes.send(greeting)
        pipes.read()  # Leaving first would look like a death.
        return
    at_end.callback(shard.close)
    commands = Commands(shard, config.envs, memory, pipes.send)
    pipes.send(greeting)
    pipes.send(commands.answer(pipes.read()))  # The first request attaches the buffers.
    channel: Channel = pipes
    if (mailbox := pipes.read()) and commands.memory and semaphores:  # See `WorkerProcesses.choose_channels`.
        channel = MailboxChannel(
            pipes, semaphores, commands.memory, int(mailbox), is_caller=False, takes_turns=config.takes_turns
        )
    receive, answer, send = channel.receive, commands.answer, channel.send
    while True:
        if (request := receive()) is not None:
            send(answer(request))
            shard.catch_up()


def drop_abandoned_call(pipes: ThroughPipes) -> None:
    """For SIGINT. Ctrl-C is the caller's to handle, so it counts only once the caller has hung up."""
    is_answering = any(frame.f_code is _answer_requests.__code__ for frame, _ in traceback.walk_stack(None))
    if is_answering and pipes.has_hung_up():
        raise KeyboardInterrupt


def serve(config: WorkerConfig, pipes: ThroughPipes, memory: system.Memory, semaphores: Semaphores | None) -> None:
    """Answer requests until the caller hangs up, and then close the envs."""
    with ExitStack() as at_end:
        try:
            _answer_requests(config, pipes, memory, semaphores, at_end)
        except (EOFError, BrokenPipeError, KeyboardInterrupt):
            pipes.writer.close()  # It tells the caller that the time from now on goes to closing envs.
