"""The life of a worker, once `processes` has started it."""

import mmap
import pickle
from collections.abc import Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from vecbackends.sharded import errors
from vecbackends.sharded.buffers import Buffers, Layout
from vecbackends.sharded.channel import Channel
from vecbackends.sharded.pickling import dumps, unship
from vecbackends.sharded.shard import EnvFn, Shard, ShardResult

NOTHING: ShardResult = (None, [], [])
"""What most steps of a cheap env leave to say. An empty reply stands for it."""
reply = partial(dumps, is_reply=True)


@dataclass(frozen=True)
class WorkerConfig:
    envs: range
    env_fns: Sequence[EnvFn] | bytes
    """Pickled, unless the worker is a fork of the caller."""
    mode: AutoresetMode
    spins: bool
    threads: int | None

    def factories(self) -> Sequence[EnvFn]:
        env_fns: Sequence[EnvFn] = unship(self.env_fns) if isinstance(self.env_fns, bytes) else self.env_fns
        return env_fns


class Commands:
    def __init__(self, shard: Shard, envs: range, memory_fd: int) -> None:
        self._shard, self._envs, self._memory_fd = shard, envs, memory_fd
        self.apply = shard.apply

    def attach(self, layout: Layout, shared: bool) -> None:
        self._shared = shared
        self._shard.attach(Buffers(layout, self._envs, mmap.mmap(self._memory_fd, layout.size) if shared else None))

    def _with_buffers(self, result: ShardResult) -> Any:
        return result if self._shared else (result, self._shard.buffers.dump())

    def reset(self, requests: Sequence[dict[str, Any] | None]) -> Any:
        return self._with_buffers(self._shard.reset(requests))

    def step(self, actions: Any) -> Any:
        # A copy, since an array that was read-only in the caller still is, and an env may change its action.
        return self._with_buffers(
            self._shard.step(actions.copy() if type(actions) is np.ndarray else deepcopy(actions))
        )

    def shipped(self, content: bytes) -> Any:
        """Another request, which may bring classes with it."""
        name, arguments = unship(content)
        return getattr(self, name)(*arguments)

    def answer(self, request: bytes | bytearray) -> bytes:
        """An empty request is a step whose actions are in the shared buffer."""
        try:
            if request:
                name, arguments = pickle.loads(request)
                return reply((True, getattr(self, name)(*arguments)))
            # A copy, since an env may keep its action.
            result = self._shard.step(self._shard.buffers.actions.copy())  # type: ignore[union-attr]
            return b"" if result == NOTHING else reply((True, result))
        except Exception as error:
            return reply((False, errors.pack(error)))


def serve(config: WorkerConfig, command_fd: int, reply_fd: int, memory_fd: int) -> None:
    """Answer requests until the caller closes its ends."""
    channel = Channel(command_fd, reply_fd, config.spins)
    with suppress(EOFError, BrokenPipeError):
        try:
            shard = Shard(config.factories(), config.envs.start, config.mode)
            greeting = reply((True, shard.describe()))
        except Exception as error:
            channel.send(reply((False, errors.pack(error))))
            channel.receive()  # Leaving first would look like a death.
            return
        with closing(shard):
            commands = Commands(shard, config.envs, memory_fd)
            channel.send(greeting)
            while True:
                channel.wait()
                channel.send(commands.answer(channel.receive()))
