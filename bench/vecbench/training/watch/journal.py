"""A watched process's envs and learner, and the files in which it reports on them."""

import multiprocessing
import os
import pickle
import sys
import threading
import traceback
import weakref
from contextlib import suppress
from pathlib import Path
from time import perf_counter, time

from vecbench import sealing
from vecbench.training.protection.replacing import directly
from vecbench.training.watch import gpu, learning, sites
from vecbench.training.watch.examiner import Examiner
from vecbench.training.watch.messages import Build, Calls, Learning, Orders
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
    def __init__(self, folder: Path, orders: Orders) -> None:
        self.folder, self._orders = folder, orders
        self._turns = Turns(orders.turns) if orders.turns else None
        self._observer = learning.Observer() if orders.surveys_code else None
        self._optimizers: weakref.WeakKeyDictionary[object, None] = weakref.WeakKeyDictionary()
        self.updates = 0
        self.by_id: dict[int, Watched] = {}
        """By the `id` of the env, which gets no attribute of ours, since a script may pickle it."""
        self._all: list[Watched] = []
        self.paused_s = 0.0
        """The time that examiners have taken, and that other scripts' turns have."""
        self._key = sealing.command_key()
        self.forget()

    def forget(self) -> None:
        """A fork has files of its own, if it builds an env."""
        self.by_id.clear()
        self._all.clear()
        self._learning = Learning()
        self._name, self._files, self._writing = os.urandom(8).hex(), 0, threading.RLock()

    @property
    def count(self) -> int:
        return len(self._all)

    def note_update(self, optimizer: object = None) -> None:
        self.updates += 1
        if optimizer and self._orders.transcribes:
            self._examine(optimizer)
        if self._turns and self._turns.note_update(perf_counter() - self.paused_s):
            self._end_turn(self._turns)

    def _examine(self, optimizer: object) -> None:
        if is_due := learning.weights_are_due(self.updates):
            gpu.wait()
        start_s = perf_counter()
        with suppress(Exception):  # Weights that are sharded or sparse can't be compared.
            if self._observer and (use := self._observer.after_update(optimizer)):
                self._learning.use = use
            self._optimizers.setdefault(optimizer)
            if is_due:
                self._learning.checksums[self.updates] = learning.checksum(self._optimizers)
        self.paused_s += perf_counter() - start_s

    def _end_turn(self, turns: Turns) -> None:
        assert self._orders.turns
        if self._orders.turns.is_in_a_child != (multiprocessing.parent_process() is not None):
            self._turns = None
            return
        start_s = perf_counter()
        gpu.wait()
        waited_s = perf_counter() - start_s
        self.flush()
        turns.wait_for_next(waited_s)
        self.paused_s += perf_counter() - start_s - waited_s

    def note_build(self, env: object, build: Build, examiner: Examiner | None) -> Watched:
        self._all.append(watched := Watched(build.number, examiner))
        self.alias(env, watched)
        self._write([build])
        return watched

    def alias(self, env: object, watched: Watched) -> None:
        self.by_id[id(env)] = watched
        weakref.finalize(env, self.by_id.pop, id(env), None).atexit = False

    def note_step(self, watched: Watched, end_s: float, spent_s: float) -> None:
        calls, now_s, spent_s = watched.calls, end_s - self.paused_s, watched.pending_s + spent_s
        calls.ends_s.append(now_s)
        calls.spent_s.append(spent_s)
        calls.updates.append(self.updates)
        watched.pending_s = 0.0
        if end_s > watched.due_s:
            watched.due_s, calls.is_evaluating = end_s + _FLUSH_S, _is_evaluating()
            calls.looked_at_s = time()
            calls.stack = sites.callers() if self._observer else ()
            self.flush()
        if self._turns and self._turns.note_step(calls.number, now_s, spent_s):
            self._end_turn(self._turns)

    def flush(self) -> None:
        full = [watched for watched in self._all if watched.calls.ends_s or watched.calls.exchanges]
        messages: list[Build | Calls | Learning] = [watched.calls for watched in full]
        for watched in full:
            watched.calls = Calls(watched.calls.number)
        if self._learning != Learning():
            messages.append(self._learning)
            self._learning = Learning()
        if messages:
            self._write(messages)

    def _write(self, messages: list[Build | Calls | Learning]) -> None:
        """The runner deletes each file that it has read. A build holds the script's variables, so it is sealed."""
        draft = self.folder / f"{self._name}.draft"
        with self._writing, suppress(OSError), directly():  # The runner may be gone.
            draft.write_bytes(sealing.seal(pickle.dumps(messages), self._key))
            draft.replace(self.folder / f"{self._name}-{self._files}.journal")
            self._files += 1
