"""A small text adventure, for the awkward end of vector envs: strings, ragged data and a shared cache."""

import hashlib
import itertools
import json
import os
import string
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vecbench.envs import redis_server

CACHE_STEPS = 1024
_ROOMS = ("hall", "kitchen", "cellar", "library", "garden", "tower")
_THINGS = ("lamp", "key", "rope", "coin", "book", "apple")
_WAYS = {"north": 1, "south": -1, "east": 2, "west": -2}
_WORDS = (*_WAYS, *_THINGS, "chest")
_TEMPLATES = ("go {}", "take {}", "drop {}", "open {}", "put {} in {}", "open {} with {}")
_COMMANDS = [
    template.format(*words)
    for template in _TEMPLATES
    for words in itertools.product(_WORDS, repeat=template.count("{}"))
]
_CARRIED, _IN_CHEST, _CHEST_ROOM = len(_ROOMS), len(_ROOMS) + 1, 2
_CHARACTERS = string.ascii_letters + " .,:"


class World(NamedTuple):
    room: int
    places: tuple[int, ...]
    """Of each thing: a room, `_CARRIED` or `_IN_CHEST`."""
    chest_open: bool = False

    def moved(self, thing: str, source: int, target: int) -> "World":
        if thing not in _THINGS or self.places[index := _THINGS.index(thing)] != source:
            return self
        return self._replace(places=(*self.places[:index], target, *self.places[index + 1 :]))

    def after(self, command: str) -> "World":
        match command.split():
            case ["go", way] if 0 <= self.room + _WAYS.get(way, 0) < len(_ROOMS):
                return self._replace(room=self.room + _WAYS.get(way, 0))
            case ["take", thing]:
                return self.moved(thing, self.room, _CARRIED)
            case ["drop", thing]:
                return self.moved(thing, _CARRIED, self.room)
            case ["open", "chest", "with", "key"] if self.room == _CHEST_ROOM and "key" in self.things_at(_CARRIED):
                return self._replace(chest_open=True)
            case ["put", thing, "in", "chest"] if self.room == _CHEST_ROOM and self.chest_open:
                return self.moved(thing, _CARRIED, _IN_CHEST)
        return self

    def things_at(self, place: int) -> list[str]:
        return [thing for thing, own in zip(_THINGS, self.places, strict=True) if own == place]

    def valid_actions(self) -> list[str]:
        """Found as agents for real text games find them: by trying every template with every word."""
        return [command for command in _COMMANDS if self.after(command) != self]


class TextGame(gym.Env[dict[str, Any], str]):
    """Find the key, open the chest in the cellar, and put things in it.

    An observation has the `text`, and a `graph` of the rooms and things seen so far. The info has the
    `valid_actions`. With `cache`, those are kept in the trial's Redis server for all its envs, and dropped
    every 1,024 steps, as in KG-A2C's vector env.
    """

    def __init__(self, cache: bool = False) -> None:
        nodes = spaces.Discrete(len(_ROOMS) + 2 + len(_THINGS))
        self.observation_space = spaces.Dict(
            text=spaces.Text(200, charset=_CHARACTERS), graph=spaces.Graph(nodes, spaces.Discrete(2))
        )
        self.action_space = spaces.Text(24, charset=string.ascii_lowercase + " ")
        self._cache: Any = None
        self._steps = 0
        if cache:
            import redis

            if redis_server.VARIABLE not in os.environ:
                raise RuntimeError("cache=True needs the Redis server that vecbench starts for each trial.")
            self._cache = redis.Redis(unix_socket_path=os.environ[redis_server.VARIABLE])

    def _cache_key(self, steps: int) -> str:
        """Envs step together, so they all move to an empty hash at once. Nothing else is ever deleted."""
        return f"vecbench:valid-actions:{steps // CACHE_STEPS}"

    def _valid_actions(self) -> list[str]:
        if self._cache is None:
            return self._world.valid_actions()
        key, field = self._cache_key(self._steps), hashlib.sha256(repr(self._world).encode()).digest()
        if (stored := self._cache.hget(key, field)) is not None:
            return list(json.loads(stored))
        found = self._world.valid_actions()
        self._cache.hset(key, field, json.dumps(found))
        return found

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        world = self._world
        self._seen.add(world.room)
        here = world.things_at(world.room) + (["chest"] if world.room == _CHEST_ROOM else [])
        text = f"You are in the {_ROOMS[world.room]}. You see: {', '.join(here) or 'nothing'}."
        text += f" You carry: {', '.join(world.things_at(_CARRIED)) or 'nothing'}."
        places = [*sorted(self._seen), _CARRIED, _IN_CHEST]
        things = [index for index, place in enumerate(world.places) if place in places]
        links = [(len(places) + node, places.index(world.places[thing])) for node, thing in enumerate(things)]
        graph = spaces.GraphInstance(
            nodes=np.array(places + [_IN_CHEST + 1 + thing for thing in things]),
            edges=np.array([0] + [1] * len(links)),
            edge_links=np.array([(places.index(_CARRIED), places.index(world.room)), *links]),
        )
        return {"text": text, "graph": graph}, {"valid_actions": self._valid_actions()}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        # Only the key's place varies, so that envs meet the same states, as in a real game.
        places = [index % len(_ROOMS) for index in range(len(_THINGS))]
        places[_THINGS.index("key")] = int(self.np_random.integers(len(_ROOMS)))
        self._world, self._seen = World(0, tuple(places)), set[int]()
        return self._observe()

    def step(self, action: str) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        before, self._world = self._world, self._world.after(action)
        self._steps += 1
        if self._cache is not None and self._steps % CACHE_STEPS == 0:
            self._cache.delete(self._cache_key(self._steps - 1))
        stored = [len(world.things_at(_IN_CHEST)) for world in (before, self._world)]
        observation, info = self._observe()
        return observation, float(stored[1] - stored[0]), stored[1] == len(_THINGS), False, info

    def close(self) -> None:
        if self._cache is not None:
            self._cache.close()


def valid_action(observation: Any, info: dict[str, Any], rng: np.random.Generator) -> str:
    """For `--actions`."""
    return str(info["valid_actions"][rng.integers(len(info["valid_actions"]))])
