"""What the fronts ask of single envs. They live here so that a worker needs neither front's library."""

from collections.abc import Callable
from typing import Any

from vecbackends.sharded.shard import Env
from vecbackends.wrapping import wrappers_of


def call_own(env: Env, method: str, *arguments: Any) -> Any:
    """Call one of `gymnasium.Env`'s own methods on the outermost wrapper."""
    return getattr(env, method)(*arguments)


def call_method(env: Env, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return env.get_wrapper_attr(name)(*arguments, **keywords)


def call_or_get(env: Env, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    found = env.get_wrapper_attr(name)
    return found(*arguments, **keywords) if callable(found) else found


def setting(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str | None:
    """The attribute that a call of one of these functions, or of `setattr`, sets."""
    name: str = arguments[0]
    if function is setattr:
        return name
    if name != "set_wrapper_attr":
        return None
    return str(arguments[1] if function is call_own else arguments[1][0] if arguments[1] else arguments[2].get("name"))


def class_name(kind: type) -> tuple[str, str]:
    return kind.__module__.replace("__mp_main__", "__main__"), kind.__qualname__


def is_wrapped(env: Env, name: tuple[str, str]) -> bool:
    """By name, since unpickling the class would import its library."""
    return any(name in map(class_name, type(wrapper).__mro__) for wrapper in wrappers_of(env))
