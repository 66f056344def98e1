from typing import Any

import gymnasium as gym

from vecbackends.adapters.fronts import for_sb3
from vecbackends.protocol import Api, Backend, Code, Job, UnsupportedError, Vector, Workers, keywords
from vecbackends.vectors import GymnasiumVector


def _arguments(job: Job) -> dict[str, Any]:
    if job.native is None:
        raise UnsupportedError("it needs an env that is registered with a vector entry point.")
    sizes = {"num_envs": job.num_envs, "vectorization_mode": "vector_entry_point"}
    return {"id": job.native.task_id, **sizes, **job.native.options}


def build(job: Job) -> Vector:
    arguments = _arguments(job)
    if arguments["id"] not in gym.registry:
        job.env_fn().close()  # Making one imports whatever registers it.
    raw = gym.make_vec(**arguments)
    mode = gym.vector.AutoresetMode(raw.metadata.get("autoreset_mode", "NextStep"))
    if mode is gym.vector.AutoresetMode.DISABLED:
        raise UnsupportedError("its vector env doesn't reset by itself.")
    return GymnasiumVector(raw, job, resets_next_step=mode is gym.vector.AutoresetMode.NEXT_STEP)


def code(job: Job) -> Code:
    return Code("import gymnasium as gym", f"gym.make_vec({keywords(_arguments(job)).removeprefix(', ')})")


BACKEND = Backend(
    summary="An env's own vector entry point in Gymnasium, such as CartPole's in NumPy",
    build=build,
    workers=Workers.ONE,
    api=Api.GYMNASIUM,
    native="gymnasium",
    code=code,
)
SB3_BACKEND = for_sb3(BACKEND, "gym-native")
"""It is no `sb3_front`, since it refuses some envs, such as CartPole."""
