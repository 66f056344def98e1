"""Sends actions to a pool and receives its batches.

On a cheap env, EnvPool's Python layer costs as much as the step itself: `send` rebuilds the pool's whole
configuration, and `recv` copies ids and unflattens a tree. Where a pool's state is flat, `DirectLink` calls
the C++ methods under them. Any other pool, or another EnvPool's layout, goes through the public ones.
"""

from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

_ROUTING = ("env_id", "players", "players.env_id")


class Batch(NamedTuple):
    observations: Any
    rewards: np.ndarray
    dones: np.ndarray
    truncated: np.ndarray
    info: dict[str, Any]


def split_info(batched: Mapping[str, Any], size: int) -> list[dict[str, Any]]:
    """One dict an env, from a dict of arrays."""
    columns = [
        split_info(column, size) if isinstance(column, dict) else column.tolist() if column.ndim == 1 else column
        for column in batched.values()
    ]
    if not columns:
        return [{} for _ in range(size)]
    return list(map(dict, map(zip, repeat(batched), zip(*columns, strict=True))))


def without_routing(info: Mapping[str, Any]) -> dict[str, Any]:
    return {key: column for key, column in info.items() if key not in _ROUTING}


class PublicLink:
    def __init__(self, pool: Any) -> None:
        self.pool = pool
        self.all_ids: np.ndarray = pool.all_env_ids

    def send(self, actions: np.ndarray, ids: np.ndarray) -> None:
        self.pool.send(actions, ids)

    def reset(self, ids: np.ndarray) -> None:
        """Like `send`, it is answered by `receive`. The public `reset` would wait."""
        self.pool._reset(ids.astype(np.int32))

    def receive(self) -> Batch:
        observations, rewards, terminated, truncated, info = self.pool.recv()
        return Batch(observations, rewards, terminated | truncated, truncated, without_routing(info))


class DirectLink(PublicLink):
    """Raises `AttributeError` or `ValueError` for a pool that it doesn't understand."""

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        self._send, self._recv = pool._send, pool._recv
        keys = list(pool._state_keys)
        self._parts = [keys.index(key) for key in ("obs", "reward", "done", "trunc")]
        info = {key.removeprefix("info:"): index for index, key in enumerate(keys) if key.startswith("info:")}
        self._info = without_routing(info) | {"elapsed_step": keys.index("elapsed_step")}
        nested = isinstance(pool.observation_space, gym.spaces.Dict) or any({".", ":"} & set(k) for k in self._info)
        if nested or list(pool._spec._action_keys[:-1]) != ["env_id", "players.env_id"]:
            raise ValueError("not a flat pool")
        self._action_type = pool._spec._action_spec[-1][0]

    def send(self, actions: np.ndarray, ids: np.ndarray) -> None:
        ids = ids.astype(np.int32, copy=False)
        # A copy, since the pool reads it later, and the caller may reuse its array.
        self._send([ids, ids, actions.astype(self._action_type, order="C")])

    def receive(self) -> Batch:
        state = self._recv()
        observations, rewards, dones, truncated = self._parts
        info = {key: state[index] for key, index in self._info.items()}
        return Batch(state[observations], state[rewards], state[dones], state[truncated], info)


def connect(pool: Any) -> PublicLink:
    try:
        return DirectLink(pool)
    except (AttributeError, ValueError):
        return PublicLink(pool)
