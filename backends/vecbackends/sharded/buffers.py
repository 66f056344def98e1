"""The arrays of one step, laid out in a block of memory that may be shared."""

import math
import mmap
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from vecbackends.sharded.infos import RECORD_BYTES
from vecbackends.sharded.observations import Store

Path = tuple[Any, ...]
"""The keys that lead to a part of a Dict or Tuple observation."""
Loose = dict[int, dict[Path, Any]]
"""The parts of observations that are not in the buffers, by the env's index."""
_FIXED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_ALIGNMENT = 64
_MOST_LAST_BYTES = 2**12
"""An env with larger observations is slow enough that pickling one for each episode costs nothing."""
_ALL = slice(None)


def _leaves(space: Space[Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _part(observation: Any, path: Path) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _name(index: int, path: Path) -> str:
    return f"Part {list(path)} of env {index}'s observation" if path else f"The observation of env {index}"


def _assemble(space: Space[Any], leaves: Mapping[Path, Any], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, leaves, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, leaves, (*path, key)) for key, part in enumerate(space.spaces))
    return leaves[path]


class Layout:
    """Where each array lies. Parts of an observation that have no fixed shape are loose: they get pickled."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any], num_envs: int, store: Store) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.store = store
        leaves = list(_leaves(observation_space))
        self.fixed = [path for path, space in leaves if isinstance(space, _FIXED)]
        self.loose = [path for path, space in leaves if not isinstance(space, _FIXED)]
        self.has_actions = isinstance(action_space, _FIXED)
        observed: list[tuple[Any, Any]] = [(own.shape, own.dtype) for _, own in leaves if isinstance(own, _FIXED)]
        self.has_lasts = self.fixed == [()] and _row_bytes(*observed[0]) <= _MOST_LAST_BYTES
        flags = [((), np.bool_)] * 3
        rewards = [((), np.float64), ((), np.uint8)]
        rows = [*flags, *rewards, ((RECORD_BYTES,), np.uint8), observed[0] if self.has_lasts else ((0,), bool)]
        rows += [*observed, (action_space.shape, action_space.dtype)] if self.has_actions else observed
        self.arrays, self.size = [], 0
        for shape, dtype in rows:
            self.arrays.append(((num_envs, *shape), np.dtype(dtype).str, self.size))
            self.size += -(-num_envs * _row_bytes(shape, dtype) // _ALIGNMENT) * _ALIGNMENT


def _row_bytes(shape: tuple[int, ...], dtype: Any) -> int:
    return math.prod(shape) * int(np.dtype(dtype).itemsize)


class Buffers:
    """The rows of `envs` in `memory`, or in private memory.

    `ended` is `terminated | truncated`. `reward_types` has NumPy's character code for the type that each env gave.
    `records` holds infos, and `lasts` the last observation of an episode.
    """

    def __init__(self, layout: Layout, envs: range, memory: mmap.mmap | bytearray | None = None) -> None:
        self._first = envs.start
        if memory is None:
            layout = Layout(layout.observation_space, layout.action_space, len(envs), layout.store)
            envs, memory = range(len(envs)), bytearray(layout.size)
        self._layout, self._rows, self.memory = layout, range(len(envs)), memory
        whole = [np.ndarray(shape, dtype, memory, offset) for shape, dtype, offset in layout.arrays]
        arrays = [array[envs.start : envs.stop] for array in whole]
        self.actions = arrays.pop() if layout.has_actions else None
        self.results = arrays
        self.ended, self.terminated, self.truncated, self.rewards, self.reward_types, *others = arrays
        self.records, self.lasts, *self._fixed = others
        self.plain = self._fixed[0] if layout.fixed == [()] else None
        """The observations, where they are one array."""
        self.ended_bytes = self.ended.data.tobytes
        """`1 in ended_bytes()` says whether any env has ended, in a fraction of the time that numpy takes."""
        self._last_form = (self.lasts.dtype, self.lasts.shape[1:]) if layout.has_lasts and self.lasts.ndim > 1 else None

    def ended_rows(self) -> list[int]:
        return [*compress(self._rows, self.ended_bytes())]

    def put(self, row: int, observation: Any) -> dict[Path, Any]:
        """Store an observation, and return its loose parts."""
        layout = self._layout
        loose = {}
        for path, array in zip(layout.fixed, self._fixed, strict=True):
            value = _part(observation, path)
            given = np.asarray(value)
            if given.dtype == array.dtype and given.shape == array.shape[1:]:
                array[row] = given
            elif not layout.store(value, array[row, ...], _name(self._first + row, path)):
                loose[path] = given.copy()
        for path in layout.loose:
            loose[path] = _part(observation, path)
        return loose

    def observations(self, results: Sequence[tuple[Any, Any, Loose]], copy: bool = True) -> Any:
        """A batch, from the buffers and the loose parts in each shard's result."""
        loose: Loose = {}
        for _, _, own in results:
            if own:
                loose |= own
        if self.plain is not None and not loose:
            return self.plain.copy() if copy else self.plain
        leaves: dict[Path, Any] = {path: tuple(own[path] for own in loose.values()) for path in self._layout.loose}
        for path, array in zip(self._layout.fixed, self._fixed, strict=True):
            if uncast := {index: own[path] for index, own in loose.items() if path in own}:
                leaves[path] = np.stack([uncast[row] if row in uncast else array[row] for row in range(len(array))])
            else:
                leaves[path] = array.copy() if copy else array
        return _assemble(self._layout.observation_space, leaves)

    def observation(self, row: int, loose: dict[Path, Any]) -> Any:
        """One env's, from its row and its loose parts. Before its first reset, those are None."""
        leaves = {path: array[row].copy() for path, array in zip(self._layout.fixed, self._fixed, strict=True)}
        return _assemble(self._layout.observation_space, dict.fromkeys(self._layout.loose) | leaves | loose)

    def keep_last(self, row: int, observation: Any) -> list[Any]:
        """Store an episode's last observation. If `lasts` would change its type, it gives a copy in a list instead."""
        if type(observation) is np.ndarray and (observation.dtype, observation.shape) == self._last_form:
            self.lasts[row] = observation
            return []
        return [deepcopy(observation)]

    def take(self, other: "Buffers", rows: np.ndarray) -> None:
        """Copy those rows of another's results, as many as this one has."""
        for ours, theirs in zip(self.results, other.results, strict=True):
            theirs.take(rows, 0, ours, "clip")

    def dump(self, rows: slice = _ALL) -> list[bytes]:
        return [array[rows].tobytes() for array in self.results]

    def load(self, dumped: list[bytes], rows: slice = _ALL) -> None:
        for array, content in zip(self.results, dumped, strict=True):
            part = array[rows]
            part[...] = np.frombuffer(content, array.dtype).reshape(part.shape)
