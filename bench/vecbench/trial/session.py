"""One case, built in this process. Each public method is a phase that the runner asks for."""

import gc
import select
import sys
import time
from contextlib import closing
from itertools import pairwise
from typing import Any

from gymnasium.spaces import Dict

from vecbackends import registry
from vecbackends.protocol import WrappableVector
from vecbench.envs import vector_wrappers
from vecbench.envs.actions import make_chooser
from vecbench.envs.factory import EnvFactory, resolve
from vecbench.envs.inspection import entry_points
from vecbench.trial import origins, trace, workers
from vecbench.trial.loop import Calls, StepLoop, Tally, latency_bins
from vecbench.trial.spec import TrialSpec


class Session:
    def __init__(self, spec: TrialSpec) -> None:
        self._spec = spec
        self._uncounted: list[tuple[Calls, bool]] = []
        """The calls since the last count, and whether each stretch of them was timed."""

    def load(self) -> None:
        """Import what the user's own script would."""
        self._backend = registry.load(self._spec.backend)
        for module in self._backend.imports:
            __import__(module)
        if self._backend.native is None:
            EnvFactory(self._spec.env).load()

    def build(self) -> dict[str, Any]:
        self._vector = vector = self._backend.build(self._spec.job())
        self._wrappers = vector_wrappers.wrap(vector, self._spec.env)
        kind = type(vector.raw)
        return {
            "measured_class": f"{kind.__module__}.{kind.__qualname__}",
            "notes": vector.notes,
            "resets_next_step": vector.resets_next_step,
            "compile_s": vector.compile_s,
            "traced": sys.gettrace() is not None,
        }

    def reset(self) -> None:
        self._first = self._vector.reset()

    def prepare(self) -> None:
        """Make the actions."""
        spec = self._spec
        choose = make_chooser(spec.env.actions, self._vector, spec.seed, brief=not spec.warm).for_timing()
        self._loop = StepLoop(self._vector, choose, self._first, spec.policy_ms / 1000)
        self._tally = Tally(self._vector)
        gc.collect()

    def warm_up(self, calls: int) -> tuple[float, float]:
        """Make calls that don't count, and say when they started and ended."""
        span = self._run(calls, timed=False)
        trace.require_whole_batch(self._vector, self._loop.result)
        return span

    def time_vector_wrappers(self, calls: int) -> list[tuple[str, float]]:
        """Each one's own seconds for a call, from calls that don't count."""
        vector = self._vector
        assert isinstance(vector, WrappableVector)
        with vector_wrappers.timed([vector.raw, *self._wrappers], vector.step_methods) as spent_s:
            usual, vector.step = vector.step, vector.outermost.step
            self._run(calls, timed=False)
            vector.step = usual
        own_s = [max(0.0, outer_s - inner_s) / calls for inner_s, outer_s in pairwise(spent_s)]
        return [(type(layer).__name__, seconds) for layer, seconds in zip(self._wrappers, own_s, strict=True)]

    def _run(self, calls: int, *, timed: bool) -> tuple[float, float]:
        made = self._loop.run(calls)
        self._uncounted.append((made, timed))
        return made.start_s, made.end_s

    def turn(self, lead_in: int, slices: list[int]) -> list[tuple[float, float]]:
        """When the lead-in, if there is one, and each slice started and ended."""
        spans = [self._run(lead_in, timed=False)] if lead_in else []
        return spans + [self._run(calls, timed=True) for calls in slices]

    def step_until(self, stop_fd: int, calls: int) -> list[tuple[str, str]]:
        """Keep stepping, for a profiler, until the pipe closes. Returns where the env's own code begins."""
        poller = select.poll()
        poller.register(stop_fd, select.POLLIN)
        while not poller.poll(0):
            self._loop.run(calls)
        if self._spec.native:
            return []
        with closing(self._spec.job().env_fn()) as env:
            return entry_points(env)

    def count(self) -> dict[str, Any]:
        """The steps, episodes and latencies of the slices since the last count."""
        counts = [(self._tally.add(made), timed) for made, timed in self._uncounted]
        bins = latency_bins([made for made, timed in self._uncounted if timed])
        self._uncounted.clear()
        return {"slices": [own for own, timed in counts if timed], "latency_bins": bins}

    def time_reset(self) -> tuple[float, float]:
        """This comes before the first step of the loop."""
        start_s = time.perf_counter()
        self._loop.result = self._vector.reset()
        return start_s, time.perf_counter()

    def trace_and_reset(self, steps: int) -> dict[str, Any]:
        """A trace in a trial that goes on to be timed."""
        found = self.trace(steps)
        self.time_reset()
        return found

    def trace(self, steps: int, starts: list[Any] | None = None, keys: list[str] | None = None) -> dict[str, Any]:
        """Record each env's first transitions, from the given first observations if the family needs them."""
        first = self._first
        if keys and isinstance(space := self._vector.observation_space, Dict):
            self._vector.observation_space = Dict({key: space[key] for key in keys})
        if starts and (family := resolve(self._spec.env.id).family):
            first = trace.adopt_starts(self._vector, first, family, starts)
        chooser = make_chooser(self._spec.env.actions, self._vector, self._spec.seed)
        return trace.record(self._vector, chooser, first, steps)

    def origins(self) -> dict[str, Any]:
        """Where the code that this case runs came from. It may have been only the workers that made envs so far."""
        if self._spec.native:
            return origins.describe(None)
        env = self._spec.job().env_fn()
        env.reset()
        if self._spec.env.actions == "random":
            env.step(env.action_space.sample())  # Some import their simulator only now.
        return origins.describe(env)

    def close(self) -> None:
        workers.stop_watching()
        self._vector.close()
