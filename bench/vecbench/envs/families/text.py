"""Our own text game. No native library has it."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from vecbackends.protocol import UnsupportedError
from vecbench.envs import redis_server
from vecbench.envs.families.family import Family
from vecbench.model import Match

ID = "vecbench/TextGame-v0"
ALIAS = "text"
ACTIONS = "vecbench.envs.text_game:valid_action"

gym.register(ID, entry_point="vecbench.envs.text_game:TextGame", max_episode_steps=100)


class Text(Family):
    name = "text"
    examples = f"{ALIAS}, with kwarg cache; for valid moves, --actions {ACTIONS}"
    package = "vecbench.envs.text_game"

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        raise UnsupportedError("no native library has this game. Use another backend.")

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        return [f"importlib.import_module({__name__!r})  # Registers the id.", *super().source(spec, kwargs)]

    def start_services(self, env_id: str, kwargs: Mapping[str, Any], scratch: str) -> object:
        return redis_server.start(scratch) if env_id in (ID, ALIAS) and kwargs.get("cache") else None
