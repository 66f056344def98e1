"""Atari: EnvPool's preprocessing (4 frames a step, 84x84 grey, a stack of 4), rebuilt from wrappers."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from vecbackends.envpool import equal_work
from vecbackends.protocol import UnsupportedError
from vecbench.envs.families.family import Env, Family, native_options
from vecbench.errors import InputError
from vecbench.model import Match

_FIXED = {"frameskip": 1, "obs_type": "grayscale"}
_NOT_STICKY: dict[str, Any] = {"repeat_action_probability": 0.0}
_CHECK_NOOPS = {"envpool": 1, "ale": 0}
"""With which each library starts the same way every time."""


def _is_matched(spec: EnvSpec) -> bool:
    """Older ids, such as PongNoFrameskip-v4, run as they are: people bring their own wrappers to those."""
    return spec.namespace == "ALE" and spec.version == 5


def _settings(spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    if clashes := [key for key, value in _FIXED.items() if kwargs.get(key, value) != value]:
        raise InputError(
            f"{spec.id} is measured with the usual preprocessing, which sets {', '.join(clashes)}. For other "
            f"settings use {spec.name}NoFrameskip-v4, which runs as it is, or a factory of your own."
        )
    return {**_FIXED, **_NOT_STICKY, **kwargs}


class Atari(Family):
    name = "atari"
    examples = "ALE/Pong-v5, ALE/Breakout-v5, any ALE/Game-v5"
    imports = ("ale_py", "cv2")
    install = "pip install ale-py opencv-python-headless"
    prefixes = ("ALE/",)
    package = "ale_py"

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        if not _is_matched(spec):
            return super().make(spec, kwargs, for_check)
        env = gym.make(spec.id, **_settings(spec, kwargs) | (_NOT_STICKY if for_check else {}))
        env = gym.wrappers.AtariPreprocessing(env, noop_max=_CHECK_NOOPS[for_check] if for_check else 30)
        return gym.wrappers.FrameStackObservation(env, 4, padding_type="zero" if for_check == "ale" else "reset")

    def source(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> list[str]:
        register = 'importlib.import_module("ale_py")  # Registers the Atari ids.'
        if not _is_matched(spec):
            return [register, *super().source(spec, kwargs)]
        return [
            register,
            *super().source(spec, _settings(spec, kwargs)),
            "env = gym.wrappers.AtariPreprocessing(env)",
            "env = gym.wrappers.FrameStackObservation(env, 4)",
        ]

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        if not _is_matched(spec):
            raise UnsupportedError(
                f"{spec.id} runs as it is, without the preprocessing that EnvPool always does. "
                "Use the id ALE/Game-v5 to compare them on equal work."
            )
        own = {key: value for key, value in kwargs.items() if key not in _FIXED}
        options = native_options(spec, own, {*_NOT_STICKY, "full_action_space"})
        tasks = {
            "envpool": (f"{spec.name}-v5", options),
            "ale": (spec.kwargs["game"], {**options, "reward_clipping": False}),
        }
        found = {
            library: Match(*task, {"noop_max": _CHECK_NOOPS[library], **_NOT_STICKY}, check_steps=120)
            for library, task in tasks.items()
        }
        if difference := equal_work.difference(spec):
            found["envpool"] = Match(*tasks["envpool"], difference=difference)
        return found
