"""Toy text: CliffWalking matches, and the others slip at random. EnvPool's Taxi and Blackjack are other envs."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import common_start, equal_work
from vecbench.envs.families.family import NO_COMMON_START, Family, native_options
from vecbench.model import Match


class ToyText(Family):
    name = "toy-text"
    examples = "FrozenLake-v1, CliffWalking-v1, Blackjack-v1"
    package = "gymnasium.envs.toy_text"

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        options = native_options(spec, kwargs, {"max_episode_steps"})
        if agreed := common_start.agreement(spec, kwargs):
            return {"envpool": Match(spec.id, options, *agreed)}
        task_id = "Taxi-v3" if spec.name == "Taxi" else spec.id
        return {"envpool": Match(task_id, options, difference=equal_work.difference(spec) or NO_COMMON_START)}
