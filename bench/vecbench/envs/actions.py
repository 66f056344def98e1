"""Chooses actions. Env i's choices depend on `seed + i` alone, so every backend gets the same ones."""

import copy
import inspect
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.protocol import Result, Vector
from vecbench.envs import imports
from vecbench.errors import InputError

_MOST_TURNS = 1024
_MOST_VALUES = 2**17  # For each env, so that a huge action space doesn't fill the memory.


def ended(vector: Vector, result: Result) -> np.ndarray:
    """For each env, whether its episode ended in this call."""
    flags = np.frombuffer(vector.end_flags(result), np.uint8)
    return np.asarray(flags.reshape(-1, vector.num_envs).any(axis=0))


class Chooser(ABC):
    """Call it with the latest result to get the next batch of actions."""

    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        self._turns = np.zeros(vector.all_envs, int)
        self._everyone = np.ones(vector.num_envs, bool)

    def __call__(self, result: Result) -> Any:
        # An env that this call will only reset doesn't use up a choice.
        acting = ~ended(self.vector, result) if self.vector.resets_next_step else self._everyone
        ids = self.vector.env_ids(result)
        actions = self._choose(result, acting, ids)
        self._turns[ids] += acting
        return self.vector.batch(actions)

    @abstractmethod
    def _choose(self, result: Result, acting: np.ndarray, ids: np.ndarray) -> Any: ...

    def for_timing(self) -> Callable[[Result], Any]:
        return self


class RandomChooser(Chooser):
    def __init__(self, vector: Vector, seed: int, turns: int) -> None:
        super().__init__(vector)
        self._streams = [_sample(vector.action_space, seed + index, turns) for index in range(vector.all_envs)]

    def _choose(self, result: Result, acting: np.ndarray, ids: np.ndarray) -> Any:
        return [_fresh(self._streams[index][self._turns[index] % len(self._streams[index])]) for index in ids.tolist()]

    def for_timing(self) -> Callable[[Result], Any]:
        """Batches made beforehand. `next` takes the result as its default, which it never needs."""
        streams = self._streams[: self.vector.num_envs]
        rows: Any = np.stack(streams, axis=1) if isinstance(streams[0], np.ndarray) else zip(*streams, strict=True)
        batches = [self.vector.batch(row) for row in rows]
        # An env may change its action in place, so any that is not a plain number is copied for each call.
        if isinstance(self.vector.action_space, gym.spaces.Discrete | gym.spaces.Text):
            return partial(next, itertools.cycle(batches))
        copier: Any = np.ndarray.copy if isinstance(batches[0], np.ndarray) else _fresh
        return partial(next, map(copier, itertools.cycle(batches)))


def _fresh(action: Any) -> Any:
    """A copy of an action or a batch of them, in a fraction of the time that `deepcopy` takes."""
    if isinstance(action, np.ndarray):
        return action.copy()
    if isinstance(action, dict):
        return {key: _fresh(part) for key, part in action.items()}
    if isinstance(action, tuple) and hasattr(action, "_fields"):
        return type(action)(*map(_fresh, action))
    return type(action)(map(_fresh, action)) if isinstance(action, list | tuple) else action


