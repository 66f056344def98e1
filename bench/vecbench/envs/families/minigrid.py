"""MiniGrid, with Dict observations of the image and the direction. Few backends can carry the mission's text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from vecbench.envs.families.family import NO_COMMON_START, Env, Family, native_options
from vecbench.model import Match

_KEYS = ["direction", "image"]


class MiniGrid(Family):
    name = "minigrid"
    examples = "MiniGrid-Empty-8x8-v0, MiniGrid-DoorKey-8x8-v0"
    imports = ("minigrid",)
    install = "pip install minigrid"
    prefixes = ("MiniGrid-", "BabyAI-")
    package = "minigrid"

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        return gym.wrappers.FilterObservation(super().make(spec, kwargs, for_check), _KEYS)

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        return [
            'importlib.import_module("minigrid")  # Registers its ids.',
            *super().source(spec, kwargs),
            f"env = gym.wrappers.FilterObservation(env, {_KEYS!r})",
        ]

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        same_start = spec.id.startswith("MiniGrid-Empty-") and "Random" not in spec.id
        match = Match(spec.id, native_options(spec, kwargs, ()), check_keys=_KEYS)
        return {"envpool": replace(match, check_steps=64) if same_start else replace(match, difference=NO_COMMON_START)}
