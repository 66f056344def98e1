"""Saves the calls that a script makes to its torch policy between two steps, for `tune`'s trials to repeat."""

import statistics
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from time import perf_counter
from typing import Any

from vecbench.trial.policies import Call, PolicyCalls

_GAPS = 9
"""So many with a policy call are timed, and the last one's calls are saved."""
_MOST_CALLS, _MOST_PARAMETERS = 32, 30_000_000
"""More calls are learning or an evaluation. Each trial holds a copy of the parameters."""
_RETRY_S = 0.2


_USED: set[str] = set()
"""Which of torch's functions the script has called."""


def watch_settings(torch: Any) -> None:
    """For `after_import`."""

    def note_calls(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noted(*arguments: Any, **keywords: Any) -> Any:
            _USED.add(name)
            return function(*arguments, **keywords)

        return noted

    for name in ("compile", "set_num_threads"):
        if hasattr(torch, name):
            setattr(torch, name, note_calls(name, getattr(torch, name)))


class PolicyRecorder:
    def __init__(self, save: Callable[[PolicyCalls], None]) -> None:
        self._save = save
        self._shares: list[float] = []
        self._calls: list[Call] = []
        self._plain_call: Any = None
        """`Module.__call__`, while ours stands in for it."""
        self._is_inside = False
        self._began_s = self._spent_s = self._retry_s = 0.0

    @property
    def is_done(self) -> bool:
        """Or it must not start: torch's compiler would trace our stand-in for `Module.__call__`."""
        return "compile" in _USED or len(self._shares) == _GAPS

    def step_ends(self) -> None:
        torch = sys.modules.get("torch")
        if torch is None or self.is_done or perf_counter() < self._retry_s:
            return
        if hasattr(plain_call := torch.nn.Module.__call__, "__wrapped__"):  # Another vector env's recorder is at work.
            return

        @wraps(plain_call)
        def recorded_call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if self._is_inside:
                return plain_call(module, *arguments, **keywords)
            self._calls.append((module, arguments, keywords))
            self._is_inside, start_s = True, perf_counter()
            try:
                return plain_call(module, *arguments, **keywords)
            finally:
                self._is_inside = False
                self._spent_s += perf_counter() - start_s
                if len(self._calls) > _MOST_CALLS:
                    self._stop()

        torch.nn.Module.__call__, self._plain_call = recorded_call, plain_call
        self._began_s, self._spent_s = perf_counter(), 0.0

    def _stop(self) -> list[Call]:
        if self._plain_call:
            sys.modules["torch"].nn.Module.__call__, self._plain_call = self._plain_call, None
        calls, self._calls = self._calls, []
        return calls

    def step_begins(self) -> None:
        if self._plain_call is None:
            return
        gap_s = perf_counter() - self._began_s
        if not (calls := self._stop()):  # Many learners take random actions at first.
            self._retry_s = perf_counter() + _RETRY_S
            return
        self._shares.append(self._spent_s / gap_s)
        if len(self._shares) == _GAPS and _suit_a_trial(calls):
            threads = sys.modules["torch"].get_num_threads() if "set_num_threads" in _USED else None
            with suppress(Exception):  # They can't be pickled, so the trials get a busy loop.
                self._save(PolicyCalls(calls, threads, statistics.median(self._shares)))


def _suit_a_trial(calls: list[Call]) -> bool:
    """A script that waits for a GPU keeps one CPU busy, just as a busy loop does."""
    parameters = {parameter for module, _, _ in calls for parameter in module.parameters()}
    is_small = sum(parameter.numel() for parameter in parameters) <= _MOST_PARAMETERS
    return is_small and all(parameter.device.type == "cpu" for parameter in parameters)
