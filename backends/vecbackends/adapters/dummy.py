from vecbackends.protocol import Api, Backend, Constructor, Job, Vector, Workers
from vecbackends.vectors import SB3Vector, require_sb3_spaces


def build(job: Job) -> Vector:
    from stable_baselines3.common.vec_env import DummyVecEnv

    require_sb3_spaces(job)
    return SB3Vector(DummyVecEnv(job.env_fns), job)


BACKEND = Backend(
    summary="Stable-Baselines3's DummyVecEnv: a loop in the caller",
    build=build,
    workers=Workers.ONE,
    api=Api.SB3,
    imports=("stable_baselines3",),
    install="pip install stable-baselines3",
    code=lambda job: Constructor("stable_baselines3.common.vec_env", "DummyVecEnv"),
)
