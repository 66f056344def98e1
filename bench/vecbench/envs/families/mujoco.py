"""MuJoCo: the defaults match. EnvPool bundles its own MuJoCo, so trajectories with contacts drift apart."""

from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbench.envs.families.family import Env, Family, Match, entry_module, native_options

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

# Steps that agree from a start without noise, and within what. The other envs always start at random.
_CLOSE, _ROUGH = (20, 1e-5), (1, 5e-2)
_AGREEMENT = {
    **{f"{name}-v{v}": _CLOSE for name in ("HalfCheetah", "Hopper", "Swimmer", "Walker2d") for v in (4, 5)},
    **dict.fromkeys(("InvertedPendulum-v5", "InvertedDoublePendulum-v5"), _CLOSE),
    **dict.fromkeys(("Ant-v4", "Ant-v5", "Humanoid-v4", "Humanoid-v5", "HumanoidStandup-v5"), _ROUGH),
}


class Mujoco(Family):
    name = "mujoco"
    examples = "HalfCheetah-v5, Hopper-v5, Ant-v5, Humanoid-v5"
    imports = ("mujoco", "imageio")
    install = "pip install 'gymnasium[mujoco]'"

    def has(self, spec: EnvSpec) -> bool:
        return entry_module(spec).startswith("gymnasium.envs.mujoco")

    def make(self, spec: EnvSpec, kwargs: Mapping[str, Any], for_check: str | None) -> Env:
        return self.make_plain(spec, {**kwargs, **_NO_NOISE} if for_check else kwargs, for_check)

    def matches(self, spec: EnvSpec, kwargs: Mapping[str, Any]) -> dict[str, Match]:
        given = {"max_episode_steps": spec.max_episode_steps, **spec.kwargs, **kwargs}
        options = native_options(given, _SHARED_KWARGS)
        if spec.id not in _AGREEMENT:
            return {"envpool": Match(spec.id, options)}
        return {"envpool": Match(spec.id, options, _NO_NOISE, *_AGREEMENT[spec.id])}


FAMILY = Mujoco()
