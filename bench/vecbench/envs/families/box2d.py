"""Box2D: EnvPool ports the same physics, but its terrain comes from another generator, so it is not compared."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import equal_work
from vecbench.envs.families.family import NO_COMMON_START, Family, native_options
from vecbench.model import Match


class Box2D(Family):
    name = "box2d"
    examples = "LunarLander-v3, BipedalWalker-v3, CarRacing-v3"
    imports = ("Box2D", "pygame")
    install = "pip install Box2D pygame-ce"
    package = "gymnasium.envs.box2d"

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        options = native_options(spec, {"max_episode_steps": spec.max_episode_steps, **kwargs}, {"max_episode_steps"})
        return {"envpool": Match(spec.id, options, difference=equal_work.difference(spec) or NO_COMMON_START)}
