"""The one step loop that every backend goes through."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from vecbackends.protocol import Result, Vector
from vecbench.model import BINS_PER_E


@dataclass(frozen=True)
class Calls:
    """What a run of calls left behind. Counting waits until the timing is over."""

    start_s: float
    end_s: float
    latencies_s: "array[float]"
    end_flags: bytes


class StepLoop:
    def __init__(
        self, vector: Vector, choose: Callable[[Result], Any], first: Result, policy: Callable[[], object] | None = None
    ) -> None:
        self._vector, self._choose, self._policy = vector, choose, policy
        self.result = first

    def run(self, calls: int) -> Calls:
        """Make `calls` calls. Choosing actions and the policy are inside the rate, outside the latency."""
        step, end_flags, choose = self._vector.step, self._vector.end_flags, self._choose
        policy, result, clock = self._policy, self.result, perf_counter
        latencies_s, flags = [], []
        start_s = clock()
        for _ in range(calls):
            if policy:
                policy()
            actions = choose(result)
            before_s = clock()
            result = step(actions)
            latencies_s.append(clock() - before_s)
            flags.append(end_flags(result))
        self._vector.finish()
        end_s = clock()
        self.result = result
        return Calls(start_s, end_s, array("d", latencies_s), b"".join(flags))


class Tally:
    """Counts real steps and episodes over consecutive runs of calls."""

    def __init__(self, vector: Vector) -> None:
        self._resets_next_step, self._take_ages = vector.resets_next_step, vector.take_ages
        self._just_ended = np.zeros(vector.num_envs, bool)
        self._age = np.zeros(vector.num_envs, np.int64)

    def add(self, calls: Calls) -> tuple[int, int, int]:
        """Their steps, the episodes that ended in them, and the whole length of those episodes."""
        flags = np.frombuffer(calls.end_flags, np.uint8)
        ended = np.asarray(flags.reshape(len(calls.latencies_s), -1, len(self._age)).any(axis=1))
        if (told := self._take_ages(len(ended))) is not None:
            return int((told > 0).sum()), int(ended.sum()), int(told[ended].sum())
        stepped = np.ones_like(ended)
        if self._resets_next_step:
            stepped = ~np.vstack([self._just_ended, ended[:-1]])
        ages = self._age + stepped.cumsum(axis=0)
        at_last_end = np.where(ended, ages, 0).max(axis=0)
        self._just_ended, self._age = ended[-1], ages[-1] - at_last_end
        return int(stepped.sum()), int(ended.sum()), int(at_last_end.sum())


def latency_bins(runs: list[Calls]) -> list[tuple[int, int]]:
    """Pairs of bin and count."""
    nanoseconds = np.concatenate([calls.latencies_s for calls in runs]) * 1e9
    bins, counts = np.unique(np.rint(np.log(np.maximum(nanoseconds, 1)) * BINS_PER_E), return_counts=True)
    return list(zip(bins.astype(int).tolist(), counts.tolist(), strict=True))
