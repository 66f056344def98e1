"""The `Vector` for backends whose calls return whichever envs finished first."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.protocol import Job, Result, UnsupportedError, Vector
from vecbackends.vectors import GymnasiumVector


def batch_size(job: Job) -> int:
    size = int(job.options.get("batch_size", job.num_envs))
    if job.num_envs % size:
        # The last envs could never be waited for, and their steps between slices would be free.
        raise UnsupportedError(f"batch_size {size} must divide num_envs {job.num_envs}.")
    return size


class AsyncVector(Vector):
    """To the step loop it has `batch_size` envs, though they are other ones in each call.

    Each env's first result after `_start` is its first observation.
    """

    def __init__(self, raw: Any, job: Job, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        Vector.__init__(self, raw, replace(job, num_envs=batch_size(job)), observation_space, action_space)
        self.step, self.all_envs = self._step, job.num_envs
        self._seed: int | None = job.seed
        self._received: deque[Result] = deque()
        self._latest: Result = ()
        self._uncounted: list[tuple[np.ndarray, bytes]] = []

    @abstractmethod
    def _start(self, seed: int | None) -> None:
        """Begin to reset every env."""

    @abstractmethod
    def _send(self, actions: Any, latest: Result) -> None:
        """Give the envs of that result their actions."""

    @abstractmethod
    def _receive(self) -> Result: ...

    def _step(self, actions: Any) -> Result:
        self._send(actions, self._latest)
        self._latest = result = self._received.popleft() if self._received else self._receive()
        self._uncounted.append((self.env_ids(result), self.end_flags(result)))
        return result

    def finish(self) -> None:
        while len(self._received) < self.all_envs // self.num_envs - 1:
            self._received.append(self._receive())

    def reset(self) -> Result:
        if self._latest:
            self.finish()
        self._received.clear()
        self._uncounted.clear()
        self._start(self._seed)
        self._seed, self._latest = None, self._received.popleft() if self._received else self._receive()
        self._ages = np.full(self.all_envs, -1)
        """Each env's steps since its reset, or -1 if its next result is a first observation."""
        self._ages[self.env_ids(self._latest)] = 0
        self.finish()
        return self._latest

    def take_ages(self, calls: int) -> np.ndarray:
        taken, self._uncounted = self._uncounted[:calls], self._uncounted[calls:]
        flags = np.frombuffer(b"".join(own for _, own in taken), np.uint8).reshape(calls, -1, self.num_envs)
        ages, after_end = np.empty((calls, self.num_envs), int), -1 if self.resets_next_step else 0
        for own, (ids, _), ended in zip(ages, taken, flags.max(axis=1), strict=True):
            own[:] = self._ages[ids] + 1
            self._ages[ids] = np.where(ended, after_end, own)
        return ages

    def call(self, method: str) -> Sequence[Any]:
        raise UnsupportedError("its envs can't be asked while others are stepping. Use another kind of --actions.")

    def close(self) -> None:
        super().close()
        del self.step  # A cycle, which would keep a pool's threads alive.


class SendRecvVector(AsyncVector, GymnasiumVector):
    """For EnvPool's `async_reset`, `send` and `recv`. Pass `seeded` if it was built with the job's seed."""

    resets_next_step = True

    def __init__(self, raw: Any, job: Job, *, seeded: bool = False) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)
        self._seed = None if seeded else job.seed

    def _start(self, seed: int | None) -> None:
        self.raw.async_reset(**{} if seed is None else {"seed": seed})

    def _send(self, actions: Any, latest: Result) -> None:
        self.raw.send(actions, latest[4]["env_id"])

    def _receive(self) -> Result:
        result: Result = self.raw.recv()
        return result

    def env_ids(self, result: Result) -> np.ndarray:
        ids: np.ndarray = result[4]["env_id"]
        return ids
