"""MuJoCo: the defaults match. EnvPool bundles its own MuJoCo, so trajectories with contacts drift apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import common_start
from vecbench.envs.families.family import Env, Family, native_options
from vecbench.model import Match

_SHARED_KWARGS = {
    "contact_cost_weight",
    "ctrl_cost_weight",
    "exclude_current_positions_from_observation",
    "forward_reward_weight",
    "frame_skip",
    "healthy_reward",
    "max_episode_steps",
    "reset_noise_scale",
    "terminate_when_unhealthy",
}
_UNCHECKED = "this version has not been shown to do the same work"


class Mujoco(Family):
    name = "mujoco"
    examples = "HalfCheetah-v5, Hopper-v5, Ant-v5, Humanoid-v5"
    imports = ("mujoco", "imageio")
    install = "pip install 'gymnasium[mujoco]'"
    package = "gymnasium.envs.mujoco"

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        agreed = common_start.agreement(spec, kwargs) if for_check else None
        return super().make(spec, {**kwargs, **agreed.options} if agreed else kwargs, for_check)

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        given = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs, **kwargs}
        options = native_options(spec, given, _SHARED_KWARGS)
        agreed = common_start.agreement(spec, given)
        return {
            "envpool": Match(spec.id, options, *agreed) if agreed else Match(spec.id, options, difference=_UNCHECKED)
        }

    def adopt_start(self, env: Env, observation: np.ndarray) -> bool:
        return common_start.adopt_start(env.unwrapped, observation)
