"""What `tune` has done around each call of a vector env. The time that it takes is left off the script's clock."""

import importlib
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from vecbench.training.watch.messages import Calls, Layer, Tie, TieKind
from vecbench.training.watch.policy_calls import PolicyRecorder
from vecbench.training.watch.ties import handed_over
from vecbench.training.watch.ties.old_class import OldClass
from vecbench.training.watch.ties.shared_state import SharedState
from vecbench.training.watch.ties.survey import Subject, Survey, stack
from vecbench.training.watch.transcript import Transcript

_SECOND_LOOK_S = 4.0
"""By then the script has made its callbacks, and given the envs what it gives them at the start."""


def _classes(layers: list[Layer]) -> list[type]:
    found = []
    for layer in layers:
        with suppress(Exception):  # It is local to a function, which the factories then lead to.
            found.append(attrgetter(layer.name)(importlib.import_module(layer.module)))
    return found


class Examiner:
    """With a `subject`, it also looks for ties."""

    def __init__(
        self,
        transcript: Transcript,
        subject: Subject | None,
        layers: Callable[[], list[Layer]],
        recorder: PolicyRecorder | None,
    ) -> None:
        self._transcript, self._subject, self._layers, self._recorder = transcript, subject, layers, recorder
        self._look_s: float | None = None

    @property
    def is_done(self) -> bool:
        return not self._transcript.is_open and self._subject is None and self._recorder is None

    def before(self, vector: Any, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Returns the arguments for the call, and may change its keywords."""
        if self._recorder and method in ("step", "step_async"):
            self._recorder.step_begins()
        try:
            if self._transcript.is_open and method == "reset":
                self._transcript.before_reset(vector, keywords)
            elif self._transcript.is_open and method in ("step", "step_async"):
                return (
                    self._transcript.before_step(arguments[0] if arguments else keywords.pop("actions")),
                    *arguments[1:],
                )
        except (pickle.PicklingError, TypeError, AttributeError):  # A vector env of another library may differ.
            self._transcript.is_open = False
        return arguments

    def after(self, method: str, result: Any, calls: Calls) -> None:
        if self._transcript.is_open and method in ("reset", "step", "step_wait"):
            try:
                calls.exchanges.append(self._transcript.after(result))
            except Exception:
                self._transcript.is_open = False
        if self._subject and method in ("step", "step_wait") and time.monotonic() > (self._look_s or 0):
            calls.ties = self._look(self._subject)
            self._subject = self._subject if self._look_s is None else None
            self._look_s = time.monotonic() + _SECOND_LOOK_S
        if self._recorder and method in ("step", "step_wait"):
            self._recorder.step_ends()
            self._recorder = None if self._recorder.is_done else self._recorder

    def _look(self, subject: Subject) -> list[Tie]:
        try:
            survey = Survey(subject, _classes(self._layers()), list(stack(sys._getframe())))
            return list(
                dict.fromkeys([*OldClass(survey).ties(), *SharedState(survey).ties(), *handed_over.ties(survey)])
            )
        except Exception as error:
            return [Tie(TieKind.AMONG_ENVS, "", 0, f"its code could not be examined ({type(error).__name__}: {error})")]
