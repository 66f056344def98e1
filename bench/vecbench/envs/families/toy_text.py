"""Toy text: CliffWalking matches, and the others slip at random. EnvPool's Taxi and Blackjack are other envs."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbench.envs.families.family import NO_COMMON_START, Family, entry_module, native_options
from vecbench.model.env import Match

_DIFFERENT = {
    "Taxi": ("Taxi-v3", "EnvPool has an older Taxi, which makes no action mask"),
    "Blackjack": ("Blackjack-v1", "EnvPool's Blackjack has other observations"),
}


class ToyText(Family):
    name = "toy-text"
    examples = "FrozenLake-v1, CliffWalking-v1, Blackjack-v1"

    def has(self, spec: EnvSpec) -> bool:
        return entry_module(spec).startswith("gymnasium.envs.toy_text")

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        options = native_options(kwargs, {"max_episode_steps"})
        if spec.name == "CliffWalking":
            return {"envpool": Match(spec.id, options, check_steps=64)}
        task_id, difference = _DIFFERENT.get(spec.name, (spec.id, NO_COMMON_START))
        return {"envpool": Match(task_id, options, difference=difference)}


FAMILY = ToyText()
