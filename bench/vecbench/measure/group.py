"""Measures trials that are alive together and take turns."""

import random
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vecbackends import registry
from vecbackends.protocol import Workers
from vecbench.measure import slicing
from vecbench.measure.interference import Interference
from vecbench.measure.lab import BUILD_PHASES, Lab
from vecbench.measure.remote import Remote, RemoteError
from vecbench.measure.trial import proctree
from vecbench.measure.trial.session import Order
from vecbench.model.records import Slices, Trial
from vecbench.plan.cases import Case

_SEED_STRIDE = 100_003  # Above the most envs, so that no two rounds share a seed.
_IDLE_LOOK_S = 0.03
_SPIN_SHARE, _SPIN_CPU_S = 0.05, 0.01


@dataclass(frozen=True)
class Assignment:
    """Which round and group this is, and how it is timed."""

    round: int
    group: int
    seconds: float
    interleave: bool
    screening: bool = False
    slice_s: float | None = None


@dataclass(eq=False)
class Member:
    case: Case
    remote: Remote
    phases_s: dict[str, float] = field(default_factory=dict)
    resets_next_step: bool = False
    pids: list[int] = field(default_factory=list)
    call_s: float = 0.0
    calls: list[int] = field(default_factory=list)
    elapsed_s: list[float] = field(default_factory=list)
    cpu_s: list[float] = field(default_factory=list)
    spins: bool = False
    rested: tuple[float, float] = (0.0, 0.0)
    """The clock and its CPU time when it last stopped working."""

    def signal_if_spinning(self, number: int) -> None:
        if self.spins:
            proctree.signal_all(self.pids, number)


