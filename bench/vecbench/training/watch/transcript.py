"""Writes down what a vector env is given and what it returns, so that two runs of a script can be compared.

A later run's envs are given what the first run's were, for as long as they return the same. So they can be compared
even if the script seeds itself from the clock, or its GPU doesn't repeat itself.
"""

import pickle
import random
import re
import zlib
from collections.abc import Mapping
from typing import Any

from vecbench.training.protection.after_import import after_import
from vecbench.training.watch.messages import ACTIONS, EPISODE_ENDS, OBSERVATIONS, REWARDS, Exchange

_SEED = 0
_MOST_CALLS, _MOST_BYTES, _DEEPEST = 20_000, 2**25, 6
_EPISODE_SECONDS = ("episode", "t")


def seed_libraries() -> None:
    """As they are imported, so that the script's own seeds come later and win."""
    random.seed(_SEED)
    after_import("numpy.random", lambda module: module.seed(_SEED))
    after_import("torch", lambda module: module.manual_seed(_SEED))


def _digest(value: Any, running: int = 0, depth: int = 0) -> int:
    import numpy as np

    if isinstance(value, np.ndarray | np.generic | int | float) and not (array := np.asarray(value)).dtype.hasobject:
        return zlib.crc32(array.tobytes(), zlib.crc32(f"{array.dtype.str}{array.shape}".encode(), running))
    if hasattr(type(value), "tolist") and depth < _DEEPEST:
        value = value.tolist()
    if isinstance(value, Mapping):
        parts: Any = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, set | frozenset):
        parts = sorted(map(_digest, value))
    elif isinstance(value, list | tuple):
        parts = value
    elif hasattr(value, "__dict__"):
        parts = [type(value).__name__, vars(value)]
    else:
        text = re.sub(r" at 0x\w+", "", repr(value))
        return zlib.crc32(text.encode(errors="replace"), running)
    for part in parts if depth < _DEEPEST else ():
        running = _digest(part, running, depth + 1)
    return zlib.crc32(b"]", running)


def _digest_infos(value: Any, path: tuple[str, ...], digests: dict[str, int]) -> None:
    """Each entry has its own digest, since one may hold a time, and differ in every run."""
    if isinstance(value, Mapping) and len(path) < _DEEPEST:
        for key, own in value.items():
            _digest_infos(own, (*path, str(key)), digests)
    elif path[-2:] != _EPISODE_SECONDS:
        name = "info" + "".join(f"[{key!r}]" for key in path)
        digests[name] = _digest(value, digests.get(name, 0))


class Transcript:
    """Of one vector env. `first` is the first run's, if this is a later one."""

    def __init__(self, vector: Any, api: str, first: list[Exchange] | None) -> None:
        self._is_sb3, self._is_first, self._first = api == "sb3", first is None, first or []
        self._count = self._bytes = 0
        self._given, self._digests = b"", dict[str, int]()
        self.is_open = True
        for name in ("action_space", "single_action_space"):
            if space := vars(vector).get(name):
                space.seed(_SEED)

    def _earlier(self, *, is_reset: bool) -> Exchange | None:
        found = self._first[self._count] if self._count < len(self._first) else None
        return found if found and (ACTIONS not in found.digests) == is_reset else None

    def _keep(self, given: Any) -> None:
        self._given = pickle.dumps(given) if self._is_first else b""
        self._bytes += len(self._given)

    def before_reset(self, vector: Any, keywords: dict[str, Any]) -> None:
        seeds = list(vector._seeds) if self._is_sb3 else keywords.get("seed")
        if earlier := self._earlier(is_reset=True):
            seeds = pickle.loads(earlier.given)
        elif self._count == 0 and (seeds is None or (self._is_sb3 and seeds[0] is None)):
            seeds = [_SEED + rank for rank in range(vector.num_envs)] if self._is_sb3 else _SEED
        self._keep(seeds)
        if self._is_sb3:
            vector._seeds = seeds
        elif seeds is not None:
            keywords["seed"] = seeds

    def before_step(self, actions: Any) -> Any:
        self._keep(actions)
        self._digests[ACTIONS] = _digest(actions)
        earlier = self._earlier(is_reset=False)
        return (
            pickle.loads(earlier.given) if earlier and earlier.digests[ACTIONS] != self._digests[ACTIONS] else actions
        )

    def after(self, result: Any) -> Exchange:
        """A reset's or a step's."""
        digests, episodes = self._digests, 0
        if ACTIONS in digests:
            observations, rewards, *ends, infos = result
            digests |= {REWARDS: _digest(rewards), EPISODE_ENDS: _digest(ends)}
            episodes = sum(map(any, zip(*ends, strict=True)))
        else:
            observations, infos = (result, ()) if self._is_sb3 else result
        digests[OBSERVATIONS] = _digest(observations)
        for info in infos if self._is_sb3 else [infos]:
            _digest_infos(info, (), digests)
        earlier = self._earlier(is_reset=ACTIONS not in digests)
        self._count, self._digests = self._count + 1, {}
        if self._is_first:
            self.is_open = self._count < _MOST_CALLS and self._bytes < _MOST_BYTES
        else:
            self.is_open = earlier is not None and earlier.digests[OBSERVATIONS] == digests[OBSERVATIONS]
        return Exchange(self._given, digests, episodes)
