"""Backend names, built in or from the entry-point group `vecbench.backends`."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name

from vecbackends.protocol import Api, Backend

ENTRY_POINT_GROUP = "vecbench.backends"

PLAIN_LOOP_NAME, PLAIN_LOOP = "bare", "vecbackends.adapters.bare:BACKEND"
"""The backend that the output of all others is checked against."""
NEXT_STEP_LOOP = "vecbackends.adapters.gym_sync:BACKEND"
"""The same for the timed trials of those that reset an env in the call after its episode's end."""
_BUILT_IN = {
    "dummy": "vecbackends.adapters.dummy:BACKEND",
    "subproc": "vecbackends.adapters.subproc:BACKEND",
    "envpool": "vecbackends.adapters.envpool_sb3:BACKEND",
    "envpool-native": "vecbackends.adapters.envpool_native:BACKEND",
    "envpool-async": "vecbackends.adapters.envpool_async:BACKEND",
    "gym-sync": NEXT_STEP_LOOP,
    "gym-async": "vecbackends.adapters.gym_async:BACKEND",
    "gym-native": "vecbackends.adapters.gym_native:BACKEND",
    "gym-native-sb3": "vecbackends.adapters.gym_native:SB3_BACKEND",
    "ale": "vecbackends.adapters.ale:BACKEND",
    "ale-sb3": "vecbackends.adapters.ale:SB3_BACKEND",
    "sharded": "vecbackends.adapters.sharded:BACKEND",
    "sharded-pipe": "vecbackends.adapters.sharded:PIPE_BACKEND",
    "sharded-sb3": "vecbackends.adapters.sharded:SB3_BACKEND",
    "sharded-async": "vecbackends.adapters.sharded:ASYNC_BACKEND",
    "sharded-background": "vecbackends.adapters.sharded:BACKGROUND_BACKEND",
    "threads": "vecbackends.adapters.threads:BACKEND",
    "pufferlib": "vecbackends.adapters.puffer:BACKEND",
    "pufferlib-serial": "vecbackends.adapters.puffer:SERIAL_BACKEND",
    "pufferlib-async": "vecbackends.adapters.puffer:ASYNC_BACKEND",
    "tianshou": "vecbackends.adapters.tianshou_shmem:BACKEND",
    "torchrl-async": "vecbackends.adapters.torchrl_async:BACKEND",
    "torchrl": "vecbackends.adapters.torchrl_parallel:BACKEND",
    "torchrl-serial": "vecbackends.adapters.torchrl_parallel:SERIAL_BACKEND",
    "supersuit": "vecbackends.adapters.supersuit_concat:BACKEND",
    "gymnax": "vecbackends.adapters.gymnax_vmap:BACKEND",
    "ray": "vecbackends.adapters.ray_actors:BACKEND",
    PLAIN_LOOP_NAME: PLAIN_LOOP,
}


@cache
def locations() -> dict[str, str]:
    """Each backend's name, with the `module:attribute` of its `Backend`. A plug-in can't take a built-in name."""
    plugins = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return _BUILT_IN | {name: plugins[name] for name in sorted(plugins) if name not in _BUILT_IN}


def load(location: str) -> Backend:
    backend = resolve_name(location)
    if not isinstance(backend, Backend):
        raise TypeError(f"{location} is not a vecbackends.protocol.Backend")
    return backend


def location(name: str, api: Api | None = None) -> str:
    """Of the backend's front for `api`, if it has several."""
    own = locations()[name]
    return (load(own).sb3_front or own) if api is Api.SB3 else own


@cache
def get(name: str, api: Api | None = None) -> Backend:
    return load(location(name, api))