class Group:
    def __init__(self, lab: Lab, assignment: Assignment) -> None:
        self._lab, self._assignment = lab, assignment
        self._members: list[Member] = []

    def measure(self, cases: list[Case]) -> list[tuple[Case, Trial]]:
        """One trial of each case that gets through. The others are ruled out on the way."""
        seed = self._lab.run.plan.workloads[cases[0].env].seed
        generator = random.Random(f"{seed} {self._assignment.round} {self._assignment.group}")
        shuffled = generator.sample(cases, len(cases))
        batches = [shuffled] if self._assignment.interleave else [[case] for case in shuffled]
        trials = []
        for batch in batches:
            try:
                self._build(batch, seed + _SEED_STRIDE * self._assignment.round)
                self._each(self._warm_up)
                outside = self._take_turns(generator)
                self._after_turns(generator)
                trials += self._collect(*outside)
            finally:
                for member in self._members:
                    member.remote.release()
                while self._members:
                    self._members.pop().remote.end()
        return trials

    def _order(self, case: Case, seed: int) -> Order:
        return self._lab.order(case, seed)

    def _after_turns(self, generator: random.Random) -> None:
        """For a subclass that has more to measure while the trials are alive."""

    @contextmanager
    def _contained(self, member: Member) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self._lab.fail([member.case], error)
            member.remote.end()
            self._members.remove(member)

    def _each(self, work: Callable[[Member], None]) -> None:
        for member in list(self._members):
            self._lab.tick()
            with self._contained(member):
                work(member)

    def _build(self, cases: list[Case], seed: int) -> None:
        """None of this is timed for the results, so as many trials build at once as there are CPUs."""
        lab, commands = self._lab, [*BUILD_PHASES.items(), ("prepare", "choice of actions")]
        waiting, building = deque(cases), deque[tuple[Member, int]]()

        def start(member: Member, stage: int) -> None:
            command, phase = commands[stage]
            member.remote.send(command, phase, lab.phase_timeout_s(member.case, command))
            building.append((member, stage))

        while waiting or building:
            if waiting and len(building) < lab.run.machine.budget.whole_cpus:
                case = waiting.popleft()
                try:
                    self._members.append(Member(case, lab.open(case, self._order(case, seed))))
                except RemoteError as error:
                    lab.fail([case], error)
                else:
                    start(self._members[-1], 0)
                continue
            member, stage = building[0]
            if not member.remote.ready(0.005 if len(building) > 1 else 0.5):
                lab.tick()
                building.rotate(-1)
                continue
            building.popleft()
            with self._contained(member):
                reply = member.remote.receive()
                member.phases_s[commands[stage][1]] = round(member.remote.took_s, 6)
                if commands[stage][0] == "build":
                    lab.note_build(member.case, reply)
                    member.resets_next_step = reply["resets_next_step"]
                if stage + 1 < len(commands):
                    start(member, stage + 1)

    def _run(self, member: Member, command: str, phase: str, calls: int) -> float:
        expected_s = calls * (member.call_s or member.case.policy_ms / 1000)
        timeout_s = self._lab.timeout_s(member.case) + 3 * expected_s
        start_s, end_s = member.remote.ask(command, phase, timeout_s, calls=calls)
        return float(end_s - start_s)

    def _warm_up(self, member: Member) -> None:
        """Also fixes how many calls each slice will have."""
        assignment, case = self._assignment, member.case
        member.phases_s["first step"] = round(self._run(member, "warm_up", "the first step", 1), 6)
        calls, spent_s, wanted_s = 0, 0.0, min(max(0.1 * assignment.seconds, 0.02), 0.5)
        while spent_s < wanted_s:
            more = max(1, min(4 * calls, round((wanted_s - spent_s) / member.call_s))) if calls else 1
            spent_s += self._run(member, "warm_up", "the warm-up steps", more)
            calls += more
            member.call_s = spent_s / calls
        member.phases_s["warm-up"] = round(spent_s, 6)
        if earlier := self._lab.run.record(case).trials:
            member.call_s = sum(earlier[-1].slices.elapsed_s) / sum(earlier[-1].slices.calls)
        facts = self._lab.run.facts[case.env]
        period = facts.stall_period
        if period and member.resets_next_step and period == facts.episode_steps:
            period += 1
        total = slicing.total_calls(assignment.seconds, member.call_s, period)
        # One length for all: each turn starts slowly, and shorter ones would lose more to that.
        serial = all(registry.get(other.case.backend).workers is Workers.ONE for other in self._members)
        slice_s = assignment.slice_s or (slicing.SERIAL_SLICE_S if serial else slicing.PARALLEL_SLICE_S)
        member.calls = slicing.split(total, round(assignment.seconds / slice_s) if assignment.interleave else 1)
        member.pids = member.remote.pids()

    def _stop_if_spinning(self, member: Member) -> float:
        """From now on, keep a trial that works while it waits stopped between turns. Returns its CPU time."""
        now_s, cpu_s = time.monotonic(), proctree.cpu_seconds(member.pids)
        idle_s, idle_cpu_s = now_s - member.rested[0], cpu_s - member.rested[1]
        if not member.spins and idle_cpu_s > max(_SPIN_CPU_S, _SPIN_SHARE * idle_s):
            member.spins = True
            member.signal_if_spinning(signal.SIGSTOP)
            self._lab.run.record(member.case).warn("it uses CPU while idle, so it was stopped between its turns")
        return cpu_s

    def _take_turns(self, generator: random.Random) -> tuple[float, float]:
        members = list(self._members)
        for member in members:
            member.rested = (time.monotonic(), proctree.cpu_seconds(member.pids))
        if self._assignment.interleave:
            time.sleep(_IDLE_LOOK_S)
            for member in members:
                self._stop_if_spinning(member)
        interference = Interference()
        for index in slicing.turn_order([len(member.calls) for member in members], generator):
            if (member := members[index]) in self._members:
                self._lab.tick()
                with self._contained(member):
                    self._slice(member)
        return interference.since(own_cpu_s=sum(sum(member.cpu_s) for member in members))

    @contextmanager
    def _awake(self, member: Member) -> Iterator[float]:
        """One turn. Gives the trial's CPU time before it."""
        before_s = self._stop_if_spinning(member)
        member.signal_if_spinning(signal.SIGCONT)
        yield before_s
        member.signal_if_spinning(signal.SIGSTOP)
        member.rested = (time.monotonic(), proctree.cpu_seconds(member.pids))
        member.remote.trim_log()

    def _slice(self, member: Member) -> None:
        with self._awake(member) as before_s:
            elapsed_s = self._run(member, "slice", "stepping", member.calls[len(member.elapsed_s)])
        member.elapsed_s.append(round(elapsed_s, 9))
        member.cpu_s.append(round(max(0.0, member.rested[1] - before_s), 6))

    def _collect(self, steal_share: float, other_cpus: float) -> list[tuple[Case, Trial]]:
        lab, assignment, trials = self._lab, self._assignment, []

        def finish(member: Member) -> None:
            case, remote, record = member.case, member.remote, lab.run.record(member.case)
            member.signal_if_spinning(signal.SIGCONT)
            counted: dict[str, Any] = remote.ask("count", "counting", max(lab.timeout_s(case), 60))
            if record.reset_s is None:
                start_s, end_s = remote.ask("time_reset", "reset", lab.timeout_s(case))
                record.reset_s = round(end_s - start_s, 9)
            lab.close_politely(case, remote)
            steps, episodes, episode_steps = map(list, zip(*counted["slices"], strict=True))
            trial = Trial(
                round=assignment.round,
                group=assignment.group,
                slices=Slices(member.calls, steps, episodes, episode_steps, member.elapsed_s, member.cpu_s),
                latency_bins=[(number, count) for number, count in counted["latency_bins"]],
                phases_s=member.phases_s | {"close": round(remote.took_s, 6)},
                steal_share=steal_share,
                other_cpus=other_cpus,
                screening=assignment.screening,
            )
            trials.append((case, trial))
            remote.end()  # At once, since closing may have left something busy.

        self._each(finish)
        return trials
