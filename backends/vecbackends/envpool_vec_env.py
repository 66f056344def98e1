"""The path by which earlier pickles and configs name `EnvPoolVecEnv`."""

from vecbackends.envpool.vec_env import EnvPoolVecEnv

__all__ = ["EnvPoolVecEnv"]
