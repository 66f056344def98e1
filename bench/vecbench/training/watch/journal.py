"""A watched process's vector envs, and the files in which it reports on them."""

import os
import pickle
import sys
import threading
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from time import perf_counter

from vecbench import sealing
from vecbench.training.protection.replacing import directly
from vecbench.training.watch.examiner import Examiner
from vecbench.training.watch.messages import Build, Calls
from vecbench.training.watch.turns import Turns

_FLUSH_S = 0.25


class Watched:
    def __init__(self, number: int, examiner: Examiner | None) -> None:
        self.calls, self.examiner = Calls(number), examiner
        self.pending_s = self.due_s = 0.0


def _is_evaluating() -> bool:
    names = (frame.f_code.co_name.lstrip("_").lower() for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith(("eval", "test")) for name in names)


class Journal:
    def __init__(self, folder: Path, turns: Turns | None = None) -> None:
        self.folder, self._turns = folder, turns
        self.updates = 0
        self.by_id: dict[int, Watched] = {}
        """By the `id` of the vector env, which gets no attribute of ours, since a script may pickle it."""
        self._all: list[Watched] = []
        self.paused_s = 0.0
        """The time that examiners have taken, and that other scripts' turns have."""
        self._key = sealing.command_key()
        self.forget()

    def forget(self) -> None:
        """A fork has files of its own, if it builds a vector env."""
        self.by_id.clear()
        self._all.clear()
        self._name, self._files, self._writing = os.urandom(8).hex(), 0, threading.RLock()

    @property
    def count(self) -> int:
        return len(self._all)

    def note_update(self, *_: object) -> None:
        self.updates += 1
        if self._turns:
            self._end_turn_if_due(self._turns)

    def _end_turn_if_due(self, turns: Turns) -> None:
        if (now_s := perf_counter()) > turns.ends_s:
            self.flush()
            turns.wait_for_next()
            self.paused_s += perf_counter() - now_s

    def note_build(self, vector: object, build: Build, examiner: Examiner | None) -> None:
        self._all.append(Watched(build.number, examiner))
        self.by_id[id(vector)] = self._all[-1]
        weakref.finalize(vector, self.by_id.pop, id(vector), None).atexit = False
        self._write([build])

    def note_step(self, watched: Watched, end_s: float, spent_s: float) -> None:
        calls = watched.calls
        calls.ends_s.append(end_s - self.paused_s)
        calls.spent_s.append(watched.pending_s + spent_s)
        calls.updates.append(self.updates)
        watched.pending_s = 0.0
        if end_s > watched.due_s:
            watched.due_s, calls.is_evaluating = end_s + _FLUSH_S, _is_evaluating()
            self.flush()
        if self._turns:
            self._end_turn_if_due(self._turns)

    def flush(self) -> None:
        full = [watched for watched in self._all if watched.calls.ends_s or watched.calls.exchanges]
        messages: list[Build | Calls] = [watched.calls for watched in full]
        for watched in full:
            watched.calls = Calls(watched.calls.number)
        if messages:
            self._write(messages)

    def _write(self, messages: list[Build | Calls]) -> None:
        """The runner deletes each file that it has read. A build holds the script's variables, so it is sealed."""
        draft = self.folder / f"{self._name}.draft"
        with self._writing, suppress(OSError), directly():  # The runner may be gone.
            draft.write_bytes(sealing.seal(pickle.dumps(messages), self._key))
            draft.replace(self.folder / f"{self._name}-{self._files}.journal")
            self._files += 1
