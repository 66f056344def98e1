"""EnvPool's asynchronous mode: each call returns whichever `batch_size` envs finished first."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from vecbackends.adapters import envpool_native
from vecbackends.protocol import Job, Result, UnsupportedError, Vector
from vecbackends.vectors import GymnasiumVector


class AsyncVector(GymnasiumVector):
    """To the step loop it has `batch_size` envs, though they are other ones in each call."""

    def __init__(self, pool: Any, job: Job, batch_size: int) -> None:
        super().__init__(pool, replace(job, num_envs=batch_size), resets_next_step=True, seeded=True)
        self.step = self._step
        self._batches, self._started = job.num_envs // batch_size, False
        self._received: deque[Result] = deque()
        self._ages: list[bytes] = []
        self._ids = np.arange(batch_size)

    def _step(self, actions: np.ndarray) -> Result:
        self.raw.send(actions, self._ids)
        result: Result = self._received.popleft() if self._received else self.raw.recv()
        self._ids = result[4]["env_id"]
        self._ages.append(result[4]["elapsed_step"].tobytes())
        return result

    def finish(self) -> None:
        while len(self._received) < self._batches - 1:
            self._received.append(self.raw.recv())

    def reset(self) -> Result:
        if self._started:
            self.finish()
        self._received.clear()
        self._started = True
        self.raw.async_reset()
        first: Result = self.raw.recv()
        self._ids = first[4]["env_id"]
        self.finish()
        return first

    def close(self) -> None:
        super().close()
        del self.step  # A cycle, which would keep the pool's threads alive.

    def take_ages(self, calls: int) -> np.ndarray:
        taken, self._ages = self._ages[:calls], self._ages[calls:]
        return np.frombuffer(b"".join(taken), np.int32).reshape(calls, -1)


def build(job: Job) -> Vector:
    import envpool

    task_id, options = envpool_native.checked_arguments(job)
    batch_size = options.setdefault("batch_size", job.num_envs)
    if job.num_envs % batch_size:
        # The last envs could never be waited for, and their steps between slices would be free.
        raise UnsupportedError(f"batch_size {batch_size} must divide num_envs {job.num_envs}.")
    return AsyncVector(envpool.make_gymnasium(task_id, seed=job.seed, **options), job, batch_size)


BACKEND = replace(
    envpool_native.BACKEND,
    summary="EnvPool's asynchronous mode, which needs a learner that takes any envs in any order",
    build=build,
    api=None,
    code=None,
    lockstep=False,
)