def _sample(space: gym.Space[Any], seed: int, turns: int) -> Any:
    turns = min(turns, max(16, _MOST_VALUES // int(np.prod(space.shape or (1,)))))
    generator = np.random.default_rng([seed, 1])  # Apart from the env's own stream, which has that seed.
    if type(space) is gym.spaces.Discrete:
        return space.start + generator.integers(space.n, size=turns)
    if type(space) is gym.spaces.Box and np.issubdtype(space.dtype, np.floating):
        low, high = space.low.astype(float), space.high.astype(float)
        if space.is_bounded() and np.abs([low, high]).max() < 1e30:
            # Single precision, since a native env may declare another type for the same actions.
            low32, high32 = low.astype(np.float32), high.astype(np.float32)
            drawn = generator.uniform(low32, high32, (turns, *space.shape)).astype(np.float32)
            return np.clip(drawn, space.low, space.high)
    own = copy.deepcopy(space)
    own.seed(int(generator.integers(2**31)))
    return [own.sample() for _ in range(turns)]


class MaskChooser(Chooser):
    """Picks evenly among the legal actions. A MultiDiscrete mask is its parts' masks end to end."""

    def __init__(self, vector: Vector, seed: int, fetch: Callable[[Result], Any], origin: str) -> None:
        super().__init__(vector)
        space = vector.action_space
        if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            raise InputError(
                f"Masks need a Discrete or MultiDiscrete action space, not {space}. Use --actions module:callable."
            )
        sizes = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
        self._edges = [0, *np.cumsum(sizes).tolist()]
        self._start, self._fetch, self._origin = space.start, fetch, origin
        generators = [np.random.default_rng([seed + index, 1]) for index in range(vector.all_envs)]
        self._draws = np.stack([generator.random((_MOST_TURNS, len(sizes))) for generator in generators])

    def _masks(self, result: Result, acting: np.ndarray) -> np.ndarray:
        masks = np.ones((len(acting), self._edges[-1]), bool)
        if not acting.any():
            return masks
        given = self._fetch(result)
        for index in acting.nonzero()[0].tolist():
            mask = given[index]
            mask = np.hstack(mask) if isinstance(mask, tuple | list) and np.ndim(mask[0]) else np.ravel(mask)
            if mask.size != masks.shape[1]:
                raise InputError(f"{self._origin} has {mask.size} entries; the actions need {masks.shape[1]}.")
            masks[index] = mask
        return masks

    def _choose(self, result: Result, acting: np.ndarray, ids: np.ndarray) -> Any:
        masks = self._masks(result, acting)
        draws = self._draws[ids, self._turns[ids] % _MOST_TURNS]
        picks = np.empty(draws.shape, int)
        for part, (first, last) in enumerate(itertools.pairwise(self._edges)):
            counts = masks[:, first:last].cumsum(axis=1)
            if not counts[:, -1].all():
                raise RuntimeError(f"{self._origin} allows no action, though the episode has not ended.")
            picks[:, part] = (counts > draws[:, part, None] * counts[:, -1:]).argmax(axis=1)
        return picks.reshape(-1, *np.shape(self._start)) + self._start


class PolicyChooser(Chooser):
    """Calls `function(observation, info)` for each env, with a seeded `rng` if it has that parameter."""

    def __init__(self, vector: Vector, seed: int, reference: str) -> None:
        super().__init__(vector)
        function = imports.load_callable(reference)
        signature = inspect.signature(function)
        self._functions = [function] * vector.all_envs
        if "rng" in signature.parameters:
            generators = [np.random.default_rng([seed + index, 1]) for index in range(vector.all_envs)]
            self._functions = [partial(function, rng=generator) for generator in generators]
        try:
            inspect.signature(self._functions[0]).bind(None, None)
        except TypeError:
            raise InputError(
                f"{reference} must take (observation, info) or (observation, info, rng), not {signature}."
            ) from None
        self._latest: list[Any] = [None] * vector.num_envs

    def _choose(self, result: Result, acting: np.ndarray, ids: np.ndarray) -> Any:
        observations, infos = self.vector.observations(result), self.vector.infos(result)
        for row in acting.nonzero()[0].tolist():
            self._latest[row] = self._functions[ids[row]](observations[row], infos[row])
        return self._latest


def make_chooser(actions: str, vector: Vector, seed: int, *, brief: bool = False) -> Chooser:
    """`brief` is for a few calls only, and keeps prepared actions out of a measurement of memory."""
    if actions == "random":
        return RandomChooser(vector, seed, 4 if brief else _MOST_TURNS)
    kind, _, name = actions.partition(":")

    def from_info(result: Result) -> Any:
        try:
            return vector.info_values(result, name)
        except KeyError:
            keys = ", ".join(map(str, vector.infos(result)[0])) or "nothing"
            raise InputError(
                f"--actions {actions} needs {name!r} in the info of reset() and step(), which holds: {keys}."
            ) from None

    if kind == "mask":
        return MaskChooser(vector, seed, from_info, f"The mask info[{name!r}]")
    if kind == "mask-method":
        return MaskChooser(vector, seed, lambda _: vector.call(name), f"The mask from {name}()")
    return PolicyChooser(vector, seed, actions)
