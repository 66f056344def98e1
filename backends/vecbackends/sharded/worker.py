"""The life of a worker, once `processes` has started it."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.process import system
from vecbackends.process.systems.interface import Memory
from vecbackends.sharded import errors, registrations
from vecbackends.sharded.buffers import Buffers, Layout
from vecbackends.sharded.channel import Bells, Channel, MailboxChannel, Message, ThroughPipes
from vecbackends.sharded.options import Options
from vecbackends.sharded.pickling import dumps, unship
from vecbackends.sharded.shard import EnvFn, Shard, ShardResult
from vecbackends.sharded.spares import SpareShard

USUAL = "usual"
"""Marks a step's result that later steps are likely to repeat. From then on, an empty reply stands for it."""
reply = partial(dumps, is_reply=True)
_HOLD_S = 0.02
"""For how long `step_each` gathers results before it sends them. Each message wakes the caller."""


@dataclass(frozen=True)
class WorkerConfig:
    envs: range
    env_fns: Sequence[EnvFn] | bytes
    """Pickled, unless the worker is a fork of the caller."""
    mode: AutoresetMode
    spins: bool
    options: Options
    registered: bytes = b""
    """See `registrations`."""

    def make_shard(self) -> Shard:
        env_fns = unship(self.env_fns) if isinstance(self.env_fns, bytes) else self.env_fns
        make = partial(SpareShard if self.options.background_reset else Shard, env_fns, self.envs.start, self.mode)
        try:
            return make()
        except gym.error.UnregisteredEnv:
            if not self.registered:
                raise
        registrations.add_missing(self.registered)
        return make()


def _own(actions: Any) -> Any:
    """A copy, since an array that was read-only in the caller still is, and an env may keep or change its action."""
    return actions.copy() if type(actions) is np.ndarray else deepcopy(actions)


class Commands:
    """Each public method but `answer` is a request. `send` gives the caller a part of an answer early."""

    def __init__(self, shard: Shard, envs: range, shared: Memory, send: Callable[[bytes], None] | None = None) -> None:
        self._shard, self._envs, self._shared, self._send = shard, envs, shared, send
        self._usual: ShardResult | None = None
        self.apply, self.wait_for_spares = shard.apply, shard.wait_for_spares

    def attach(self, layout: Layout, shared_bytes: int) -> None:
        self.memory = system.open_shared(self._shared, shared_bytes) if shared_bytes else None
        self._shard.attach(Buffers(layout, self._envs, self.memory))

    def _with_buffers(self, result: ShardResult) -> Any:
        return result if self.memory else (result, self._shard.buffers.dump())

    def reset(self, requests: Sequence[dict[str, Any] | None]) -> Any:
        return self._with_buffers(self._shard.reset(requests))

    def step(self, actions: Any, renewed: list[int]) -> Any:
        result = self._shard.step(_own(actions))
        self._shard.renew(renewed)
        return self._with_buffers(result)

    def step_each(self, actions: Any, rows: list[int]) -> list[Any]:
        """Step some envs, and send their results as they come. None means that the actions are in the buffer."""
        shard, shared = self._shard, self._shard.buffers.actions
        actions, shard.copies_results = shared[rows] if actions is None else _own(actions), True  # type: ignore[index]
        done: list[Any] = []
        send_s = perf_counter() + _HOLD_S
        for row, action in zip(rows, actions, strict=True):
            if done and self._send and perf_counter() > send_s:
                self._send(reply((True, done)))
                done, send_s = [], perf_counter() + _HOLD_S
            result = shard.step({row: action}, range(row, row + 1))
            done.append((row, result, None if self.memory else shard.buffers.dump(slice(row, row + 1))))
        return done

    def shipped(self, content: bytes) -> Any:
        """Another request, which may bring classes with it."""
        name, arguments = unship(content)
        return getattr(self, name)(*arguments)

    def answer(self, request: Message) -> bytes:
        """An empty request is a step whose actions are in the shared buffer."""
        try:
            if request:
                name, arguments = pickle.loads(request)
                return reply((True, getattr(self, name)(*arguments)))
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


def serve(config: WorkerConfig, pipes: ThroughPipes, memory: Memory, bells: Bells | None) -> None:
    """Answer requests until the caller hangs up."""
    shard, greeting = greet(config)
    with suppress(EOFError, BrokenPipeError):
        if shard is None:
            pipes.send(greeting)
            pipes.read()  # Leaving first would look like a death.
            return
        with closing(shard):
            commands = Commands(shard, config.envs, memory, pipes.send)
            pipes.send(greeting)
            pipes.send(commands.answer(pipes.read()))  # The first request attaches the buffers.
            channel: Channel = pipes
            if (mailbox := pipes.read()) and commands.memory and bells:  # See `LocalWorkers.choose_channels`.
                channel = MailboxChannel(pipes, bells, commands.memory, int(mailbox), is_caller=False)
            receive, answer, send = channel.receive, commands.answer, channel.send
            while True:
                if (request := receive()) is not None:
                    send(answer(request))
                    shard.catch_up()
