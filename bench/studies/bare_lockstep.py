"""The least that a lockstep backend can do while it keeps every env out of the caller, as a yardstick for ours.

Actions and observations lie in shared memory, and each worker has a semaphore for each direction. The caller shares
a CPU with the first worker, so each of the two sleeps while the other works. The other workers poll for up to 5 ms,
and so does the caller for them. It carries no infos, rewards or episode ends, and handles no errors.
"""

import multiprocessing
import os
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from vecbackends.process.limits import split_envs
from vecbackends.sharded.shard import EnvFn

_POLL_S = 0.005


def _poll(semaphore: Any) -> None:
    until_s = perf_counter() + _POLL_S
    while perf_counter() < until_s:
        if semaphore.acquire(False):
            return
        os.sched_yield()
    semaphore.acquire()


def _arrays(blocks: list[Any], spaces: list[Any]) -> list[np.ndarray]:
    return [
        np.frombuffer(block, space.dtype).reshape(-1, *space.shape) for block, space in zip(blocks, spaces, strict=True)
    ]


def _work(env_fns: Sequence[EnvFn], rows: range, blocks: list[Any], spaces: list[Any], go: Any, done: Any) -> None:
    envs = [(row, env_fns[row]()) for row in rows]
    actions, observations = _arrays(blocks, spaces)
    for row, env in envs:
        env.reset(seed=row)
    while True:
        done.release()
        if rows.start:
            _poll(go)
        else:
            go.acquire()
        for row, env in envs:
            observation, _, terminated, truncated, _ = env.step(actions[row])
            observations[row] = env.reset()[0] if terminated or truncated else observation


class BareLockstep:
    def __init__(self, env_fns: Sequence[EnvFn], workers: int) -> None:
        context = multiprocessing.get_context("fork")
        sample = env_fns[0]()
        spaces = [sample.action_space, sample.observation_space]
        blocks = [context.RawArray("B", len(env_fns) * np.asarray(space.sample()).nbytes) for space in spaces]
        self._actions, self._observations = _arrays(blocks, spaces)
        gos = [context.Semaphore(0) for _ in range(workers)]
        dones = [context.Semaphore(0) for _ in range(workers)]
        self._workers = [
            context.Process(target=_work, args=(env_fns, rows, blocks, spaces, go, done), daemon=True)
            for rows, go, done in zip(split_envs(len(env_fns), workers), gos, dones, strict=True)
        ]
        for worker in self._workers:
            worker.start()
        for done in dones:
            done.acquire()
        self._wakes = [go.release for go in reversed(gos)]
        self._first_done, *self._others_done = dones

    def reset(self) -> None:
        """Its workers have done that."""

    def step(self, actions: np.ndarray) -> np.ndarray:
        self._actions[...] = actions
        for wake in self._wakes:
            wake()
        self._first_done.acquire()
        for done in self._others_done:
            _poll(done)
        return self._observations.copy()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.join()
