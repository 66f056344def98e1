from gymnasium.vector import SyncVectorEnv

from vecbackends.protocol import Api, Backend, Code, Job, Vector, Workers, keywords
from vecbackends.vectors import GymnasiumVector, resets_next_step


def build(job: Job) -> Vector:
    next_step = resets_next_step(job)
    return GymnasiumVector(SyncVectorEnv(job.env_fns, **job.options), job, resets_next_step=next_step)


def code(job: Job) -> Code:
    return Code("from gymnasium.vector import SyncVectorEnv", f"SyncVectorEnv(env_fns{keywords(job.options)})")


BACKEND = Backend(
    summary="Gymnasium's SyncVectorEnv: a loop in the caller",
    build=build,
    workers=Workers.ONE,
    api=Api.GYMNASIUM,
    options=frozenset({"autoreset_mode", "copy"}),
    code=code,
)
