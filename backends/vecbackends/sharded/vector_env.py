"""The sharded engine behind Gymnasium's `VectorEnv` interface."""

import warnings
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from typing import Any, Unpack

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from vecbackends.sharded import async_arguments, operations, pools
from vecbackends.sharded.async_arguments import ObservationMode
from vecbackends.sharded.batching import InfoBatcher
from vecbackends.sharded.first_ready import FirstReadyPool
from vecbackends.sharded.options import Keywords
from vecbackends.sharded.shard import EnvFn, ShardResult
from vecbackends.sharded.states import PENDING, State
from vecbackends.sharded.workers import WorkerProcesses, WorkerSet

Seed = int | Sequence[int | None] | None
Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]
_WORKER_PLACE = 5


class ShardedVectorEnv(VectorEnv[Any, Any, Any]):
    """A drop-in for `AsyncVectorEnv` that steps several envs in each of a few processes.

    The arguments up to `max_concurrency` are Gymnasium's. With a `batch_size`, it also has EnvPool's `async_reset`,
    `send` and `recv`. The other options are those of `ShardedVecEnv`.
    """

    def __class_getitem__(cls, types: Any) -> Any:
        """Programs may write `AsyncVectorEnv[ObsType, ActType]`."""
        return cls

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("worker") is None and not any(arguments[_WORKER_PLACE : _WORKER_PLACE + 1]):
            return super().__new__(cls)
        warnings.warn("A worker function serves one env a process, so this is a plain AsyncVectorEnv.", stacklevel=2)
        return AsyncVectorEnv(*arguments, **keywords)

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        shared_memory: bool = True,
        copy: bool = True,
        context: str | None = None,
        daemon: bool = True,
        worker: Callable[..., None] | None = None,
        observation_mode: ObservationMode = "same",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_concurrency: int | None = None,
        *,
        start_method: str | None = None,
        batch_size: int | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        async_arguments.check_observation_mode(observation_mode)
        self.env_fns, self.shared_memory, self.copy, self.context = env_fns, shared_memory, copy, context
        self.daemon, self.worker, self.max_concurrency, self.batch_size = daemon, worker, max_concurrency, batch_size
        self.autoreset_mode, self.observation_mode = AutoresetMode(autoreset_mode), observation_mode
        given = async_arguments.pool_options(shared_memory, context, max_concurrency, start_method, batch_size, options)
        if self.autoreset_mode is AutoresetMode.DISABLED and (batch_size or given.background_reset):
            raise ValueError("batch_size and background_reset need envs that reset themselves. Change autoreset_mode.")
        kind, processes = pools.choose(given)
        self._pool = pool = kind(
            env_fns, self.autoreset_mode, given, self._adopt_spaces, self._make_workers() or processes
        )
        self.num_envs, self.render_mode = pool.num_envs, pool.render_modes[0]
        self.metadata = pool.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = pool.observation_space, pool.action_space
        self.action_space = batch_space(pool.action_space, self.num_envs)
        self._actions_are_nested = isinstance(pool.action_space, spaces.Dict | spaces.Tuple)
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._batcher = InfoBatcher(pool.buffers, pool.shards, same_step)
        if isinstance(pool, FirstReadyPool):
            rows = [range(row, row + 1) for row in range(batch_size or 0)]
            self._ready_batcher = InfoBatcher(pool.batch, rows, same_step)
        self._results: list[ShardResult] = []

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # So that `help` shows these parameters.

    def _make_workers(self) -> WorkerSet | None:
        """A subclass's own, in place of processes."""
        return None

    def _adopt_spaces(self, observed: list[Space[Any]], acted: list[Space[Any]]) -> Space[Any]:
        self.observation_space, single = async_arguments.observation_spaces(self.observation_mode, observed, acted)
        return single

    @property
    def observations(self) -> Any:
        """The latest batch, which the next call overwrites."""
        return self._pool.buffers.observations(self._results, copy=False)

    @property
    def processes(self) -> list[BaseProcess]:
        """One for each worker."""
        workers = self._pool.workers
        return workers.lend_processes() if isinstance(workers, WorkerProcesses) else []

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self._pool.state is State.STEPPING:
            self._pool.step_wait()
        self.reset_async(seed, options)
        return self.reset_wait()

    def reset_async(self, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        self._pool.reset_async(async_arguments.reset_requests(self.num_envs, seed, options))

    def reset_wait(self, timeout: float | None = None) -> tuple[Any, dict[str, Any]]:
        pool = self._pool
        self._results = results = pool.reset_wait(timeout)
        return pool.buffers.observations(results, self.copy), self._batcher.one_by_one(results)

    def step(self, actions: Any) -> Step:
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any) -> None:
        self._pool.step_async(list(iterate(self.action_space, actions)) if self._actions_are_nested else actions)

    def step_wait(self, timeout: float | None = None) -> Step:
        pool = self._pool
        self._results = results = pool.step_wait(timeout)
        buffers = pool.buffers
        return (
            buffers.observations(results, self.copy),
            buffers.rewards.copy(),
            buffers.terminated.copy(),
            buffers.truncated.copy(),
            self._batcher.of_step(results),
        )

    def _first_ready(self) -> FirstReadyPool:
        if not isinstance(self._pool, FirstReadyPool):
            raise RuntimeError("async_reset(), send() and recv() need a batch_size. Give one to ShardedVectorEnv.")
        return self._pool

    def async_reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Reset every env. `recv` gives their first observations."""
        self._first_ready()
        if options and "reset_mask" in options:
            raise ValueError("async_reset() resets every env, so it takes no reset_mask.")
        self.reset_async(seed, options)

    def send(self, actions: Any, env_ids: Any) -> None:
        """Have those envs take a step, with one action each. It returns at once."""
        nested = self._actions_are_nested
        self._first_ready().send(list(iterate(self.action_space, actions)) if nested else actions, env_ids)

    def recv(self) -> Step:
        """The results of the first `batch_size` envs to finish. `info["env_id"]` says which they are."""
        pool = self._first_ready()
        (ids, results), ready = pool.receive(), pool.batch
        info = self._ready_batcher.of_step(results) | {"env_id": ids, "_env_id": np.ones(len(ids), bool)}
        return ready.observations(results), ready.rewards.copy(), ready.terminated.copy(), ready.truncated.copy(), info

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of every env, or get an attribute that is not callable."""
        self.call_async(name, *args, **kwargs)
        return self.call_wait()

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        targets = [(index, (name, args, kwargs)) for index in range(self.num_envs)]
        self._pool.call_async(operations.call_or_get, targets, changes=bool(args or kwargs))

    def call_wait(self, timeout: float | None = None) -> tuple[Any, ...]:
        return tuple(self._pool.call_wait(timeout))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or tuple has one value an env. Anything else goes to all."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} values, one for each env, not {len(values)}.")
        targets = [(index, ("set_wrapper_attr", name, value)) for index, value in enumerate(values)]
        self._pool.call(operations.call_own, targets, changes=True)

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        """`timeout` stands for `close_timeout`. With `terminate`, the workers are killed at once."""
        if hasattr(self, "_pool"):
            pending = self._pool.state
            vars(self).pop("_batcher", None)  # It holds on to the shared block.
            self._pool.close(0 if terminate else timeout)
            if pending in PENDING and not self.batch_size:
                warnings.warn(f"close() was called while a {pending.value} was in progress.", stacklevel=3)
