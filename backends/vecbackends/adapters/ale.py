from typing import Any

from vecbackends.adapters.fronts import for_sb3
from vecbackends.protocol import Api, Backend, Code, Job, UnsupportedError, Vector, Workers, keywords
from vecbackends.vectors import GymnasiumVector


def _arguments(job: Job) -> dict[str, Any]:
    if job.native is None:
        raise UnsupportedError("ALE's vector env runs only Atari games.")
    return {"game": job.native.task_id, "num_envs": job.num_envs, "num_threads": job.workers, **job.native.options}


def build(job: Job) -> Vector:
    from ale_py.vector_env import AtariVectorEnv

    return GymnasiumVector(AtariVectorEnv(**_arguments(job)), job, resets_next_step=True)


def code(job: Job) -> Code:
    arguments = keywords(_arguments(job)).removeprefix(", ")
    return Code("from ale_py.vector_env import AtariVectorEnv", f"AtariVectorEnv({arguments})")


BACKEND = Backend(
    summary="ale-py's AtariVectorEnv: C++ Atari envs on a thread pool",
    build=build,
    workers=Workers.ANY,
    api=Api.GYMNASIUM,
    imports=("ale_py",),
    install="pip install ale-py",
    native="ale",
    code=code,
    sb3_front=f"{__name__}:SB3_BACKEND",
)
SB3_BACKEND = for_sb3(BACKEND, "ale")
