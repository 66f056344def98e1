"""The sharded engine: behind both fronts, through pipes, with spare copies, and with a batch size."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from vecbackends.asynchronous import SendRecvVector, batch_size
from vecbackends.protocol import Api, Backend, Constructor, Job, Vector, Workers
from vecbackends.vectors import GymnasiumVector, SB3Vector, require_sb3_spaces, resets_next_step

_OPTIONS = frozenset({"isolate", "step_timeout"})
_SUITS = "it suits only envs whose episodes don't depend on earlier ones, and holds two copies of each"


def _arguments(job: Job) -> dict[str, Any]:
    return {"workers": job.workers, "start_method": job.start_method, **job.options}


def _threads() -> int:
    """The run's limit, which the harness puts in the variables."""
    return int(limit) if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(limit) else 1


def _same_step(job: Job) -> Job:
    return replace(job, options={"autoreset_mode": "SameStep", **job.options})


def build(job: Job, **transport: Any) -> Vector:
    from vecbackends.sharded.vector_env import ShardedVectorEnv

    next_step = resets_next_step(job := _same_step(job))
    raw = ShardedVectorEnv(job.env_fns, threads=_threads(), **transport, **_arguments(job))
    return GymnasiumVector(raw, job, resets_next_step=next_step)


def build_sb3(job: Job, **transport: Any) -> Vector:
    from vecbackends.sharded.vec_env import ShardedVecEnv

    require_sb3_spaces(job)
    return SB3Vector(ShardedVecEnv(job.env_fns, threads=_threads(), **transport, **_arguments(job)), job)


def build_async(job: Job) -> Vector:
    from vecbackends.sharded.vector_env import ShardedVectorEnv

    arguments: dict[str, Any] = _arguments(job) | {"batch_size": batch_size(job)}
    return SendRecvVector(ShardedVectorEnv(job.env_fns, threads=_threads(), **arguments), job)


def _in_background(job: Job) -> Job:
    return replace(job, options={**job.options, "background_reset": True})


def _build_in_background(plain: Callable[[Job], Vector], job: Job) -> Vector:
    vector: Any = plain(_in_background(job))
    vector.finish, vector.notes = vector.raw._pool.wait_for_spares, (_SUITS,)
    built: Vector = vector
    return built


def code(job: Job) -> Constructor:
    return Constructor("vecbackends", "ShardedVectorEnv", _arguments(_same_step(job)))


def code_sb3(job: Job) -> Constructor:
    return Constructor("vecbackends", "ShardedVecEnv", _arguments(job))


SB3_BACKEND = Backend(
    summary="ShardedVecEnv: sharded as a Stable-Baselines3 VecEnv",
    build=build_sb3,
    workers=Workers.ANY,
    api=Api.SB3,
    imports=("stable_baselines3", "threadpoolctl"),
    install="pip install stable-baselines3 threadpoolctl",
    has_start_method=True,
    options=_OPTIONS,
    code=code_sb3,
)
BACKEND = Backend(
    summary="ShardedVectorEnv: several envs a process, through shared memory",
    build=build,
    workers=Workers.ANY,
    api=Api.GYMNASIUM,
    imports=("threadpoolctl",),
    install="pip install threadpoolctl",
    has_start_method=True,
    options=_OPTIONS | {"autoreset_mode"},
    code=code,
    sb3_front=f"{__name__}:SB3_BACKEND",
)
PIPE_SB3_BACKEND = replace(SB3_BACKEND, build=partial(build_sb3, transport="pipe"), code=None)
PIPE_BACKEND = replace(
    BACKEND,
    summary="ShardedVectorEnv, with pickles through pipes",
    build=partial(build, transport="pipe"),
    code=None,
    sb3_front=f"{__name__}:PIPE_SB3_BACKEND",
)
BACKGROUND_SB3_BACKEND = replace(
    SB3_BACKEND,
    build=partial(_build_in_background, build_sb3),
    code=lambda job: code_sb3(_in_background(job)),
    resets_ahead=True,
)
BACKGROUND_BACKEND = replace(
    BACKEND,
    summary="ShardedVectorEnv with background_reset: a spare copy of each env is reset ahead of time",
    build=partial(_build_in_background, build),
    code=lambda job: code(_in_background(job)),
    sb3_front=f"{__name__}:BACKGROUND_SB3_BACKEND",
    resets_ahead=True,
)
ASYNC_BACKEND = replace(
    BACKEND,
    summary="ShardedVectorEnv's send and recv: the first envs to finish form a batch",
    build=build_async,
    api=None,
    options=frozenset({"step_timeout"}),
    code=None,
    sb3_front=None,
    lockstep=False,
    tells_env_ids=True,
)
