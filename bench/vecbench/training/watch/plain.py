"""Timers for an env that is in no vector env."""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from vecbench.training.watch.timers import Method, thread


class _TimedMethod:
    """The class may be the user's. Whoever inspects or pickles that finds the plain function, as a vector env does."""

    def __init__(self, method: Method, timed: Method) -> None:
        self.__wrapped__, self._timed = method, timed

    def __get__(self, env: object, kind: type | None = None) -> Any:
        return (self.__wrapped__ if env is None or thread.is_inside else self._timed).__get__(env, kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.__wrapped__,), 0)


def time_method(kind: type, name: str, add_timer: Callable[[Method], Method]) -> None:
    """In the class that defines it."""
    for base in kind.__mro__:
        if name in vars(base):
            if isinstance(method := vars(base)[name], FunctionType):
                setattr(base, name, _TimedMethod(method, add_timer(method)))
            return
