"""Classic control: the defaults match. Start states differ, so the check copies the native one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import common_start
from vecbench.envs.families.family import Env, Family, native_options
from vecbench.model import Match

_IN_GYMNAX = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")


class Classic(Family):
    name = "classic"
    examples = "CartPole-v1, Pendulum-v1, Acrobot-v1, MountainCar-v0"
    package = "gymnasium.envs.classic_control"

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        given = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs, **kwargs}
        options = native_options(spec, given, {"max_episode_steps"})
        libraries = ["envpool", *(["gymnasium"] if spec.vector_entry_point else [])]
        libraries += ["gymnax"] if spec.id in _IN_GYMNAX else []
        return dict.fromkeys(libraries, Match(spec.id, options, *common_start.CLASSIC))

    def adopt_start(self, env: Env, observation: np.ndarray) -> bool:
        return common_start.adopt_start(env.unwrapped, observation)
