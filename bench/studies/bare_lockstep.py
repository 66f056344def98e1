"""The least that a lockstep backend on two processes can do, as a yardstick for the sharded envs.

The caller steps half the envs, and one worker the rest. Actions and observations lie in shared memory. The two
meet after each step on two semaphores, and poll for 1 ms before they block. The caller copies the observations
once. It carries no infos, rewards or episode ends, and handles no errors.
"""

import multiprocessing
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from vecbackends.sharded.shard import Env, EnvFn

_POLL_S = 0.001


def _meet(semaphore: Any) -> None:
    until_s = perf_counter() + _POLL_S
    while perf_counter() < until_s:
        if semaphore.acquire(False):
            return
    semaphore.acquire()


class _Half:
    def __init__(self, env_fns: Sequence[EnvFn], rows: range, blocks: list[Any]) -> None:
        self.envs: list[tuple[int, Env]] = [(row, env_fns[row]()) for row in rows]
        spaces: list[Any] = [self.envs[0][1].action_space, self.envs[0][1].observation_space]
        self.actions, self.observations = (
            np.frombuffer(block, space.dtype).reshape(-1, *space.shape)
            for block, space in zip(blocks, spaces, strict=True)
        )
        for row, env in self.envs:
            env.reset(seed=row)

    def step(self) -> None:
        actions, observations = self.actions, self.observations
        for row, env in self.envs:
            observation, _, terminated, truncated, _ = env.step(actions[row])
            observations[row] = env.reset()[0] if terminated or truncated else observation


def _work(env_fns: Sequence[EnvFn], rows: range, blocks: list[Any], go: Any, done: Any) -> None:
    half = _Half(env_fns, rows, blocks)
    while True:
        done.release()
        _meet(go)
        half.step()


class BareLockstep:
    def __init__(self, env_fns: Sequence[EnvFn]) -> None:
        context, count, sample = multiprocessing.get_context("spawn"), len(env_fns), env_fns[0]()
        sizes = [np.asarray(space.sample()).nbytes for space in (sample.action_space, sample.observation_space)]
        blocks = [context.RawArray("B", count * size) for size in sizes]
        self._go, self._done = context.Semaphore(0), context.Semaphore(0)
        arguments = (env_fns, range(count // 2, count), blocks, self._go, self._done)
        self._worker = context.Process(target=_work, args=arguments, daemon=True)
        self._worker.start()
        self._half = _Half(env_fns, range(count // 2), blocks)
        self._done.acquire()

    def step(self, actions: np.ndarray) -> np.ndarray:
        self._half.actions[...] = actions
        self._go.release()
        self._half.step()
        _meet(self._done)
        return self._half.observations.copy()

    def close(self) -> None:
        self._worker.kill()
        self._worker.join()
