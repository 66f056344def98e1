"""The sharded engine with threads for workers. They run side by side only where the GIL lets them."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from vecbackends.process import system
from vecbackends.sharded.shard import EnvFn
from vecbackends.sharded.vector_env import ShardedVectorEnv
from vecbackends.sharded.worker import Commands, WorkerConfig, greet
from vecbackends.sharded.workers import Reply, WorkerSet

Queue = SimpleQueue[Any]


def _serve(config: WorkerConfig, memory: system.Memory, requests: Queue, replies: Queue) -> None:
    try:
        shard, greeting = greet(config)
        replies.put(greeting)
        if shard:
            with closing(shard):
                commands = Commands(shard, config.envs, memory)
                while (request := requests.get()) is not None:
                    replies.put(commands.answer(request))
    except BaseException as error:  # Such as an env's call of exit(), which would end only this thread.
        replies.put(error)


class WorkerThreads(WorkerSet):
    """Each env is built, stepped and closed by one thread."""

    def __init__(self) -> None:
        super().__init__()
        self._threads: list[threading.Thread] = []
        self._queues: list[tuple[Queue, Queue]] = []

    def start(self, method: str, configs: list[WorkerConfig], memory: system.Memory) -> None:
        for config in configs:
            self.envs.append(config.envs)
            self._queues.append(queues := (Queue(), Queue()))
            self._threads.append(threading.Thread(target=_serve, args=(config, memory, *queues), daemon=True))
            self._threads[-1].start()

    def send(self, number: int, request: bytes) -> None:
        self._queues[number][0].put(request)

    def receive(self, number: int, deadline_s: float) -> Reply:
        if isinstance(message := self._queues[number][1].get(), BaseException):
            raise message
        return self._unpickled(number, message)

    def ask_to_stop(self) -> None:
        for requests, _ in self._queues:
            requests.put(None)

    def close(self, deadline_s: float, *, drops_calls: bool, quietly: bool = False) -> None:
        self.ask_to_stop()
        while self._threads:
            self._threads.pop().join(max(0, min(deadline_s - time.monotonic(), threading.TIMEOUT_MAX)))


class ThreadVectorEnv(ShardedVectorEnv):
    """With same-step reset. The calling thread is one of the workers."""

    def __init__(self, env_fns: Sequence[EnvFn], workers: int) -> None:
        # "fork" stands for factories that need no pickling.
        super().__init__(env_fns, autoreset_mode="SameStep", workers=workers, isolate=False, context="fork")

    def _make_workers(self) -> WorkerSet:
        return WorkerThreads()
