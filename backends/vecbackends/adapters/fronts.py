"""A backend that has a Gymnasium vector env, measured as a `VecEnv` through `GymnasiumVecEnv`."""

from dataclasses import replace
from functools import partial

from vecbackends.protocol import Api, Backend, Code, Job, UnsupportedError, Vector
from vecbackends.vectors import SB3Vector, require_sb3_spaces


def _build(backend: Backend, job: Job) -> Vector:
    from vecbackends.gymnasium_vec_env import GymnasiumVecEnv

    require_sb3_spaces(job)
    raw = backend.build(job).raw
    try:
        return SB3Vector(GymnasiumVecEnv(raw), job)
    except ValueError as error:
        raw.close()
        raise UnsupportedError(str(error)) from None


def _code(backend: Backend, job: Job) -> Code:
    assert backend.code
    code = backend.code(job)
    return Code(f"{code.import_line}\nfrom vecbackends import GymnasiumVecEnv", f"GymnasiumVecEnv({code.expression})")


def for_sb3(backend: Backend, name: str) -> Backend:
    return replace(
        backend,
        summary=f"GymnasiumVecEnv: {name} as a Stable-Baselines3 VecEnv",
        build=partial(_build, backend),
        api=Api.SB3,
        imports=("stable_baselines3", *backend.imports),
        install=f"{backend.install or 'pip install'} stable-baselines3",
        code=partial(_code, backend),
        sb3_front=None,
    )
