"""TorchRL's `AsyncEnvPool`, on processes and with its exchange through shared memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.adapters.torchrl_parallel import TorchRLVector, simple_spaces, wrapped
from vecbackends.asynchronous import AsyncVector, batch_size
from vecbackends.process.children import default_start_method
from vecbackends.protocol import Backend, Job, Result, Vector, Workers


def _make(env_fn: Callable[[], gym.Env[Any, Any]], seed: int) -> Any:
    env = wrapped(env_fn, seed)
    env.seed_next_reset()  # The pool can't call an env's methods, and resets none before it is asked to.
    return env


class PoolVector(AsyncVector, TorchRLVector):
    """In place of infos, a result has the tensordict that the next actions go in, and the ids."""

    def _result(self, state: Any, rewards: np.ndarray, ended: np.ndarray) -> Result:
        return self._observations(state), rewards, ended, state, np.array(state["env_index"])

    def _start(self, seed: int | None) -> None:
        state, nothing = self.raw.reset(), np.zeros(self.num_envs, bool)
        for first in range(0, self.all_envs, self.num_envs):
            self._received.append(self._result(state[first : first + self.num_envs].clone(), nothing * 0.0, nothing))

    def _send(self, actions: Any, latest: Result) -> None:
        self.raw.async_step_and_maybe_reset_send(latest[3].set("action", actions))

    def _receive(self) -> Result:
        stepped, state = self.raw.async_step_and_maybe_reset_recv(min_get=self.num_envs, max_get=self.num_envs)
        after = stepped.get("next")
        return self._result(state, after.get("reward").numpy()[:, 0], after.get("done").numpy())

    def env_ids(self, result: Result) -> np.ndarray:
        ids: np.ndarray = result[4]
        return ids


def build(job: Job) -> Vector:
    from torchrl.envs import AsyncEnvPool

    spaces, _ = simple_spaces(job), batch_size(job)
    makers = [partial(_make, env_fn, job.seed + index) for index, env_fn in enumerate(job.env_fns)]
    share = math.ceil(job.num_envs / job.workers)
    with default_start_method(job.start_method):
        raw = AsyncEnvPool(makers, backend="multiprocessing", exchange="shm", envs_per_worker=share)
    return PoolVector(raw, job, *spaces)


BACKEND = Backend(
    summary="TorchRL's AsyncEnvPool: the first envs to finish form a batch; those in one process are threads",
    build=build,
    workers=Workers.ANY,
    imports=("torch", "torchrl.envs"),
    install="pip install torchrl",
    has_start_method=True,
    lockstep=False,
    tells_env_ids=True,
    equal_shares=True,
)
