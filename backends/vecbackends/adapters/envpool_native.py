from typing import Any

from vecbackends.envpool import equal_work
from vecbackends.protocol import Api, Backend, Code, Job, UnsupportedError, Vector, Workers, keywords
from vecbackends.vectors import GymnasiumVector

# EnvPool's other options change the work, so they come from the env's family instead.
OPTIONS = frozenset({"thread_affinity_offset"})


def pool_arguments(job: Job) -> tuple[str, dict[str, Any]]:
    """The task id and every keyword but the seed."""
    if job.native is None:
        raise UnsupportedError("EnvPool runs only its own C++ envs.")
    sizes = {"num_envs": job.num_envs, "num_threads": job.workers}
    return job.native.task_id, {**sizes, **job.native.options, **job.options}


def checked_arguments(job: Job) -> tuple[str, dict[str, Any]]:
    """`pool_arguments`, once the installed EnvPool is known to have that task and those options."""
    import envpool

    wanted, options = pool_arguments(job)
    if (task_id := equal_work.installed_task(wanted)) is None:
        raise UnsupportedError(f"this EnvPool has no task {wanted}. Use another backend.")
    if unknown := sorted(set(options) - set(envpool.make_spec(task_id).config._fields)):
        raise UnsupportedError(
            f"EnvPool's {task_id} has no option {', '.join(unknown)}. Drop it, or use another backend."
        )
    return task_id, options


def build(job: Job) -> Vector:
    import envpool

    task_id, options = checked_arguments(job)
    pool = envpool.make_gymnasium(task_id, seed=job.seed, **options)
    return GymnasiumVector(pool, job, resets_next_step=True, seeded=True)


def code(job: Job) -> Code:
    task_id, options = pool_arguments(job)
    return Code("import envpool", f"envpool.make_gymnasium({task_id!r}{keywords(options)}, seed=SEED)")


BACKEND = Backend(
    summary="EnvPool through its own API: C++ envs on a thread pool",
    build=build,
    workers=Workers.ANY,
    api=Api.GYMNASIUM,
    imports=("envpool",),
    install="pip install envpool",
    native="envpool",
    options=OPTIONS,
    code=code,
)
