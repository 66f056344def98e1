"""The timers that go around the methods of vector envs and their wrappers. A profile knows them by their names."""

import threading
from collections.abc import Callable
from functools import wraps
from time import perf_counter
from typing import Any

from vecbench.training.watch.journal import Journal, Watched

Method = Callable[..., Any]


class _Thread(threading.local):
    is_inside = False
    """Of a vector env. Whatever that calls is part of its time."""
    timed_s = 0.0
    latest: Watched | None = None


thread = _Thread()


def time_env(method: Method, journal: Journal, *, ends_step: bool) -> Method:
    by_id, name = journal.by_id, method.__name__
    takes_a_name = name in ("call", "env_method")

    @wraps(method)
    def in_vector_env(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        watched = by_id.get(id(self))
        if watched is None or thread.is_inside:
            return method(self, *arguments, **keywords)
        if takes_a_name and arguments[:1] == ("action_masks",):
            watched.calls.asks_for_masks = True
        examiner, began_s = watched.examiner, perf_counter()
        if examiner:
            arguments = examiner.before(self, name, arguments, keywords)
        thread.is_inside, start_s = True, perf_counter() if examiner else began_s
        try:
            result = method(self, *arguments, **keywords)
        finally:
            thread.is_inside = False
        end_s = perf_counter()
        spent_s = end_s - start_s
        if examiner:
            examiner.after(name, result, watched.calls)
            watched.examiner, end_s = None if examiner.is_done else examiner, perf_counter()
            journal.paused_s += end_s - began_s - spent_s
        if ends_step:
            journal.note_step(watched, end_s, spent_s)
        else:
            watched.pending_s += spent_s
        thread.latest = watched
        thread.timed_s += perf_counter() - began_s
        return result

    return in_vector_env


def time_wrapper(method: Method) -> Method:
    """It counts a wrapper's own time, without that of the layers below."""

    @wraps(method)
    def in_vector_wrapper(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        before_s, start_s = thread.timed_s, perf_counter()
        result = method(self, *arguments, **keywords)
        spent_s = perf_counter() - start_s
        if (below_s := thread.timed_s - before_s) and (watched := thread.latest):
            totals_s, name = watched.calls.wrappers_s, type(self).__name__
            totals_s[name] = totals_s.get(name, 0.0) + spent_s - below_s
            thread.timed_s = before_s + spent_s
        return result

    return in_vector_wrapper
