"""What `tune` has done around each call of an env. The time that it takes is left off the script's clock."""

import importlib
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from vecbench.training.watch.messages import STEP_ENDS, Calls, Layer, Tie, TieKind
from vecbench.training.watch.ties import handed_over
from vecbench.training.watch.ties.old_class import OldClass
from vecbench.training.watch.ties.shared_state import SharedState
from vecbench.training.watch.ties.survey import Subject, Survey, stack
from vecbench.training.watch.transcript import Transcript

_SECOND_LOOK_S = 2.0
"""By then the script has made its callbacks, and given the envs what it gives them at the start."""


def _classes(layers: list[Layer]) -> list[type]:
    found = []
    for layer in layers:
        with suppress(Exception):  # It is local to a function, which the factories then lead to.
            found.append(attrgetter(layer.name)(importlib.import_module(layer.module)))
    return found


class Examiner:
    """With a `subject`, it also looks for ties."""

    def __init__(self, transcript: Transcript, subject: Subject | None, layers: Callable[[], list[Layer]]) -> None:
        self._transcript, self._subject, self._layers = transcript, subject, layers
        self._look_s: float | None = None

    @property
    def is_done(self) -> bool:
        return not self._transcript.is_open and self._subject is None

    def before(self, env: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Returns the arguments for the call, and may change its keywords."""
        try:
            return self._transcript.before(env, method, arguments, keywords) if self._transcript.is_open else arguments
        except Exception:  # An env may be of an unusual kind.
            self._transcript.is_open = False
            return arguments

    def after(self, env: Any, method: str, result: Any, calls: Calls) -> None:
        if self._transcript.is_open and method in ("reset", *STEP_ENDS):
            try:
                calls.exchanges.append(self._transcript.after(env, result))
            except Exception:
                self._transcript.is_open = False
        if self._subject and method in STEP_ENDS and time.monotonic() > (self._look_s or 0):
            calls.ties = self._look(self._subject)
            self._subject = self._subject if self._look_s is None else None
            self._look_s = time.monotonic() + _SECOND_LOOK_S

    def _look(self, subject: Subject) -> list[Tie]:
        try:
            survey = Survey(subject, _classes(self._layers()), list(stack(sys._getframe())))
            return list(
                dict.fromkeys([*OldClass(survey).ties(), *SharedState(survey).ties(), *handed_over.ties(survey)])
            )
        except Exception as error:
            return [Tie(TieKind.AMONG_ENVS, "", 0, f"its code could not be examined ({type(error).__name__}: {error})")]
