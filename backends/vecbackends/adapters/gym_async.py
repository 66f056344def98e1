from typing import Any

from gymnasium.vector import AsyncVectorEnv

from vecbackends.protocol import Api, Backend, Constructor, Job, UnsupportedError, Vector, Workers
from vecbackends.vectors import GymnasiumVector, resets_next_step


def _arguments(job: Job) -> dict[str, Any]:
    arguments = {"context": job.start_method, **job.options}
    if not job.fixed_shape and arguments.setdefault("shared_memory", False):
        raise UnsupportedError(
            "shared memory can't carry text or variable-length observations. Set shared_memory = false."
        )
    return arguments


def build(job: Job) -> Vector:
    next_step = resets_next_step(job)
    vector = GymnasiumVector(AsyncVectorEnv(job.env_fns, **_arguments(job)), job, resets_next_step=next_step)
    if not job.fixed_shape:
        vector.notes = ("measured with shared_memory=False, which these observations need",)
    return vector


BACKEND = Backend(
    summary="Gymnasium's AsyncVectorEnv: one process an env",
    build=build,
    workers=Workers.PER_ENV,
    api=Api.GYMNASIUM,
    has_start_method=True,
    options=frozenset({"autoreset_mode", "copy", "daemon", "max_concurrency", "shared_memory"}),
    code=lambda job: Constructor("gymnasium.vector", "AsyncVectorEnv", _arguments(job)),
)
