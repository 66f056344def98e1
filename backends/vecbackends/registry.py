"""Backend names, built in or from the entry-point group `vecbench.backends`."""

from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name

from vecbackends.protocol import Backend

ENTRY_POINT_GROUP = "vecbench.backends"

_BUILT_IN = {
    "dummy": "vecbackends.adapters.dummy:BACKEND",
    "subproc": "vecbackends.adapters.subproc:BACKEND",
    "envpool": "vecbackends.adapters.envpool_sb3:BACKEND",
    "envpool-native": "vecbackends.adapters.envpool_native:BACKEND",
    "gym-sync": "vecbackends.adapters.gym_sync:BACKEND",
    "gym-async": "vecbackends.adapters.gym_async:BACKEND",
    "bare": "vecbackends.adapters.bare:BACKEND",
}


@cache
def locations() -> dict[str, str]:
    """Each backend's name, with the `module:attribute` of its `Backend`. Built-in names can't be taken."""
    plugins = {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
    return _BUILT_IN | {name: plugins[name] for name in sorted(plugins) if name not in _BUILT_IN}


def load(location: str) -> Backend:
    backend = resolve_name(location)
    if not isinstance(backend, Backend):
        raise TypeError(f"{location} is not a vecbackends.protocol.Backend")
    return backend


@cache
def get(name: str) -> Backend:
    return load(locations()[name])
