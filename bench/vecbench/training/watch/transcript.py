"""Writes down what an env is given and what it returns, so that two runs of a script can be compared.

A later run's envs are given what the first run's were, for as long as they return the same. So they can be compared
even if the script seeds itself from the clock, or its GPU doesn't repeat itself.
"""

import inspect
import pickle
import random
import re
import sys
import zlib
from collections.abc import Mapping
from typing import Any

from vecbench.training.protection.after_import import after_import
from vecbench.training.watch.messages import ACTIONS, EPISODE_ENDS, EXACT, OBSERVATIONS, REWARDS, Exchange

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


def _single_precision(value: Any) -> Any:
    import numpy as np

    if isinstance(value, Mapping):
        return {key: _single_precision(own) for key, own in value.items()}
    is_number = isinstance(value, np.ndarray | np.generic | float) and np.asarray(value).dtype.kind == "f"
    return np.asarray(value, np.float32) if is_number else value


def _seed_action_spaces(env: Any, api: str) -> None:
    if api == "pettingzoo":
        spaces = [env.action_space(agent) for agent in getattr(env, "possible_agents", ())]
    elif api == "plain":
        spaces = [env.action_space]
    else:
        spaces = [vars(env).get(name) for name in ("action_space", "single_action_space")]
    for space in spaces:
        if hasattr(space, "seed"):
            space.seed(_SEED)


def _takes_a_seed(reset: Any) -> bool:
    return any(
        own.name == "seed" or own.kind is own.VAR_KEYWORD for own in inspect.signature(reset).parameters.values()
    )


def _parts(env: Any, api: str, result: Any, *, is_step: bool) -> tuple[Any, Any, Any, Any]:
    """The observations, rewards, flags of episode ends and infos of a result."""
    if api == "torchrl":
        state = (result[0] if isinstance(result, tuple) else result).get("next") if is_step else result
        found = {str(key): own.cpu().numpy() for key, own in state.items(include_nested=True, leaves_only=True)}
        return found, found.pop("reward", None), [found.pop("done", [])], ()
    if result is None:  # PettingZoo's agents take turns.
        return env.agent_selection, env.rewards, [env.terminations, env.truncations], env.infos
    if is_step:
        observations, rewards, *ends, infos = result
        return observations, rewards, ends, infos
    observations, infos = result if api != "sb3" and isinstance(result, tuple) else (result, ())
    return observations, None, [], infos


class _SeedOfWorkers:
    """SuperSuit gives worker i `seed + i`, and that counts on from there. This gives each env the seed it has alone."""

    def __init__(self, seed: int, envs_per_worker: int) -> None:
        self._seed, self._envs_per_worker = seed, envs_per_worker

    def __add__(self, worker: int) -> int:
        return self._seed + worker * self._envs_per_worker


class Transcript:
    """Of one env. `first` is the first run's, if this is a later one. `per_worker` is for SuperSuit's processes."""

    def __init__(self, api: str, num_envs: int, first: list[Exchange] | None, per_worker: int = 0) -> None:
        self._api, self._num_envs, self._is_first, self._first = api, num_envs, first is None, first or []
        self._count, self._bytes, self._per_worker = 0, 0, per_worker
        self._given, self._digests = b"", dict[str, int]()
        self.is_open, self._is_seeded = True, False

    def _earlier(self, *, is_reset: bool) -> Exchange | None:
        found = self._first[self._count] if self._count < len(self._first) else None
        return found if found and (ACTIONS not in found.digests) == is_reset else None

    def _keep(self, given: Any) -> None:
        self._given = pickle.dumps(given) if self._is_first else b""
        self._bytes += len(self._given)

    def before(self, env: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Returns the arguments for the call, and may change its keywords."""
        self._is_seeded |= method in ("seed", "set_seed")
        if method == "reset":
            self._before_reset(env, arguments, keywords)
        elif method in ("step", "step_async", "send", "step_and_maybe_reset"):
            name = None if arguments else next(name for name in ("actions", "action", "tensordict") if name in keywords)
            actions = self._before_step(env, keywords[name] if name else arguments[0])
            keywords |= {name: actions} if name else {}
            return arguments and (actions, *arguments[1:])
        return arguments

    def _before_reset(self, env: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if is_first := self._count == 0:
            _seed_action_spaces(env, self._api)
        if self._api == "sb3":
            unseeded = is_first and env._seeds[0] is None
            env._seeds = self._seeds([_SEED + rank for rank in range(self._num_envs)] if unseeded else list(env._seeds))
        elif self._api == "tianshou":
            if is_first and not self._is_seeded:
                env.seed(_SEED)
        elif self._api == "torchrl":
            if is_first and not self._is_seeded:
                with sys.modules["torch"].random.fork_rng(devices=[]):  # An env in this process would reseed torch.
                    env.set_seed(_SEED)
        elif self._api != "envpool" and not arguments:  # EnvPool has a seed from the start.
            unseeded = is_first and keywords.get("seed") is None and _takes_a_seed(getattr(env, "unwrapped", env).reset)
            if (seed := self._seeds(_SEED if unseeded else keywords.get("seed"))) is not None:
                keywords["seed"] = _SeedOfWorkers(seed, self._per_worker) if unseeded and self._per_worker else seed

    def _seeds(self, own: Any) -> Any:
        self._keep(own)
        return pickle.loads(earlier.given) if (earlier := self._earlier(is_reset=True)) else own

    def _before_step(self, env: Any, given: Any) -> Any:
        actions = given.select(*env.action_keys).to_dict() if self._api == "torchrl" else given
        self._keep(actions)
        self._digests[ACTIONS] = _digest(actions)
        earlier = self._earlier(is_reset=False)
        if earlier is None or earlier.digests[ACTIONS] == self._digests[ACTIONS]:
            return given
        return given.update(pickle.loads(earlier.given)) if self._api == "torchrl" else pickle.loads(earlier.given)

    def after(self, env: Any, result: Any) -> Exchange:
        """A reset's or a step's."""
        import numpy as np

        digests, is_step = self._digests, ACTIONS in self._digests
        observations, rewards, ends, infos = _parts(env, self._api, result, is_step=is_step)
        for name, part in ((OBSERVATIONS, observations), (REWARDS, rewards)):
            digests[name] = _digest(_single_precision(part))
        flags = np.array([[all(own.values())] if isinstance(own, Mapping) else own for own in ends], bool)
        digests |= {EPISODE_ENDS: _digest(flags), EXACT: _digest([observations, rewards])}
        for info in [infos] if isinstance(infos, Mapping) else infos:
            if isinstance(info, Mapping):  # SuperSuit's workers return those of a reset in a packed form.
                _digest_infos(info, (), digests)
        earlier = self._earlier(is_reset=not is_step)
        self._count, self._digests = self._count + 1, {}
        if self._is_first:
            self.is_open = self._count < _MOST_CALLS and self._bytes < _MOST_BYTES
        else:
            is_same = earlier is not None and earlier.digests[OBSERVATIONS] == digests[OBSERVATIONS]
            self.is_open = is_same and self._count < len(self._first)
        return Exchange(self._given, digests, int(np.any(flags, axis=0).sum()))
