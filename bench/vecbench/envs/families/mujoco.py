"""MuJoCo: the defaults match. EnvPool bundles its own MuJoCo, so trajectories with contacts drift apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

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
_NO_NOISE = {"reset_noise_scale": 0.0}

State = tuple[np.ndarray, np.ndarray]
"""Positions and velocities."""


def _pendulum_state(core: Any, seen: np.ndarray) -> State:
    return seen[:2], seen[2:]


def _double_pendulum_state(core: Any, seen: np.ndarray) -> State:
    return np.r_[seen[0], np.arctan2(seen[1:3], seen[3:5])], seen[5:8]


def _reacher_state(core: Any, seen: np.ndarray) -> State:
    return np.r_[np.arctan2(seen[2:4], seen[:2]), seen[4:6]], np.r_[seen[6:8], 0, 0]


def _pusher_state(core: Any, seen: np.ndarray) -> State:
    """The object's two slides are found from where it is seen."""
    moved = seen[17:20] - core.get_body_com("object")
    slides = core.data.qpos[7:9] + core.model.jnt_axis[7:9] @ moved
    return np.r_[seen[:7], slides, 0, 0], np.r_[seen[7:14], 0, 0, 0, 0]


def _humanoid_state(core: Any, seen: np.ndarray) -> State:
    """Where it lies on the floor is not observed, and changes nothing."""
    return np.r_[0, 0, seen[:22]], seen[22:45]


_ALWAYS_RANDOM = {
    "HumanoidStandup-v4": _humanoid_state,
    "InvertedDoublePendulum-v4": _double_pendulum_state,
    "InvertedPendulum-v4": _pendulum_state,
    "Pusher-v5": _pusher_state,
    "Reacher-v4": _reacher_state,
    "Reacher-v5": _reacher_state,
}
"""These have no option for a start without noise, so the check reads EnvPool's start from its observation."""

# For how many steps the two agree from one start, and within what. Bodies with many contacts drift apart, Ant
# soonest. The steps are enough for each to touch the floor, so that its contact forces are compared too.
_CLOSE, _ANT, _HUMANOID = (20, 1e-5), (6, 5e-2), (12, 5e-2)
_AGREEMENT = {
    **{f"{name}-v{v}": _CLOSE for name in ("HalfCheetah", "Hopper", "Swimmer", "Walker2d") for v in (4, 5)},
    **{f"{name}-v{v}": _CLOSE for name in ("InvertedPendulum", "InvertedDoublePendulum", "Reacher") for v in (4, 5)},
    **{f"{name}-v{v}": _HUMANOID for name in ("Humanoid", "HumanoidStandup") for v in (4, 5)},
    "Ant-v4": _ANT,
    "Ant-v5": _ANT,
    "Pusher-v5": _CLOSE,
}
_USUAL_FRAME_SKIP = 5
_UNCHECKED = "this version has not been shown to do the same work"


class Mujoco(Family):
    name = "mujoco"
    examples = "HalfCheetah-v5, Hopper-v5, Ant-v5, Humanoid-v5"
    imports = ("mujoco", "imageio")
    install = "pip install 'gymnasium[mujoco]'"
    package = "gymnasium.envs.mujoco"

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        is_quiet = for_check and spec.id not in _ALWAYS_RANDOM
        return super().make(spec, {**kwargs, **_NO_NOISE} if is_quiet else kwargs, for_check)

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        given = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs, **kwargs}
        options = native_options(spec, given, _SHARED_KWARGS)
        if spec.id not in _AGREEMENT:
            return {"envpool": Match(spec.id, options, difference=_UNCHECKED)}
        no_noise = {} if spec.id in _ALWAYS_RANDOM else _NO_NOISE
        steps, tolerance = _AGREEMENT[spec.id]
        if given.get("frame_skip", 0) > _USUAL_FRAME_SKIP:  # Longer steps drift apart in fewer.
            steps = max(1, steps * _USUAL_FRAME_SKIP // given["frame_skip"])
        return {"envpool": Match(spec.id, options, no_noise, steps, tolerance)}

    def adopt_start(self, env: Env, observation: np.ndarray) -> bool:
        core: Any = env.unwrapped
        if core.spec.id not in _ALWAYS_RANDOM:
            return False
        core.set_state(*_ALWAYS_RANDOM[core.spec.id](core, observation))
        return True
