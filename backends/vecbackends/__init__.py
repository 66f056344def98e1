"""Vector envs to train with, and the adapters through which `vecbench` measures any backend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vecbackends.ale_vector import ale_vector_env
    from vecbackends.envpool.vec_env import EnvPoolVecEnv
    from vecbackends.gymnasium_vec_env import GymnasiumVecEnv
    from vecbackends.joint_env import JointEnv
    from vecbackends.one_thread_callback import OneThreadCallback
    from vecbackends.sharded.errors import WorkerError
    from vecbackends.sharded.vec_env import ShardedVecEnv
    from vecbackends.sharded.vector_env import ShardedVectorEnv
    from vecbackends.torch_threads import on_one_torch_thread, one_torch_thread

__all__ = [
    "EnvPoolVecEnv",
    "GymnasiumVecEnv",
    "JointEnv",
    "OneThreadCallback",
    "ShardedVecEnv",
    "ShardedVectorEnv",
    "WorkerError",
    "ale_vector_env",
    "on_one_torch_thread",
    "one_torch_thread",
]

# Each name's module, and what to install for it.
_HOMES = {
    "EnvPoolVecEnv": ("envpool.vec_env", "envpool stable-baselines3"),
    "GymnasiumVecEnv": ("gymnasium_vec_env", "stable-baselines3"),
    "JointEnv": ("joint_env", "gymnasium"),
    "OneThreadCallback": ("one_thread_callback", "stable-baselines3"),
    "ShardedVecEnv": ("sharded.vec_env", "stable-baselines3"),
    "ShardedVectorEnv": ("sharded.vector_env", "gymnasium"),
    "WorkerError": ("sharded.errors", "cloudpickle"),
    "ale_vector_env": ("ale_vector", "ale-py opencv-python-headless"),
    "on_one_torch_thread": ("torch_threads", "torch"),
    "one_torch_thread": ("torch_threads", "torch"),
}


def __getattr__(name: str) -> Any:
    # Lazy, because some of these bring torch, which workers and most measured processes must not load.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, needs = _HOMES[name]
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{name} needs {error.name}: pip install {needs}", name=error.name) from error
