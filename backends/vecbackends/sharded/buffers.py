"""The arrays of one step, laid out in a block of memory that may be shared."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces

Path = tuple[Any, ...]
"""The keys that lead to a part of a Dict or Tuple observation."""
_FIXED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_ALIGNMENT = 64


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


def _assemble(space: Space[Any], leaves: Mapping[Path, Any], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, leaves, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, leaves, (*path, key)) for key, part in enumerate(space.spaces))
    return leaves[path]


class Layout:
    """Where each array lies. Parts of an observation that have no fixed shape are loose: they get pickled."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any], num_envs: int) -> None:
        self.observation_space, self.num_envs = observation_space, num_envs
        leaves = list(_leaves(observation_space))
        self.fixed = [path for path, space in leaves if isinstance(space, _FIXED)]
        self.loose = [path for path, space in leaves if not isinstance(space, _FIXED)]
        self.has_actions = isinstance(action_space, _FIXED)
        rows: list[tuple[Any, Any]] = [((), np.float64), ((), np.bool_), ((), np.bool_)]
        rows += [(space.shape, space.dtype) for _, space in leaves if isinstance(space, _FIXED)]
        rows += [(action_space.shape, action_space.dtype)] if self.has_actions else []
        self.arrays, self.size = [], 0
        for shape, dtype in rows:
            self.arrays.append(((num_envs, *shape), dtype, self.size))
            size = num_envs * int(np.prod(shape)) * np.dtype(dtype).itemsize
            self.size += -(-size // _ALIGNMENT) * _ALIGNMENT


class Buffers:
    """The rows of `envs` in `memory`, or in private memory."""

    def __init__(self, layout: Layout, envs: range, memory: Any = None) -> None:
        self._layout = layout
        if memory is None:
            arrays = [np.zeros((len(envs), *shape[1:]), dtype) for shape, dtype, _ in layout.arrays]
        else:
            whole = [np.ndarray(shape, dtype, memory, offset) for shape, dtype, offset in layout.arrays]
            arrays = [array[envs.start : envs.stop] for array in whole]
        self.actions = arrays.pop() if layout.has_actions else None
        self.results = arrays
        self.rewards, self.terminated, self.truncated, *self._fixed = arrays
        self.plain = self._fixed[0] if layout.fixed == [()] else None
        """The observations, where they are one array."""
        self._row_shape = layout.observation_space.shape or ()

    def put(self, row: int, observation: Any) -> list[Any]:
        """Store an observation, and return its loose parts."""
        for path, array in zip(self._layout.fixed, self._fixed, strict=True):
            array[row] = _part(observation, path)
        return [_part(observation, path) for path in self._layout.loose]

    def observations(self, loose: list[list[Any]]) -> Any:
        """A batch that is the caller's to keep. `loose` has each env's loose parts."""
        if self.plain is not None:
            return self.plain.copy()
        leaves: dict[Path, Any] = dict(zip(self._layout.loose, zip(*loose, strict=True), strict=False))
        leaves.update(zip(self._layout.fixed, [array.copy() for array in self._fixed], strict=True))
        return _assemble(self._layout.observation_space, leaves)

    def freeze(self, observation: Any) -> Any:
        """A copy for `thaw`. An array like the buffer's becomes bytes, which pickle many times faster."""
        plain = self.plain
        is_alike = type(observation) is np.ndarray and plain is not None and observation.dtype == plain.dtype
        return observation.tobytes() if is_alike and observation.shape == self._row_shape else [deepcopy(observation)]

    def thaw(self, frozen: Any) -> Any:
        if type(frozen) is list:
            return frozen[0]
        return np.ndarray(self._row_shape, self._fixed[0].dtype, bytearray(frozen))

    def dump(self) -> list[bytes]:
        return [array.tobytes() for array in self.results]

    def load(self, dumped: list[bytes]) -> None:
        for array, content in zip(self.results, dumped, strict=True):
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)
