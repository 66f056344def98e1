from vecbackends.protocol import Api, Backend, Constructor, Job, Vector, Workers
from vecbackends.vectors import SB3Vector, require_sb3_spaces


def build(job: Job) -> Vector:
    from stable_baselines3.common.vec_env import SubprocVecEnv

    require_sb3_spaces(job)
    return SB3Vector(SubprocVecEnv(job.env_fns, start_method=job.start_method), job)


BACKEND = Backend(
    summary="Stable-Baselines3's SubprocVecEnv: one process an env",
    build=build,
    workers=Workers.PER_ENV,
    api=Api.SB3,
    imports=("stable_baselines3",),
    install="pip install stable-baselines3",
    has_start_method=True,
    code=lambda job: Constructor(
        "stable_baselines3.common.vec_env", "SubprocVecEnv", {"start_method": job.start_method}
    ),
)
