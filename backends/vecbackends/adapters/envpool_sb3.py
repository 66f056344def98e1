from vecbackends.adapters.envpool_native import OPTIONS, checked_arguments, pool_arguments
from vecbackends.protocol import Api, Backend, Code, Job, Vector, Workers, keywords
from vecbackends.vectors import SB3Vector


def build(job: Job) -> Vector:
    from vecbackends.envpool.vec_env import EnvPoolVecEnv

    task_id, options = checked_arguments(job)
    return SB3Vector(EnvPoolVecEnv(task_id, seed=job.seed, **options), job, seeded=True)


def code(job: Job) -> Code:
    task_id, options = pool_arguments(job)
    return Code("from vecbackends import EnvPoolVecEnv", f"EnvPoolVecEnv({task_id!r}{keywords(options)})")


BACKEND = Backend(
    summary="EnvPoolVecEnv: EnvPool as a Stable-Baselines3 VecEnv",
    build=build,
    workers=Workers.ANY,
    api=Api.SB3,
    imports=("stable_baselines3", "envpool"),
    install="pip install envpool stable-baselines3",
    native="envpool",
    options=OPTIONS,
    code=code,
)
