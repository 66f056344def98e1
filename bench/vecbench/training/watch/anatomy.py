"""Where each library's vector envs keep what the watch needs to know."""

import multiprocessing
from collections.abc import Sequence
from typing import Any

_FACTORY_PARAMETERS = ("env_fns", "vec_env_fns", "vec_env_constrs", "create_env_fn")
_LOOPS = ("DummyVectorEnv", "SerialEnv", "ConcatVecEnv")


def factories(arguments: dict[str, Any]) -> Sequence[Any] | None:
    given = next((arguments[name] for name in _FACTORY_PARAMETERS if name in arguments), None)
    return given if isinstance(given, Sequence) else [given] if callable(given) else None


def num_envs(vector: Any, api: str) -> int | None:
    count = getattr(vector, {"tianshou": "env_num", "torchrl": "num_workers"}.get(api, "num_envs"), None)
    count = len(vector) if api == "envpool" else count
    return count if isinstance(count, int) else None


def steps_per_call(vector: Any, api: str) -> int | None:
    """If a call may return only some of the envs."""
    own = vector.config if api == "envpool" else vars(vector)
    count = own.get("batch_size") or own.get("wait_num")
    return count if isinstance(count, int) else None


def steps_in_caller(vector: Any) -> bool:
    return "envs" in vars(vector) or type(vector).__name__ in _LOOPS


def envs_in_caller(vector: Any) -> list[Any]:
    own = vars(vector)
    match type(vector).__name__:
        case "DummyVectorEnv":
            return [worker.env for worker in own["workers"]]
        case "SerialEnv":
            return list(own.get("_envs", ()))
        case "ConcatVecEnv":
            return [getattr(env, "par_env", env) for env in own["vec_envs"]]
    return list(own.get("envs", ()))


def workers(vector: Any, api: str) -> tuple[int, str | None]:
    """How many there are, and how they were started. EnvPool's 0 leaves the number to it."""
    own = vars(vector)
    if api == "envpool":
        return vector.config["num_threads"], None
    if "_pool" in own and hasattr(own["_pool"], "shards"):
        return len(own["_pool"].shards), getattr(own["_pool"], "start_method", None)
    if type(vector).__name__ == "ParallelEnv":
        return vector.num_workers, own.get("_mp_start_method") or "spawn"
    processes = own.get("processes") or own.get("procs")
    if api == "tianshou":
        processes = [worker.process for worker in own["workers"] if hasattr(worker, "process")]
    if not processes:
        return 1, None
    return len(processes), getattr(processes[0], "_start_method", None) or multiprocessing.get_start_method(True)


def without_transforms(env: Any) -> Any:
    """Of a TorchRL env."""
    inner = vars(env).get("_modules", {}).get("base_env", vars(env).get("base_env"))
    return env if inner is None else without_transforms(inner)
