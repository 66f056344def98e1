"""One case, built in this process. Each public method is a phase that the runner asks for."""

import gc
import select
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from gymnasium.spaces import Dict

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Result, WrappableVector
from vecbench.envs import vector_wrappers
from vecbench.envs.actions import make_chooser
from vecbench.envs.burn import burn
from vecbench.envs.factory import EnvFactory, resolve, start_services
from vecbench.envs.inspection import entry_points
from vecbench.host.systems import host
from vecbench.trial import forkserver, origins, trace, workers
from vecbench.trial.loop import Calls, StepLoop, Tally, latency_bins
from vecbench.trial.spec import TrialSpec
from vecbench.trial.trace import Flaw, History, Trace


class Built(NamedTuple):
    measured_class: str
    notes: list[str]
    resets_next_step: bool
    compile_s: float | None


class Counts(NamedTuple):
    slices: list[tuple[int, ...]]
    """The steps, episodes and episodes' steps of each."""
    latency_bins: list[tuple[int, int]]


def prepare_process(spec: TrialSpec, *links: Connection) -> None:
    """Call it before any env exists. `links` are kept from the fork server."""
    if spec.forkserver:
        forkserver.borrow(spec.forkserver)
    else:
        start_services(spec.env)
    # New interpreters would each seed their libraries' generators. Forks that kept the launcher's would
    # draw the same step costs, and no worker would ever wait for another.
    _reseed_libraries()
    if spec.start_method != "fork":
        system.after_fork(_reseed_libraries)
    if spec.start_method == "forkserver" and spec.warm and host.forks_safely and not spec.forkserver:
        forkserver.start_forked_forkserver(links)


def _reseed_libraries() -> None:
    """Give a fork its own random streams, as a new interpreter has. Python does so itself for `random`."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()


class Session:
    def __init__(self, spec: TrialSpec) -> None:
        self._spec = spec
        self._uncounted: list[tuple[Calls, bool]] = []
        """The calls since the last count, and whether each stretch of them was timed."""
        self._calls, self._history = 0, History()

    def load(self) -> None:
        """Import what the user's own script would."""
        self._backend = registry.load(self._spec.backend)
        for module in self._backend.imports:
            __import__(module)
        if self._backend.native is None:
            EnvFactory(self._spec.env).load()

    def build(self) -> Built:
        self._vector = vector = self._backend.build(self._spec.job())
        self._wrappers = vector_wrappers.wrap(vector, self._spec.env)
        kind = type(vector.raw)
        name, is_traced = f"{kind.__module__}.{kind.__qualname__}", sys.gettrace() is not None
        notes = [*vector.notes, *(["a tracer was active inside the trial, which slows Python code"] * is_traced)]
        return Built(name, notes, vector.resets_next_step, vector.compile_s)

    @property
    def outermost(self) -> Any:
        """The vector env as a trainer gets it."""
        return self._wrappers[-1] if self._wrappers else self._vector.raw

    def reset(self) -> None:
        self._first = self._vector.reset()

    def _chooser(self) -> Callable[[Result], Any]:
        spec = self._spec
        return make_chooser(spec.env.actions, self._vector, spec.seed, brief=not spec.warm).for_timing()

    def prepare(self) -> None:
        """Make the actions."""
        spec = self._spec
        policy = partial(burn, spec.policy_ms / 1000) if spec.policy_ms else None
        self._loop = StepLoop(self._vector, self._chooser(), self._first, policy)
        self._tally = Tally(self._vector)
        gc.collect()

    def warm_up(self, calls: int) -> tuple[float, float]:
        """Make calls that don't count, and say when they started and ended."""
        span = self._run(calls, timed=False)
        self._mark()
        return span

    def _mark(self) -> None:
        trace.require_whole_batch(self._vector, self._loop.result)
        self._history.marks[self._calls] = trace.moments(self._vector, self._loop.result)

    def history(self) -> History:
        return self._history

    def replay(self, marks: list[int]) -> None:
        """Step until each of these numbers of calls."""
        for calls in marks:
            self.warm_up(calls - self._calls)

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
        self._calls += calls
        return made.start_s, made.end_s

    def turn(self, lead_in: int, slices: list[int]) -> list[tuple[float, float]]:
        """When the lead-in, if there is one, and each slice started and ended."""
        spans = [self._run(lead_in, timed=False)] if lead_in else []
        spans += [self._run(calls, timed=True) for calls in slices]
        self._mark()
        return spans

    def step_until(self, stop_fd: int, calls: int) -> list[tuple[str, str]]:
        """Keep stepping, for a profiler, until the pipe closes. Returns `env_code`."""
        poller = select.poll()
        poller.register(stop_fd, select.POLLIN)
        while not poller.poll(0):
            self._loop.run(calls)
        return self.env_code()

    def env_code(self) -> list[tuple[str, str]]:
        """Where the env's own code begins."""
        if self._spec.native:
            return []
        with closing(self._spec.job().env_fn()) as env:
            return entry_points(env)

    def count(self) -> Counts:
        """The steps, episodes and latencies of the slices since the last count."""
        counts = [(self._tally.add(made), timed) for made, timed in self._uncounted]
        bins = latency_bins([made for made, timed in self._uncounted if timed])
        self._uncounted.clear()
        return Counts([own for own, timed in counts if timed], bins)

    def time_reset(self) -> tuple[float, float]:
        """The loop goes on from this reset."""
        start_s = time.perf_counter()
        self._loop.result, self._history.was_reset_again = self._vector.reset(), True
        return start_s, time.perf_counter()

    def record_trace(self, steps: int, starts: list[Any] | None = None, keys: list[str] | None = None) -> Trace | Flaw:
        """Record each env's first transitions, from the given first observations if the family needs them."""
        first = self._first
        if keys and isinstance(space := self._vector.observation_space, Dict):
            self._vector.observation_space = Dict({key: space[key] for key in keys})
        if starts and (family := resolve(self._spec.env.id).family):
            first = trace.adopt_starts(self._vector, first, family, starts)
        chooser = make_chooser(self._spec.env.actions, self._vector, self._spec.seed)
        return trace.record(self._vector, chooser, first, steps)

    def find_origins(self) -> origins.Origins:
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
