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
from vecbench.measure import checks, slicing
from vecbench.measure.harness import BUILD_PHASES, Harness
from vecbench.measure.interference import Interference, time_yardstick
from vecbench.measure.member import Member
from vecbench.measure.remote import RemoteError
from vecbench.measure.slicing import Turn
from vecbench.model import Case, Slices, Status, Trial
from vecbench.plan import estimates
from vecbench.trial.spec import TrialSpec

_SEED_STRIDE = 100_003  # Above the most envs, so that no two rounds share a seed.
_IDLE_LOOK_S = 0.03
_MOST_BLOCKS = 10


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
    groups: list[list[Case]] | None = None
    """The cases that take turns with each other, if not all those of an env."""
    slice_s: float | None = None
    """For comparing a case with its twin. What a short slice costs one it costs both, so there is no lead-in."""
    built_by_s: float = math.inf
    """On the monotonic clock. Cases that are not built by then are given up, unless none is."""
    keeps_launchers: bool = False
    """For the next round, which spares it their imports."""


class Group:
    def __init__(self, harness: Harness, round_: Round, interleave: bool = True) -> None:
        self._harness, self._round, self._interleave = harness, round_, interleave
        self._members: list[Member] = []

    def measure(self, cases: list[Case]) -> None:
        """Build each case once, and record a trial of it for each stage that it gets through."""
        workload = self._harness.run.plan.workloads[cases[0].env]
        seed, warm_up_s = workload.seed, self._round.warm_up_s or min(max(0.1 * workload.seconds, 0.02), 0.5)
        stages = self._round.stages or (lambda built: [Stage(built, workload.seconds)])
        generator = random.Random(f"{seed} {self._round.number} {self._next_number(cases[0].env)}")
        shuffled = generator.sample(cases, len(cases))
        for batch in [shuffled] if self._interleave else [[case] for case in shuffled]:
            try:
                self._build(batch, seed + _SEED_STRIDE * self._round.number)
                self._each(lambda member: member.warm_up(warm_up_s))
                self._find_spinners()
                for stage in stages([member.case for member in self._members]) if self._members else ():
                    self._run_stage(stage, generator)
                self._after_turns(generator)
                self._each(self._close)
            finally:
                for member in self._members:
                    member.remote.release()
                while self._members:
                    self._members.pop().remote.end()

    def _spec(self, case: Case, seed: int) -> TrialSpec:
        return self._harness.trial_spec(case, seed)

    def _after_turns(self, generator: random.Random) -> None:
        """For a subclass that has more to measure while the trials are alive."""

    def _next_number(self, env: str) -> int:
        run = self._harness.run
        trials = (trial for case in run.plan.cases if case.env == env for trial in run.record(case).trials)
        return 1 + max((trial.group for trial in trials if trial.round == self._round.number), default=-1)

    def _drop(self, member: Member) -> None:
        member.remote.end()
        self._members.remove(member)

    @contextmanager
    def _contained(self, member: Member) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self._harness.fail([member.case], error)
            self._drop(member)

    def _each(self, work: Callable[[Member], object]) -> None:
        for member in list(self._members):
            self._harness.tick()
            with self._contained(member):
                work(member)

    def _build(self, cases: list[Case], seed: int) -> None:
        """None of this is timed for the results, so trials build side by side."""
        harness, commands = self._harness, [*BUILD_PHASES.items(), ("prepare", "choice of actions")]
        if self._round.built_by_s < math.inf:
            cases = sorted(cases, key=lambda case: estimates.setup_s(harness.run, case, warm=True))
        waiting, building = deque(cases), deque[tuple[Member, int]]()
        at_once = estimates.builds_at_once(harness.run, cases[0].env)

        def start(member: Member, step: int) -> None:
            command, phase = commands[step]
            member.remote.send(command, phase, harness.phase_timeout_s(member.case, command))
            building.append((member, step))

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
                    self._members.append(Member(harness, case, harness.open(case, self._spec(case, seed))))
                except RemoteError as error:
                    harness.fail([case], error)
                else:
                    start(self._members[-1], 0)
                continue
            member, step = building[0]
            if not member.remote.ready(0.005 if len(building) > 1 else 0.5):
                harness.tick()
                building.rotate(-1)
                continue
            building.popleft()
            with self._contained(member):
                reply = member.remote.receive()
                member.phases_s[commands[step][1]] = round(member.remote.took_s, 6)
                if commands[step][0] == "build":
                    harness.note_build(member.case, reply)
                if step + 1 < len(commands):
                    start(member, step + 1)
        self._check_unchecked()

    def _check_unchecked(self) -> None:
        """Where a budget left no time to build envs for the check alone, these trials are checked instead."""
        checker = checks.TrialChecker(self._harness)
        self._members.sort(key=lambda member: member.case.num_envs)
        self._each(lambda member: checker.check(member.case, member.remote))
        for member in [member for member in self._members if self._harness.run.record(member.case).failure]:
            self._drop(member)

    def _find_spinners(self) -> None:
        if len(self._members) > 1:
            time.sleep(_IDLE_LOOK_S)
            for member in self._members:
                member.stop_if_spinning()

    def _plan_turns(self, member: Member, seconds: float, generator: random.Random) -> tuple[list[Turn], bool]:
        """Its turns, and whether they cover whole periods of the env's stalls."""
        if earlier := self._harness.run.record(member.case).trials:
            member.call_s = sum(earlier[-1].slices.elapsed_s) / sum(earlier[-1].slices.calls)
        calls = max(slicing.FEWEST_CALLS, round(seconds / member.call_s))
        whole = slicing.whole_periods(calls, member.stall_period)
        if not self._interleave:
            return slicing.plain_turns(whole or calls, 1), whole is not None
        # One length for all: each turn starts slowly, and shorter ones would lose more to that.
        serial = all(self._harness.backend(other.case).workers is Workers.ONE for other in self._members)
        slice_s = self._round.slice_s or (slicing.SERIAL_SLICE_S if serial else member.parallel_slice_s)
        count = round(max(seconds, calls * member.call_s) / slice_s)
        if whole or self._round.slice_s:
            return slicing.plain_turns(whole or calls, count), whole is not None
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
        # One number for all, since a gate's two sides go by different env names.
        number = max(self._next_number(env) for env in {member.case.env for member in members})
        trials = {}
        for member, slices, (_, in_whole_periods), left in zip(members, taken, plans, waiting, strict=True):
            if member not in self._members:
                continue
            with self._contained(member):
                latency_bins = self._count(member, slices)
                met_every_end = in_whole_periods and not left
                trials[member] = Trial(
                    round=self._round.number,
                    group=number,
                    slices=slices,
                    latency_bins=latency_bins,
                    phases_s=member.phases_s,
                    steal_share=steal_share,
                    other_cpus=other_cpus,
                    screening=stage.screening,
                    blocks=min(_MOST_BLOCKS, len(slices.calls)),
                    episode_ends=None if met_every_end else member.episode_ends(sum(slices.calls)),
                    yardstick_s=round(statistics.fmean(yardsticks_s), 9) if yardsticks_s else None,
                )
        for member, trial in trials.items():
            self._harness.run.record(member.case).trials.append(trial)

    def _count(self, member: Member, slices: Slices) -> list[tuple[int, int]]:
        """Fill in the steps and episodes of the slices, and return the histogram of their latencies."""
        with member.awake():
            counted = member.remote.ask("count", "counting", max(self._harness.timeout_s(member.case), 60))
        for steps, episodes, episode_steps in counted["slices"]:
            slices.steps.append(steps)
            slices.episodes.append(episodes)
            slices.episode_steps.append(episode_steps)
        return [(number, count) for number, count in counted["latency_bins"]]

    def _close(self, member: Member) -> None:
        member.resume()
        self._harness.close_envs(member.case, member.remote)
        member.phases_s["close"] = round(member.remote.took_s, 6)
        member.remote.end()  # At once, since closing may have left something busy.
