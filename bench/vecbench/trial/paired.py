"""One side of a pair in the gate. It keeps nothing of its calls, so any growth of its memory is the case's own."""

import os
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vecbackends.protocol import Result
from vecbench.trial import trace
from vecbench.trial.loop import latency_bins
from vecbench.trial.session import Session


class Stride(NamedTuple):
    """What one turn showed."""

    elapsed_s: float
    counts: tuple[int, ...]
    """Its steps, its episodes, and the steps of those episodes."""
    latency_bins: list[tuple[int, int]]
    digests: dict[str, object]
    """Of what it returned, by the name that a report gives each."""
    helpers_cpu_s: float
    """The CPU time so far of its other threads, and of the processes that it has waited for."""


class PairedSession(Session):
    def _chooser(self) -> Callable[[Result], Any]:
        """It also notes each reward, which takes a fraction of a microsecond."""
        choose, self._rewards = super()._chooser(), list[bytes]()
        note, as_array = self._rewards.append, np.asarray

        def noting(result: Result) -> Any:
            note(as_array(result[1], np.float32).tobytes())
            return choose(result)

        return noting

    def stride(self, calls: int) -> Stride:
        made, spent = self._loop.run(calls), os.times()
        trace.require_whole_batch(self._vector, self._loop.result)
        digests = {
            "observations": [moment["digest"] for moment in trace.moments(self._vector, self._loop.result)],
            "rewards": zlib.crc32(b"".join(self._rewards)),
            "ends of episodes": zlib.crc32(made.end_flags),
        }
        self._rewards.clear()
        helpers_cpu_s = time.process_time() - time.thread_time() + spent.children_user + spent.children_system
        return Stride(made.end_s - made.start_s, self._tally.add(made), latency_bins([made]), digests, helpers_cpu_s)
