"""The RL Zoo's usual settings for each family (rl_zoo3 2.9.2, hyperparams/), with its schedules held at their start."""

from typing import Any

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

ALGORITHMS = {"ppo": PPO, "a2c": A2C}
NORMALIZED_FAMILIES = ("mujoco",)
# For classic control these are CartPole's. MuJoCo's are the library's defaults.
SETTINGS: dict[tuple[str, str | None], dict[str, Any]] = {
    ("ppo", "atari"): {
        "n_steps": 128,
        "n_epochs": 4,
        "batch_size": 256,
        "learning_rate": 2.5e-4,
        "clip_range": 0.1,
        "ent_coef": 0.01,
    },
    ("ppo", "classic"): {
        "n_steps": 32,
        "n_epochs": 20,
        "batch_size": 256,
        "learning_rate": 1e-3,
        "gae_lambda": 0.8,
        "gamma": 0.98,
    },
    ("a2c", "atari"): {
        "ent_coef": 0.01,
        "vf_coef": 0.25,
        "policy_kwargs": {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}},
    },
}


def settings(algorithm: type, family: str | None) -> dict[str, Any]:
    """A subclass gets its base's. Any other class keeps its own defaults."""
    name = next((name for name, known in ALGORITHMS.items() if issubclass(algorithm, known)), "")
    return dict(SETTINGS.get((name, family), {}))
