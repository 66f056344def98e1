"""The timers that go around the methods of vector envs and their wrappers. A profile knows them by their names."""

import threading
from collections.abc import Callable
from functools import wraps
from time import perf_counter
from typing import Any

from vecbench.training.watch.journal import Journal, Watched
from vecbench.training.watch.messages import STEP_ENDS

Method = Callable[..., Any]


class _Thread(threading.local):
    is_inside = False
    """Of a vector env. Whatever that calls is part of its time."""
    timed_s = 0.0
    latest: Watched | None = None


thread = _Thread()


def time_env(method: Method, journal: Journal, adopt: Callable[[Any], Watched | None] | None = None) -> Method:
    """`adopt` is for an env whose constructor is not watched."""
    by_id, name = journal.by_id, method.__name__
    ends_step = name in STEP_ENDS

    @wraps(method)
    def in_vector_env(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        if thread.is_inside or not (watched := by_id.get(id(self)) or (adopt and adopt(self))):
            return method(self, *arguments, **keywords)
        examiner, began_s = watched.examiner, perf_counter()
        thread.is_inside, start_s = True, began_s
        try:
            if examiner:
                arguments, start_s = examiner.before(self, name, arguments, keywords), perf_counter()
            result = method(self, *arguments, **keywords)
        finally:
            thread.is_inside = False
        end_s = perf_counter()
        spent_s = end_s - start_s
        if examiner:
            examiner.after(self, name, result, watched.calls)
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
