"""Wrappers of a whole vector env, such as VecNormalize: which interface they need, and what they cost."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import gymnasium as gym

from vecbackends.protocol import Api, UnsupportedError, Vector, WrappableVector
from vecbench.envs import imports
from vecbench.errors import InputError
from vecbench.model import EnvDefinition
from vecbench.model.references import Call, parse_call

_SB3, _GYMNASIUM = "stable_baselines3.common.vec_env", "gymnasium.wrappers.vector"


def _with_module(reference: str) -> str:
    if ":" in reference:
        return reference
    if reference.startswith("Vec") and find_spec("stable_baselines3") is None:
        raise InputError(f"{reference} needs Stable-Baselines3. Run: pip install stable-baselines3")
    return f"{_SB3 if reference.startswith('Vec') else _GYMNASIUM}:{reference}"


def calls(env: EnvDefinition) -> list[Call]:
    return [call._replace(reference=_with_module(call.reference)) for call in map(parse_call, env.vector_wrappers)]


def _api(reference: str) -> Api | None:
    wrapper = imports.load_callable(reference)
    kind = getattr(wrapper, "func", wrapper)
    if not isinstance(kind, type):
        return None
    if issubclass(kind, gym.Env):
        raise InputError(f"{reference} wraps one env. Give it as --wrapper.")
    if issubclass(kind, gym.vector.VectorEnv):
        return Api.GYMNASIUM
    return Api.SB3 if _SB3 in sys.modules and issubclass(kind, sys.modules[_SB3].VecEnv) else None


def needed_api(env: EnvDefinition) -> Api | None:
    """None if there are none, or only functions, which don't say."""
    needed = {api for call in calls(env) if (api := _api(call.reference))}
    if len(needed) > 1:
        raise InputError("its vector wrappers mix Stable-Baselines3's and Gymnasium's. No vector env takes both.")
    return needed.pop() if needed else None


def wrap(vector: Vector, env: EnvDefinition) -> list[Any]:
    """Put the env's vector wrappers on, and return them, innermost first."""
    layers = []
    for reference, arguments, keywords in calls(env):
        if not isinstance(vector, WrappableVector):
            raise UnsupportedError("it takes no vector wrappers.")
        layers.append(imports.load_callable(reference)(vector.outermost, *arguments, **keywords))
        vector.step_through(layers[-1])
    return layers


@contextmanager
def timed(layers: Sequence[Any], methods: Sequence[str]) -> Iterator[list[float]]:
    """The seconds that each layer spends in those methods during the block, with the layers below it."""
    spent_s = [0.0] * len(layers)

    def with_timer(place: int, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start_s = perf_counter()
            result = method(*arguments)
            spent_s[place] += perf_counter() - start_s
            return result

        return call

    for place, layer in enumerate(layers):
        vars(layer).update({name: with_timer(place, getattr(layer, name)) for name in methods})
    try:
        yield spent_s
    finally:
        for layer in layers:
            for name in methods:
                del vars(layer)[name]
