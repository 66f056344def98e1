"""How a Gymnasium env and EnvPool's are given the same start, and how closely they then agree."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

State = tuple[np.ndarray, np.ndarray]
"""Positions and velocities."""


class Agreement(NamedTuple):
    options: dict[str, Any]
    """What both envs are built with, so that they start without noise."""
    steps: int
    tolerance: float


CLASSIC = Agreement({}, 8, 1e-4)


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
_MUJOCO = {
    **{f"{name}-v{v}": _CLOSE for name in ("HalfCheetah", "Hopper", "Swimmer", "Walker2d") for v in (4, 5)},
    **{f"{name}-v{v}": _CLOSE for name in ("InvertedPendulum", "InvertedDoublePendulum", "Reacher") for v in (4, 5)},
    **{f"{name}-v{v}": _HUMANOID for name in ("Humanoid", "HumanoidStandup") for v in (4, 5)},
    "Ant-v4": _ANT,
    "Ant-v5": _ANT,
    "Pusher-v5": _CLOSE,
}
_USUAL_FRAME_SKIP = 5
_ANGLES = {"PendulumEnv": 1, "AcrobotEnv": 2}
"""How many (cosine, sine) pairs a classic env's observation starts with. The rest of it is the state as it is."""


def _is_classic(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("gymnasium.envs.classic_control")


def agreement(spec: EnvSpec, kwargs: Mapping[str, Any]) -> Agreement | None:
    """None for an env that draws random numbers as it goes, or that nobody has compared."""
    if _is_classic(spec):
        return CLASSIC
    if spec.name == "CliffWalking":
        return Agreement({}, 64, 0)
    if spec.id not in _MUJOCO:
        return None
    steps, tolerance = _MUJOCO[spec.id]
    if kwargs.get("frame_skip", 0) > _USUAL_FRAME_SKIP:  # Longer steps drift apart in fewer.
        steps = max(1, steps * _USUAL_FRAME_SKIP // kwargs["frame_skip"])
    return Agreement({} if spec.id in _ALWAYS_RANDOM else {"reset_noise_scale": 0.0}, steps, tolerance)


def adopt_start(core: Any, observation: np.ndarray) -> bool:
    """Put a freshly reset, unwrapped env in the state that a native one showed. False if there is no need."""
    if _is_classic(core.spec):
        end = 2 * _ANGLES.get(type(core).__name__, 0)
        angles = np.arctan2(observation[1:end:2], observation[0:end:2])
        core.state = np.concatenate([angles, observation[end:]])
        return True
    if core.spec.id in _ALWAYS_RANDOM:
        core.set_state(*_ALWAYS_RANDOM[core.spec.id](core, observation))
    return core.spec.id in _ALWAYS_RANDOM
