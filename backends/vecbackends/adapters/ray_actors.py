from vecbackends.protocol import Backend, Job, Vector, Workers
from vecbackends.vectors import GymnasiumVector


def build(job: Job) -> Vector:
    from vecbackends.ray.vector_env import RayVectorEnv

    raw = RayVectorEnv(job.env_fns, workers=job.workers, address=job.options.get("address"))
    vector = GymnasiumVector(raw, job, resets_next_step=False)
    if "address" in job.options:
        vector.notes = (f"its actors ran on {raw.placement()}; CPU and memory figures are for this process only",)
    return vector


BACKEND = Backend(
    summary="Shards of envs as Ray actors, on a private local Ray or on a cluster",
    build=build,
    workers=Workers.ANY,
    imports=("ray",),
    install="pip install ray",
    options=frozenset({"address"}),
)
