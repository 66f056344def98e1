"""Measures cases that are alive together and take turns."""

import math
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from vecbackends.protocol import Workers
from vecbench.host.interference import Interference, time_yardstick
from vecbench.measure import episodes, replaying, slicing
from vecbench.measure.harness import Harness
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.measure.slicing import Turn
from vecbench.measure.starts import TIMED
from vecbench.model import MOST_BLOCKS, Case, Slices, Status, Trial
from vecbench.plan import estimates

_IDLE_LOOK_S = 0.03


@dataclass(frozen=True)
class Stage:
    """A stretch of turns, in which some or all of a group's cases take part."""

    cases: list[Case]
    seconds: float
    """Timed seconds for each."""
    screening: bool = False
    ends_s: float = math.inf
    """On the monotonic clock. From then on, only a case that has had no turn yet gets one."""


Stages = Callable[[list[Case]], Iterable[Stage]]
"""Gets the cases that were built. It is read lazily, so it may look at one stage's trials to choose the next."""


@dataclass(frozen=True)
class Round:
    """Some cases, each of which is built once and then timed."""

    number: int
    cases: list[Case]
    label: str
    stages: Stages | None = None
    """What each group does once it is built. The default is one stage of its env's `seconds`."""
    warm_up_s: float | None = None
    """The default is a tenth of the env's `seconds`."""
    built_by_s: float = math.inf
    """On the monotonic clock. Cases that are not built by then are given up, unless none is."""
    keeps_launchers: bool = False
    """For the next round, which spares it their imports."""


