"""What the fronts ask of single envs. They live here so that a worker needs neither front's library."""

from typing import Any

import gymnasium as gym

from vecbackends.sharded.shard import Env


def get_attribute(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name)


def has_attribute(env: Env, name: str) -> bool:
    return env.has_wrapper_attr(name)


def set_outermost(env: Env, name: str, value: Any) -> None:
    setattr(env, name, value)


def set_where_defined(env: Env, name: str, value: Any) -> None:
    env.set_wrapper_attr(name, value)


def call_method(env: Env, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return env.get_wrapper_attr(name)(*arguments, **keywords)


def call_or_get(env: Env, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    found = env.get_wrapper_attr(name)
    return found(*arguments, **keywords) if callable(found) else found


def class_name(kind: type) -> tuple[str, str]:
    return kind.__module__.replace("__mp_main__", "__main__"), kind.__qualname__


def is_wrapped(env: Env, name: tuple[str, str]) -> bool:
    """By name, since unpickling the class would import its library."""
    while isinstance(env, gym.Wrapper):
        if name in map(class_name, type(env).__mro__):
            return True
        env = env.env
    return False
