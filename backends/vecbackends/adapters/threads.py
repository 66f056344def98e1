import sys
import sysconfig

from vecbackends.protocol import Backend, Job, Vector, Workers
from vecbackends.vectors import GymnasiumVector


def build(job: Job) -> Vector:
    from vecbackends.sharded.threads import ThreadVectorEnv

    vector = GymnasiumVector(ThreadVectorEnv(job.env_fns, job.workers), job, resets_next_step=False)
    if sysconfig.get_config_var("Py_GIL_DISABLED") and vars(sys)["_is_gil_enabled"]():
        vector.notes = ("this Python is free-threaded, but a library or a setting has turned the GIL on again",)
    return vector


BACKEND = Backend(
    summary="Shards of envs on threads, which pays where a step releases the GIL or Python is free-threaded",
    build=build,
    workers=Workers.ANY,
)