class Group:
    def __init__(self, harness: Harness, round_: Round, interleave: bool = True) -> None:
        self._harness, self._round, self._interleave = harness, round_, interleave
        self._members: list[RunningTrial] = []
        self._timed: list[replaying.Timed] = []

    def measure(self, cases: list[Case]) -> None:
        """Build each case once, and record a trial of it for each stage that it gets through."""
        workload = self._harness.run.plan.workloads[cases[0].env]
        seed, warm_up_s = workload.seed, self._round.warm_up_s or min(max(0.1 * workload.seconds, 0.02), 0.5)
        stages = self._round.stages or (lambda built: [Stage(built, workload.seconds)])
        generator = random.Random(f"{seed} {self._round.number} {self._next_number(cases[0].env)}")
        shuffled = generator.sample(cases, len(cases))
        for batch in [shuffled] if self._interleave else [[case] for case in shuffled]:
            try:
                self._build(batch, workload.seed_of(self._round.number))
                self._each(lambda member: member.warm_up(warm_up_s))
                self._find_spinners()
                for stage in stages([member.case for member in self._members]) if self._members else ():
                    self._run_stage(stage, generator)
                self._each(self._note_history)
                self._each(RunningTrial.close)
            finally:
                for member in self._members:
                    member.process.release()
                while self._members:
                    self._members.pop().process.end()
        replaying.check(self._harness, self._timed, generator.random())

    def _note_history(self, member: RunningTrial) -> None:
        if not member.case.ceiling:
            self._timed.append(replaying.Timed(member.case, member.spec, member.history()))

    def _next_number(self, env: str) -> int:
        run = self._harness.run
        trials = (trial for case in run.plan.cases if case.env == env for trial in run.record(case).trials)
        return 1 + max((trial.group for trial in trials if trial.round == self._round.number), default=-1)

    def _drop(self, member: RunningTrial) -> None:
        member.process.end()
        self._members.remove(member)

    @contextmanager
    def _contained(self, member: RunningTrial) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self._harness.fail([member.case], error)
            self._drop(member)

    def _each(self, work: Callable[[RunningTrial], object]) -> None:
        for member in list(self._members):
            self._harness.tick()
            with self._contained(member):
                work(member)

    def _build(self, cases: list[Case], seed: int) -> None:
        """None of this is timed for the results, so trials build side by side."""
        harness = self._harness
        if self._round.built_by_s < math.inf:
            cases = sorted(cases, key=lambda case: estimates.setup_s(harness.run, case, warm=True))
        waiting, building = deque(cases), deque[tuple[RunningTrial, Iterator[str]]]()
        at_once = estimates.builds_at_once(harness.run, cases[0].env)

        def advance(member: RunningTrial, phases: Iterator[str]) -> None:
            with self._contained(member):
                if next(phases, None):
                    building.append((member, phases))
                else:
                    member.note_build()

        while waiting or building:
            if time.monotonic() > self._round.built_by_s and len(self._members) > len(building):
                late = [*waiting, *(member.case for member, _ in building)]
                harness.rule_out(late, Status.SKIPPED, "it took too long to build for this --budget.")
                for member, _ in building:
                    self._drop(member)
                break
            if waiting and len(building) < at_once:
                case = waiting.popleft()
                try:
                    member = RunningTrial(harness, case, harness.trial_spec(case, seed), start=TIMED)
                except RemoteError as error:
                    harness.fail([case], error)
                else:
                    self._members.append(member)
                    advance(member, member.building())
            elif building[0][0].process.ready(0.005 if len(building) > 1 else 0.5):
                advance(*building.popleft())
            else:
                harness.tick()
                building.rotate(-1)

    def _find_spinners(self) -> None:
        if len(self._members) > 1:
            time.sleep(_IDLE_LOOK_S)
            for member in self._members:
                member.stop_if_spinning()

    def _plan_turns(self, member: RunningTrial, seconds: float, generator: random.Random) -> tuple[list[Turn], bool]:
        """Its turns, and whether they cover whole periods of the env's stalls."""
        run, case = self._harness.run, member.case
        if earlier := run.record(case).trials:
            member.call_s = sum(earlier[-1].slices.elapsed_s) / sum(earlier[-1].slices.calls)
        calls = max(slicing.FEWEST_CALLS, round(seconds / member.call_s))
        whole = slicing.whole_periods(calls, episodes.stall_period(run, case))
        if not self._interleave:
            return slicing.plain_turns(whole or calls, 1), whole is not None
        # One length for all: each turn starts slowly, and shorter ones would lose more to that.
        serial = all(self._harness.backend(other.case).workers is Workers.ONE for other in self._members)
        parallel_s = episodes.parallel_slice_s(run.facts[case.env], case, member.call_s)
        slice_s = slicing.SERIAL_SLICE_S if serial else parallel_s
        count = round(max(seconds, calls * member.call_s) / slice_s)
        if whole:
            return slicing.plain_turns(whole, count), True
        return slicing.turns_with_lead_ins(calls, count, generator), False

    def _run_stage(self, stage: Stage, generator: random.Random) -> None:
        members = [member for member in self._members if member.case in stage.cases]
        if not members:
            return
        plans = [self._plan_turns(member, stage.seconds, generator) for member in members]
        waiting = [deque(turns) for turns, _ in plans]
        taken = [Slices([], [], [], [], [], []) for _ in members]
        interference, yardsticks_s, own_cpu_s = Interference(), list[float](), 0.0
        for position, index in enumerate(slicing.turn_order(list(map(len, waiting)), generator)):
            is_late = time.monotonic() > stage.ends_s and taken[index].calls
            if members[index] in self._members and not is_late:
                self._harness.tick()
                if position % max(4, len(members)) == 0:
                    yardsticks_s.append(time_yardstick())
                with self._contained(members[index]):
                    own_cpu_s += members[index].take(waiting[index].popleft(), taken[index])
        steal_share, other_cpus = interference.since(own_cpu_s)
        number = self._next_number(members[0].case.env)
        trials = {}
        for member, slices, (_, in_whole_periods), left in zip(members, taken, plans, waiting, strict=True):
            if member not in self._members:
                continue
            with self._contained(member):
                latency_bins = member.count(slices)
                backend = self._harness.backend(member.case)
                ends = episodes.episode_ends(self._harness.run, member.case, backend, member.reset_s, sum(slices.calls))
                facts = self._harness.run.facts[member.case.env]
                met_every_end = in_whole_periods and not left and episodes.stalls_at_episode_ends(facts)
                trials[member] = Trial(
                    round=self._round.number,
                    group=number,
                    slices=slices,
                    latency_bins=latency_bins,
                    phases_s=member.phases_s,
                    steal_share=steal_share,
                    other_cpus=other_cpus,
                    screening=stage.screening,
                    blocks=min(MOST_BLOCKS, len(slices.calls)),
                    episode_ends=None if met_every_end else ends,
                    yardstick_s=round(statistics.fmean(yardsticks_s), 9) if yardsticks_s else None,
                )
        for member, trial in trials.items():
            self._harness.run.record(member.case).trials.append(trial)
