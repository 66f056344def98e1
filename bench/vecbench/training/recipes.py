"""Builds a learner with the RL Zoo's usual settings for the env's family (rl_zoo3 2.9.2, hyperparams/).

The Zoo's schedules are held at their start.
"""

import copy
from typing import Any

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

from vecbench.envs import imports
from vecbench.errors import InputError
from vecbench.model import EnvFacts
from vecbench.training.records import Learner
from vecbench.trial.spec import TrialSpec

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


def _settings(algorithm: type, family: str | None) -> dict[str, Any]:
    """A subclass gets its base's. Any other class keeps its own defaults."""
    name = next((name for name, known in ALGORITHMS.items() if issubclass(algorithm, known)), "")
    return copy.deepcopy(SETTINGS.get((name, family), {}))


def wrap(env: VecEnv, spec: TrialSpec, learner: Learner, facts: EnvFacts) -> VecEnv:
    env = env if facts.records_episodes else VecMonitor(env)
    usually = facts.family in NORMALIZED_FAMILIES and not spec.env.vector_wrappers
    return VecNormalize(env) if (usually if learner.normalize is None else learner.normalize) else env


def build_model(env: VecEnv, spec: TrialSpec, learner: Learner, facts: EnvFacts) -> Any:
    algorithm: Any = ALGORITHMS.get(learner.algo) or imports.load_callable(learner.algo)
    if BaseAlgorithm not in getattr(algorithm, "__mro__", ()) or not hasattr(algorithm, "train"):
        raise InputError(f"{learner.algo} is not a Stable-Baselines3 algorithm class with a train method.")
    settings = {"seed": spec.seed, "device": learner.device} | _settings(algorithm, facts.family) | learner.kwargs
    try:
        model = algorithm(learner.policy or facts.sb3_policy, env, **settings)
    except (TypeError, ValueError, AssertionError, RuntimeError) as error:
        raise InputError(f"{learner.algo} can't be built with these settings: {error}") from error
    model.set_logger(Logger(None, []))  # The default one makes a folder for each call of `learn`.
    return model
