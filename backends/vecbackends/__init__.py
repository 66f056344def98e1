"""Vector envs to train with, and the adapters through which `vecbench` measures any backend."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vecbackends.envpool_vec_env import EnvPoolVecEnv

__all__ = ["EnvPoolVecEnv"]


def __getattr__(name: str) -> Any:
    # Lazy, because the class brings torch, which most measured processes must not load.
    if name != "EnvPoolVecEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from vecbackends.envpool_vec_env import EnvPoolVecEnv
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"EnvPoolVecEnv needs {error.name}: pip install envpool stable-baselines3", name=error.name
        ) from error
    return EnvPoolVecEnv
