"""The runner's one way to a trial: each method asks the `Session` in the trial's process, within a time limit."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

from vecbackends import registry
from vecbench.host.interference import crowding
from vecbench.host.messages import Descriptor
from vecbench.host.systems import host
from vecbench.measure import episodes
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import LIBRARY_TIMEOUT_S, Launchers
from vecbench.measure.remote import Method, P, R, RemoteError
from vecbench.measure.slicing import Turn
from vecbench.measure.starts import PLAIN, Start
from vecbench.model import Case, Slices
from vecbench.plan import estimates
from vecbench.trial.origins import Origins
from vecbench.trial.server import Server
from vecbench.trial.session import Built, Session
from vecbench.trial.spec import TrialSpec
from vecbench.trial.trace import Flaw, History, Trace

_SPIN_SHARE, _SPIN_CPU_S = 0.05, 0.01
_WAKING_CALLS = 2
_WRAPPERS_S, _MOST_CLOSE_S = 0.1, 10.0
SLOW_CALL_S = 0.2
"""A trial whose calls take this long is warm after the first."""


class RunningTrial:
    """A fresh process that has been given `spec`, and has built nothing yet. Any method may raise `RemoteError`."""

    def __init__(
        self, harness: Harness, case: Case, spec: TrialSpec, launchers: Launchers | None = None, start: Start = PLAIN
    ) -> None:
        self.case, self._harness, self.spec = case, harness, spec
        self._facts, self.timeout_s = harness.run.facts[case.env], harness.timeout_s(case)
        self.phases_s: dict[str, float] = {}
        self.call_s = 0.0
        self.reset_s: float | None = None
        """What resetting all its envs took, if that was timed in these processes."""
        self._pids, self._spins = list[int](), False
        self._rested = (0.0, 0.0)
        """The clock and its CPU time when it last stopped working."""
        harness.tick()
        launchers, (runtime, *for_workers) = launchers or harness.launchers, start.runtimes(harness, case)
        backend = registry.load(spec.backend)
        shared_env = spec.env if backend.native is None and self._facts.forkable else None
        imports = (start.modules(backend), shared_env, self.timeout_s)
        self.process = launchers.warm(runtime, *imports) if spec.warm else launchers.cold(runtime)
        try:
            if for_workers:
                self.process.lender = lender = launchers.warm(for_workers[0], *imports)
                spec = replace(spec, forkserver=lender.ask(Server.lend_forkserver, "start-up", LIBRARY_TIMEOUT_S, spec))
            self.process.ask(Server.become_trial, "start-up", LIBRARY_TIMEOUT_S, spec, start.role)
        except BaseException:
            self.process.end()
            raise

    def _importing_s(self, importers: int) -> float:
        """What new interpreters need for the backend's own libraries, besides --timeout."""
        footprint = self._harness.run.footprints.get(self.case.installation)
        return 3 * importers * footprint.import_s if footprint else 0

    def building(self) -> Iterator[str]:
        """Yields each phase while it is under way, so that several trials can build side by side."""
        run, case, warm = self._harness.run, self.case, self.spec.warm
        workers = (
            math.ceil(case.workers / run.machine.budget.cpus) if estimates.imports_in_workers(run, case, warm) else 0
        )
        phases: list[tuple[Method[[], Any], str, float]] = [
            (Session.load, "import", self._importing_s(not (warm and host.forks_safely))),
            (Session.build, "construction", self._importing_s(workers)),
            (Session.reset, "reset", 0),
            (Session.prepare, "choice of actions", 0),
        ]
        for method, phase, more_s in phases:
            self.process.send(method, phase, self.timeout_s + more_s)
            yield phase
            reply = self.process.receive()
            self.phases_s[phase] = round(self.process.took_s, 6)
            if isinstance(reply, Built):
                self._built = reply

    @contextmanager
    def built(self) -> Iterator[Self]:
        """It is ready to step during the block, and gone afterwards."""
        with self.process:
            for _ in self.building():
                pass
            yield self
            self.close()

    def note_build(self) -> None:
        record, built = self._harness.run.record(self.case), self._built
        record.measured_class, record.resets_next_step = built.measured_class, built.resets_next_step
        record.compile_s = record.compile_s or built.compile_s
        for note in built.notes:
            record.warn(note)

    def trace(self, steps: int, starts: list[Any] | None = None, keys: list[str] | None = None) -> Trace | Flaw:
        expected_s = steps * max(
            self.case.num_envs * self._facts.step_s, estimates.call_s(self._harness.run, self.case)
        )
        return self.process.ask(Session.record_trace, "stepping", self.timeout_s + 3 * expected_s, steps, starts, keys)

    def history(self) -> History:
        self._wake()
        return self.process.ask(Session.history, "counting", max(self.timeout_s, 60))

    def replaying(self, marks: list[int], *, reset_again: bool) -> Iterator[object]:
        """Build it, and step it through a timed trial's history. It yields as `building` does."""
        yield from self.building()
        if reset_again:
            self.time_reset()
        expected_s = marks[-1] * self.spec.num_envs * self._facts.step_s
        self.process.send(Session.replay, "stepping", self.timeout_s + 5 * expected_s, marks)
        yield "stepping"
        self.process.receive()

    def origins(self) -> Origins:
        return self.process.ask(Session.find_origins, "construction", self.timeout_s)

    def time_reset(self) -> float:
        start_s, end_s = self.process.ask(Session.time_reset, "reset", self.timeout_s)
        return round(end_s - start_s, 9)

    def time_limit_s(self, calls: int) -> float:
        return self.timeout_s + 3 * calls * (self.call_s or self.case.policy_ms / 1000)

    def untimed_calls(self, calls: int, phase: str = "the warm-up steps") -> float:
        """How long they took."""
        start_s, end_s = self.process.ask(Session.warm_up, phase, self.time_limit_s(calls), calls)
        return end_s - start_s

    def warm_up(self, wanted_s: float) -> None:
        """Time a reset where one is needed, then step until `call_s` is known."""
        record = self._harness.run.record(self.case)
        if record.reset_s is None or episodes.resets_matter(self._facts):
            self.reset_s = self.time_reset()
            record.reset_s = record.reset_s or self.reset_s
        first_s = self.untimed_calls(1, "the first step")
        calls, spent_s = 0, 0.0
        if first_s > SLOW_CALL_S and self._facts.step_s * self.case.num_envs > SLOW_CALL_S:
            self.call_s, wanted_s = first_s, 0
        while spent_s < wanted_s:
            more = max(1, min(4 * calls, round((wanted_s - spent_s) / self.call_s))) if calls else 1
            spent_s += self.untimed_calls(more)
            calls += more
            self.call_s = spent_s / calls
        self.phases_s |= {"first step": round(first_s, 6), "warm-up": round(spent_s, 6)}
        self.time_vector_wrappers()
        self.await_turns(runs_torch=False)
        if crowded := crowding(self._pids, self.case.workers):
            record.warn(crowded)

    def time_vector_wrappers(self) -> None:
        """Once for each case that has any."""
        record = self._harness.run.record(self.case)
        if self.spec.env.vector_wrappers and not record.vector_wrappers_s:
            calls = max(1, round(_WRAPPERS_S / self.call_s))
            costs = self.process.ask(Session.time_vector_wrappers, "stepping", self.time_limit_s(calls), calls)
            record.vector_wrappers_s = [(name, round(seconds, 9)) for name, seconds in costs]

    def await_turns(self, *, runs_torch: bool) -> None:
        """torch's threads spin for a while after its last call, which would be in another trial's turn."""
        self._pids, self._spins = self.process.pids(), runs_torch or self._harness.backend(self.case).spins
        self._rest()

    def _rest(self) -> None:
        """Only a trial that spins is paused."""
        if self._spins:
            host.pause(self._pids)
        self._rested = (time.monotonic(), host.cpu_seconds(self._pids))

    def _wake(self) -> None:
        if self._spins:
            host.resume(self._pids)

    def stop_if_spinning(self) -> float:
        """From now on, keep a trial that works while it waits stopped between turns. Returns its CPU time."""
        now_s, cpu_s = time.monotonic(), host.cpu_seconds(self._pids)
        idle_s, idle_cpu_s = now_s - self._rested[0], cpu_s - self._rested[1]
        if not self._spins and idle_cpu_s > max(_SPIN_CPU_S, _SPIN_SHARE * idle_s) + host.cpu_tick_s:
            self._spins = True
            self._rest()
            self._harness.run.record(self.case).warn("it uses CPU while idle, so it was stopped between its turns")
        return cpu_s

    @contextmanager
    def awake(self) -> Iterator[float]:
        """One turn. Gives the trial's CPU time before it."""
        before_s = self.stop_if_spinning()
        self._wake()
        yield before_s
        self._rest()
        self.process.trim_log()

    def cpu_since(self, before_s: float) -> float:
        """The CPU time of the turn for which `awake` gave `before_s`."""
        return max(0.0, self._rested[1] - before_s)

    def take(self, turn: Turn, taken: Slices) -> float:
        """Take a turn, and add its slices to `taken`. Returns the CPU time of all of it."""
        if self._harness.backend(self.case).spins:  # Its workers take the pause for idleness, and nap.
            turn = Turn(max(turn.lead_in, _WAKING_CALLS), turn.slices)
        with self.awake() as before_s:
            time_limit_s = self.time_limit_s(turn.lead_in + sum(turn.slices))
            spans = self.process.ask(Session.turn, "stepping", time_limit_s, turn.lead_in, turn.slices)
        cpu_s, turn_s = self.cpu_since(before_s), sum(end_s - start_s for start_s, end_s in spans)
        taken.follows.extend(range(len(taken.calls) + 1, len(taken.calls) + len(turn.slices)))
        taken.calls.extend(turn.slices)
        for start_s, end_s in spans[-len(turn.slices) :]:
            taken.elapsed_s.append(round(end_s - start_s, 9))
            taken.cpu_s.append(round(cpu_s * (end_s - start_s) / turn_s, 6))
        return cpu_s

    def in_a_turn(self, method: Method[P, R], phase: str, expected_s: float, /, *given: P.args, **named: P.kwargs) -> R:
        with self.awake():
            return self.process.ask(method, phase, self.timeout_s + 3 * expected_s, *given, **named)

    def count(self, taken: Slices) -> list[tuple[int, int]]:
        """Fill in the steps and episodes of the slices, and return the histogram of their latencies."""
        with self.awake():
            counts = self.process.ask(Session.count, "counting", max(self.timeout_s, 60))
        for steps, ended, episode_steps in counts.slices:
            taken.steps.append(steps)
            taken.episodes.append(ended)
            taken.episode_steps.append(episode_steps)
        return counts.latency_bins

    @contextmanager
    def stepping(self, calls_at_once: int, seconds: float) -> Iterator[list[tuple[str, str]]]:
        """It steps for as long as the block lasts. Afterwards the list has the places where the env's code begins."""
        (theirs, ours), env_code = os.pipe(), list[tuple[str, str]]()
        self._wake()
        self._spins = False
        try:
            time_limit_s = 2 * self.timeout_s + 8 * seconds
            self.process.send(Session.step_until, "stepping", time_limit_s, Descriptor(theirs), calls_at_once)
            yield env_code
        except Exception:
            if self.process.ready(0):  # Then the trial failed first, and the block only because of that.
                self.process.receive()
            raise
        finally:
            os.close(theirs)
            os.close(ours)
        env_code += self.process.receive()

    def close(self) -> None:
        """Let the env release what it holds, and end the trial. Its measurements stand whatever happens now."""
        key, problems = (self.case.env, self.case.installation), self._harness.close_problems
        self._wake()
        if key not in problems:
            time_limit_s = _MOST_CLOSE_S + self.case.num_envs * self._facts.build_s
            try:
                self.process.ask(Session.close, "close", min(self.timeout_s, time_limit_s))
            except RemoteError as error:
                problems[key] = "hung" if error.fault.kind == "timeout" else f"failed ({error.fault.text[:200]})"
        if key in problems:
            self._harness.run.record(self.case).warn(f"close() {problems[key]}, so its processes were killed")
        self.phases_s["close"] = round(self.process.took_s, 6)
        self.process.end()  # At once, since closing may have left something busy.
