from gymnasium.vector import SyncVectorEnv

from vecbackends.protocol import Api, Backend, Constructor, Job, Vector, Workers
from vecbackends.vectors import GymnasiumVector, resets_next_step


def build(job: Job) -> Vector:
    next_step = resets_next_step(job)
    return GymnasiumVector(SyncVectorEnv(job.env_fns, **job.options), job, resets_next_step=next_step)


BACKEND = Backend(
    summary="Gymnasium's SyncVectorEnv: a loop in the caller",
    build=build,
    workers=Workers.ONE,
    api=Api.GYMNASIUM,
    options=frozenset({"autoreset_mode", "copy"}),
    code=lambda job: Constructor("gymnasium.vector", "SyncVectorEnv", job.options),
)
