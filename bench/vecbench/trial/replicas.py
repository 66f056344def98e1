"""The ceiling's trial: independent sessions, one a process, that meet only when a slice starts and ends."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

from vecbackends.process.limits import split_envs
from vecbench.envs.burn import burn
from vecbench.errors import InputError
from vecbench.host.systems import host
from vecbench.trial import workers
from vecbench.trial.paired import Stride
from vecbench.trial.session import Counts
from vecbench.trial.spec import TrialSpec
from vecbench.trial.trace import Flaw, Trace


def _serve(pipe: Connection, spec: TrialSpec, role: Callable[[TrialSpec], object]) -> None:
    session = role(spec)
    while True:
        command, arguments = pipe.recv()
        try:
            pipe.send(getattr(session, command)(*arguments))
        except InputError as error:
            pipe.send(error)


def _sums(rows: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*rows, strict=True)))


def _all_latencies(parts: Sequence[Counts | Stride]) -> list[tuple[int, int]]:
    return sorted(sum((Counter(dict(part.latency_bins)) for part in parts), Counter[int]()).items())


class Replicas:
    """Has the phases of its `role`, which is a kind of `Session`."""

    def __init__(self, spec: TrialSpec, role: Callable[[TrialSpec], object]) -> None:
        self._policy_s = spec.policy_ms / 1000
        self._pipes: list[Connection] = []
        # Forks share nothing of the env's, since each imports it for itself.
        context: Any = multiprocessing.get_context(host.quickest_start_method)
        for shard in split_envs(spec.num_envs, spec.workers):
            ours, theirs = context.Pipe()
            place: dict[str, Any] = {"seed": spec.seed + shard.start, "first_rank": shard.start}
            part = replace(spec, num_envs=len(shard), workers=1, policy_ms=0, **place)
            context.Process(target=_serve, args=(theirs, part, role)).start()
            theirs.close()
            self._pipes.append(ours)

    def _all(self, command: str, *arguments: Any) -> list[Any]:
        for pipe in self._pipes:
            pipe.send((command, arguments))
        replies = [pipe.recv() for pipe in self._pipes]
        for reply in replies:
            if isinstance(reply, InputError):
                raise reply
        return replies

    def _span(self, command: str, *arguments: Any) -> tuple[float, float]:
        """From the first start to the last end. The clock is the same in every process."""
        starts, ends = zip(*self._all(command, *arguments), strict=True)
        return min(starts), max(ends)

    def _with_policy(self, span: tuple[float, float], calls: int) -> tuple[float, float]:
        # No synchronous backend can overlap the caller's policy with its steps, so the ceiling doesn't.
        before_s = perf_counter()
        burn(self._policy_s * calls)
        return span[0], span[1] + perf_counter() - before_s

    def __getattr__(self, phase: str) -> Callable[[], Any]:
        """A phase that has nothing to add up, such as `build`, runs in every replica and gives the first's answer."""
        return lambda: self._all(phase)[0]

    def warm_up(self, calls: int) -> tuple[float, float]:
        return self._with_policy(self._span("warm_up", calls), calls)

    def turn(self, lead_in: int, slices: list[int]) -> list[tuple[float, float]]:
        spans = [self._span("warm_up", lead_in)] if lead_in else []
        for calls in slices:
            starts, ends = zip(*(own[0] for own in self._all("turn", 0, [calls])), strict=True)
            spans.append(self._with_policy((min(starts), max(ends)), calls))
        return spans

    def time_reset(self) -> tuple[float, float]:
        return self._span("time_reset")

    def count(self) -> Counts:
        parts: list[Counts] = self._all("count")
        same_slices = zip(*(part.slices for part in parts), strict=True)
        return Counts(list(map(_sums, same_slices)), _all_latencies(parts))

    def stride(self, calls: int) -> Stride:
        parts: list[Stride] = self._all("stride", calls)
        _, elapsed_s = self._with_policy((0, max(part.elapsed_s for part in parts)), calls)
        digests: dict[str, object] = {name: [part.digests[name] for part in parts] for name in parts[0].digests}
        return Stride(elapsed_s, _sums([part.counts for part in parts]), _all_latencies(parts), digests, 0)

    def record_trace(self, steps: int, *arguments: Any) -> Trace | Flaw:
        parts: list[Trace | Flaw] = self._all("record_trace", steps, *arguments)
        flaws = [part for part in parts if isinstance(part, Flaw)]
        return flaws[0] if flaws else [env for part in parts if not isinstance(part, Flaw) for env in part]

    def close(self) -> None:
        workers.stop_watching()
        self._all("close")
