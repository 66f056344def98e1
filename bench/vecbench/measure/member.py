"""One case while its processes are alive, as the runner sees it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vecbackends.process import system
from vecbench.measure import slicing
from vecbench.measure.harness import Harness
from vecbench.measure.interference import crowding
from vecbench.measure.remote import Remote
from vecbench.measure.slicing import Turn
from vecbench.model import Case, EpisodeEnds, Slices

_SPIN_SHARE, _SPIN_CPU_S = 0.05, 0.01
_LEAST_RESET_SHARE = 0.005
_ENOUGH_EPISODES = 5
_WAKING_CALLS = 2
_WRAPPERS_S = 0.1
SLOW_CALL_S = 0.2
"""A trial whose calls take this long is warm after the first."""


@dataclass(eq=False)
class Member:
    harness: Harness
    case: Case
    remote: Remote
    phases_s: dict[str, float] = field(default_factory=dict)
    pids: list[int] = field(default_factory=list)
    call_s: float = 0.0
    reset_s: float | None = None
    """What resetting all its envs took, if that was timed in these processes."""
    spins: bool = False
    _rested: tuple[float, float] = (0.0, 0.0)
    """The clock and its CPU time when it last stopped working."""

    def _time_limit_s(self, calls: int) -> float:
        return self.harness.timeout_s(self.case) + 3 * calls * (self.call_s or self.case.policy_ms / 1000)

    def _warm_calls(self, phase: str, calls: int) -> float:
        start_s, end_s = self.remote.ask("warm_up", phase, self._time_limit_s(calls), calls=calls)
        return float(end_s - start_s)

    def _resets_matter(self) -> bool:
        facts = self.harness.run.facts[self.case.env]
        if not facts.episode_steps:
            return False
        return facts.reset_s > _LEAST_RESET_SHARE * facts.episode_steps * facts.step_s

    def warm_up(self, wanted_s: float) -> None:
        """Time a reset where one is needed, then step until `call_s` is known."""
        record, facts = self.harness.run.record(self.case), self.harness.run.facts[self.case.env]
        if record.reset_s is None or self._resets_matter():
            start_s, end_s = self.remote.ask("time_reset", "reset", self.harness.timeout_s(self.case))
            self.reset_s = round(end_s - start_s, 9)
            record.reset_s = record.reset_s or self.reset_s
        first_s = self._warm_calls("the first step", 1)
        calls, spent_s = 0, 0.0
        if first_s > SLOW_CALL_S and facts.step_s * self.case.num_envs > SLOW_CALL_S:
            self.call_s, wanted_s = first_s, 0
        while spent_s < wanted_s:
            more = max(1, min(4 * calls, round((wanted_s - spent_s) / self.call_s))) if calls else 1
            spent_s += self._warm_calls("the warm-up steps", more)
            calls += more
            self.call_s = spent_s / calls
        self.phases_s |= {"first step": round(first_s, 6), "warm-up": round(spent_s, 6)}
        has_wrappers = self.harness.run.plan.workloads[self.case.env].env.vector_wrappers and not self.case.ceiling
        if has_wrappers and not record.vector_wrappers_s:
            calls = max(1, round(_WRAPPERS_S / self.call_s))
            costs = self.remote.ask("time_vector_wrappers", "stepping", self._time_limit_s(calls), calls=calls)
            record.vector_wrappers_s = [(name, round(seconds, 9)) for name, seconds in costs]
        self.pids = self.remote.pids()
        if crowded := crowding(self.pids, self.case.workers):
            record.warn(crowded)
        self.spins = self.harness.backend(self.case).spins
        self.pause()
        self.rest()

    @property
    def parallel_slice_s(self) -> float:
        facts = self.harness.run.facts[self.case.env]
        stall_s = facts.reset_s if facts.has_slow_resets and not facts.episodes_end_together else 0
        return slicing.slice_length_s(slicing.PARALLEL_SLICE_S, stall_s, self.call_s if self.case.batch_size else 0)

    @property
    def stall_period(self) -> int | None:
        """In calls."""
        if self.case.batch_size:
            return None  # Its envs drift apart.
        facts = self.harness.run.facts[self.case.env]
        resets_next_step = self.harness.run.record(self.case).resets_next_step
        if facts.stall_period and resets_next_step and facts.stall_period == facts.episode_steps:
            return facts.stall_period + 1
        return facts.stall_period

    def episode_ends(self, calls: int) -> EpisodeEnds | None:
        """What ends of episodes cost, if that matters and `calls` are too few to meet them at their true rate."""
        facts = self.harness.run.facts[self.case.env]
        if not (self._resets_matter() and self.reset_s and facts.episode_steps):
            return None
        if (
            calls * (self.case.batch_size or self.case.num_envs)
            >= _ENOUGH_EPISODES * facts.episode_steps * self.case.num_envs
        ):
            return None
        if self.harness.backend(self.case).resets_ahead:  # All its workers reset at once, or threads hide the wait.
            at_once = min(self.case.workers, self.harness.run.machine.budget.cpus)
            return None if facts.reset_waits else EpisodeEnds(facts.reset_s / at_once, facts.episode_steps)
        if facts.episodes_end_together:
            return EpisodeEnds(self.reset_s / self.case.num_envs, facts.episode_steps)
        # An env that ends alone holds up the whole call, except where workers never wait for each other.
        never_waits = self.case.ceiling or self.case.batch_size
        alone_s = self.reset_s / self.case.num_envs if never_waits else min(self.reset_s, facts.reset_s)
        return EpisodeEnds(alone_s, facts.episode_steps)

    def pause(self) -> None:
        """Only a trial that spins is paused."""
        if self.spins:
            system.pause(self.pids)

    def resume(self) -> None:
        if self.spins:
            system.resume(self.pids)

    def rest(self) -> None:
        self._rested = (time.monotonic(), system.cpu_seconds(self.pids))

    def stop_if_spinning(self) -> float:
        """From now on, keep a trial that works while it waits stopped between turns. Returns its CPU time."""
        now_s, cpu_s = time.monotonic(), system.cpu_seconds(self.pids)
        idle_s, idle_cpu_s = now_s - self._rested[0], cpu_s - self._rested[1]
        if not self.spins and idle_cpu_s > max(_SPIN_CPU_S, _SPIN_SHARE * idle_s) + system.cpu_tick_s:
            self.spins = True
            self.pause()
            self.harness.run.record(self.case).warn("it uses CPU while idle, so it was stopped between its turns")
        return cpu_s

    @contextmanager
    def awake(self) -> Iterator[float]:
        """One turn. Gives the trial's CPU time before it."""
        before_s = self.stop_if_spinning()
        self.resume()
        yield before_s
        self.pause()
        self.rest()
        self.remote.trim_log()

    def take(self, turn: Turn, taken: Slices) -> float:
        """Take a turn, and add its slices to `taken`. Returns the CPU time of all of it."""
        if self.harness.backend(self.case).spins:  # Its workers take the pause for idleness, and nap.
            turn = Turn(max(turn.lead_in, _WAKING_CALLS), turn.slices)
        with self.awake() as before_s:
            time_limit_s = self._time_limit_s(turn.lead_in + sum(turn.slices))
            spans = self.remote.ask("turn", "stepping", time_limit_s, lead_in=turn.lead_in, slices=turn.slices)
        cpu_s, turn_s = max(0.0, self._rested[1] - before_s), sum(end_s - start_s for start_s, end_s in spans)
        taken.follows.extend(range(len(taken.calls) + 1, len(taken.calls) + len(turn.slices)))
        taken.calls.extend(turn.slices)
        for start_s, end_s in spans[-len(turn.slices) :]:
            taken.elapsed_s.append(round(end_s - start_s, 9))
            taken.cpu_s.append(round(cpu_s * (end_s - start_s) / turn_s, 6))
        return cpu_s
