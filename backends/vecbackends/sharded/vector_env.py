"""The sharded engine behind Gymnasium's `VectorEnv` interface."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Unpack

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_differing_spaces, batch_space, iterate

from vecbackends.sharded import infos as packing
from vecbackends.sharded import operations
from vecbackends.sharded.options import Keywords, Options
from vecbackends.sharded.pool import Pool
from vecbackends.sharded.shard import EnvFn, ShardResult
from vecbackends.sharded.workers import LocalWorkers, Workers

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]


class ShardedVectorEnv(VectorEnv[Any, Any, Any]):
    """A `VectorEnv` that steps several envs in each of a few processes.

    `autoreset_mode` and `observation_mode` are Gymnasium's. The other options are those of `ShardedVecEnv`.
    """

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        *,
        start_method: str | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        observation_mode: str | tuple[Space[Any], Space[Any]] = "same",
        **options: Unpack[Keywords],
    ) -> None:
        if observation_mode not in ("same", "different") and not isinstance(observation_mode, tuple):
            raise ValueError(f"observation_mode must be 'same', 'different' or two spaces, not {observation_mode!r}.")
        self.autoreset_mode, self.observation_mode = AutoresetMode(autoreset_mode), observation_mode
        self._pool = pool = Pool(
            env_fns, self.autoreset_mode, Options.given(start_method, options), self._adopt_spaces, self._make_workers()
        )
        self.num_envs, self.render_mode = pool.num_envs, pool.render_modes[0]
        self.metadata = pool.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = pool.observation_space, pool.action_space
        self.action_space = batch_space(pool.action_space, self.num_envs)
        self._actions_are_nested = isinstance(pool.action_space, spaces.Dict | spaces.Tuple)
        self._must_reset_by_hand = self.autoreset_mode is AutoresetMode.DISABLED
        self._everyone, self._ended = np.ones(self.num_envs, bool), np.zeros(self.num_envs, bool)

    def _make_workers(self) -> Workers:
        return LocalWorkers()

    def _adopt_spaces(self, observed: list[Space[Any]], acted: list[Space[Any]]) -> Space[Any]:
        mode, single = self.observation_mode, observed[0]
        if isinstance(mode, tuple):
            self.observation_space, single = mode
        else:
            self.observation_space = (
                batch_space(single, len(observed)) if mode == "same" else batch_differing_spaces(observed)
            )
        for index, (observation_space, action_space) in enumerate(zip(observed, acted, strict=True)):
            if not (
                observation_space == single if mode == "same" else is_space_dtype_shape_equiv(observation_space, single)
            ):
                raise ValueError(
                    f"Env {index} has the observation space {observation_space}, not {single}. "
                    "If only their bounds differ, pass observation_mode='different'."
                )
            if action_space != acted[0]:
                raise ValueError(f"Env {index} has the action space {action_space}, not {acted[0]}.")
        return single

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if isinstance(seeds, Integral):
            seeds = range(int(seeds), int(seeds) + self.num_envs)
        if len(seeds) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} seeds, one for each env, not {len(seeds)}.")
        mask = self._everyone
        if options is not None and "reset_mask" in options:
            options = dict(options)
            mask = np.asarray(options.pop("reset_mask"))
            if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
                raise ValueError(f"reset_mask must be {self.num_envs} booleans, of which at least one is true.")
        requests = [{"seed": own, "options": options} if due else None for own, due in zip(seeds, mask, strict=True)]
        results = self._pool.reset(requests)
        self._ended[mask] = False
        return self._pool.observations(results), self._batch_infos(results)

    def step_async(self, actions: Any) -> None:
        if self._must_reset_by_hand and self._ended.any():
            raise RuntimeError(f"Env {self._ended.argmax()} has ended, and autoreset is disabled. Reset it first.")
        if self._actions_are_nested:
            actions = list(iterate(self.action_space, actions))
        self._pool.begin_step(actions)

    def step_wait(self) -> Step:
        pool = self._pool
        results, buffers = pool.finish_step(), pool.buffers
        if self._must_reset_by_hand:
            self._ended = buffers.terminated | buffers.truncated
        return (
            pool.observations(results),
            buffers.rewards.copy(),
            buffers.terminated.copy(),
            buffers.truncated.copy(),
            self._batch_infos(results),
        )

    def step(self, actions: Any) -> Step:
        self.step_async(actions)
        return self.step_wait()

    def _batch_infos(self, results: list[ShardResult]) -> dict[str, Any]:
        shards, episode_ends = [], []
        for packed, own, _ in results:
            shards.append(packed)
            episode_ends += own
        if not episode_ends:
            batched = packing.batch_columns(shards, self._everyone) if any(shards) else {}
            if batched is not None:
                return batched
        batched, after_reset = {}, {}
        if episode_ends:
            lasts, ended = np.empty(self.num_envs, object), np.zeros(self.num_envs, bool)
            for index, last, info in episode_ends:
                lasts[index], ended[index], after_reset[index] = self._pool.buffers.thaw(last), True, info
            batched = {"final_obs": lasts, "_final_obs": ended, "final_info": {}, "_final_info": ended.copy()}
            if not (any(shards) or any(after_reset.values())):
                return batched
        for envs, packed in zip(self._pool.shards, shards, strict=True):
            for index, info in zip(envs, packing.unpack(packed, len(envs)), strict=True):
                if index in after_reset:
                    batched, info = self._add_info(batched, {"final_info": info}, index), after_reset[index]
                batched = self._add_info(batched, info, index)
        return batched

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of every env, or get an attribute that is not callable."""
        targets = [(index, (name, args, kwargs)) for index in range(self.num_envs)]
        return tuple(self._pool.apply(operations.call_or_get, targets))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or tuple has one value an env. Anything else goes to all."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} values, one for each env, not {len(values)}.")
        targets = [(index, ("set_wrapper_attr", name, value)) for index, value in enumerate(values)]
        self._pool.apply(operations.call_own, targets)

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_pool"):
            self._pool.close()
