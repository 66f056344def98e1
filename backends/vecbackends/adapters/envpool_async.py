"""EnvPool's asynchronous mode: each call returns whichever `batch_size` envs finished first."""

from dataclasses import replace

from vecbackends.adapters import envpool_native
from vecbackends.asynchronous import SendRecvVector, batch_size
from vecbackends.protocol import Job, Vector


def build(job: Job) -> Vector:
    import envpool

    task_id, options = envpool_native.checked_arguments(job)
    pool = envpool.make_gymnasium(task_id, seed=job.seed, **options | {"batch_size": batch_size(job)})
    return SendRecvVector(pool, job, seeded=True)


BACKEND = replace(
    envpool_native.BACKEND,
    summary="EnvPool's asynchronous mode, which needs a learner that takes any envs in any order",
    build=build,
    api=None,
    code=None,
    lockstep=False,
    tells_env_ids=True,
)
