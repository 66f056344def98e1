"""One pair of the gate: a case and its twin in the base are built anew, and make the same calls in each turn."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from vecbackends.protocol import Workers
from vecbench.host.duet import Duet
from vecbench.host.interference import Interference
from vecbench.host.systems import host
from vecbench.measure.harness import Harness
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.measure.starts import Start
from vecbench.model import MOST_BLOCKS, Case, Slices, Trial
from vecbench.model.pairs import Both, Difference, Length, PairNotes
from vecbench.stats.lives import holds_whole_episodes
from vecbench.trial.paired import PairedSession, Stride

PAIRED = Start(role=PairedSession)
"""Twins run the same backend, so the way that its workers start favours neither."""
_TURN_S, _BRIEF_TURN_S = 0.01, 0.004
"""What short turns cost a backend, they cost both sides. The brief ones keep a short pair of a serial one precise."""
_WEIGHING_S = 0.1
_MOST_GROWTH_SHARE = 0.25
"""Of the memory budget. A pair that has grown by so much ends, before a leak can fill the machine."""
_HELPERS_CPU_S = 0.005


class _SideFailedError(Exception):
    pass


@dataclass
class _Side:
    trial: RunningTrial
    slices: Slices = field(default_factory=lambda: Slices([], [], [], [], [], []))
    latencies: Counter[int] = field(default_factory=Counter)
    elapsed_s: float = 0.0
    episodes: int = 0
    latest: Stride | None = None
    has_helpers: bool = False
    """Other threads or processes have worked for it."""

    def striding(self, calls: int) -> Iterator[None]:
        """One turn. It yields while that is under way."""
        trial = self.trial
        with trial.awake() as before_s:
            trial.process.send(PairedSession.stride, "stepping", trial.time_limit_s(calls), calls)
            yield
            stride: Stride = trial.process.receive()
        steps, episodes, episode_steps = stride.counts
        self.slices.calls.append(calls)
        self.slices.steps.append(steps)
        self.slices.episodes.append(episodes)
        self.slices.episode_steps.append(episode_steps)
        self.slices.elapsed_s.append(round(stride.elapsed_s, 9))
        self.slices.cpu_s.append(round(trial.cpu_since(before_s), 6))
        self.latencies.update(dict(stride.latency_bins))
        self.has_helpers |= stride.helpers_cpu_s - (self.latest or stride).helpers_cpu_s > _HELPERS_CPU_S
        self.latest, self.elapsed_s, self.episodes = stride, self.elapsed_s + stride.elapsed_s, self.episodes + episodes


class Pair:
    """`cases` are the base's and then the candidate's."""

    def __init__(self, harness: Harness, cases: Sequence[Case], number: int) -> None:
        self._harness, self._cases, self._number = harness, cases, number
        self._seed = harness.run.plan.workloads[cases[0].env].seed_of(number)
        self._generator = random.Random(self._seed)
        self._sides: list[_Side] = []
        self._duet: Duet | None = None
        self._memory_mb: list[tuple[int, Both]] = []
        self._difference: Difference | None = None

    def measure(self, length: Length) -> PairNotes | None:
        """Record a trial of each case. If a side fails, its case is ruled out, and there are no trials or notes."""
        try:
            with ExitStack() as processes:
                self._build(processes)
                # Two sides that wait may well wait for one server, and so for each other.
                if length.may_duet and not all(self._harness.run.facts[case.env].step_waits for case in self._cases):
                    self._duet = Duet.arrange(self._pids(), self._harness.run.machine.budget.cpus)
                interference = Interference()
                self._live(length)
                disturbance = interference.since(sum(sum(side.slices.cpu_s) for side in self._sides))
                base_mb, candidate_mb = (
                    round(sum(map(host.peak_memory_mb, side.trial.process.pids())), 1) for side in self._sides
                )
                for side in self._sides:
                    with self._blamed(side.trial.case), side.trial.awake():
                        side.trial.time_vector_wrappers()
                    side.trial.close()
        except _SideFailedError:
            return None
        for side in self._sides:
            bins, blocks = sorted(side.latencies.items()), min(MOST_BLOCKS, len(side.slices.calls))
            trial = Trial(self._number, 0, side.slices, bins, side.trial.phases_s, *disturbance, blocks=blocks)
            self._harness.run.record(side.trial.case).trials.append(trial)
        was_duet = self._duet is not None
        return PairNotes(length.is_long, was_duet, self._memory_mb, (base_mb, candidate_mb), self._difference)

    @contextmanager
    def _blamed(self, case: Case) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self._harness.fail([case], error)
            raise _SideFailedError from None

    def _shuffled(self) -> list[_Side]:
        return self._generator.sample(self._sides, 2)

    def _build(self, processes: ExitStack) -> None:
        """One side after the other, since their times to start are compared."""
        harness = self._harness
        PAIRED.prepare(harness, self._cases)
        for case in self._cases:
            with self._blamed(case):
                trial = RunningTrial(harness, case, harness.trial_spec(case, self._seed), start=PAIRED)
                processes.enter_context(trial.process)
                self._sides.append(_Side(trial))
        for side in self._shuffled():
            trial, record = side.trial, harness.run.record(side.trial.case)
            with self._blamed(trial.case):
                for _ in trial.building():
                    pass
                first = trial.process.ask(PairedSession.stride, "the first step", trial.timeout_s, 1)
            trial.note_build()
            trial.call_s = trial.phases_s["first step"] = round(first.elapsed_s, 9)
            record.reset_s = record.reset_s or trial.phases_s["reset"]
            trial.await_turns(runs_torch=False)

    def _pids(self) -> list[int]:
        return [pid for side in self._sides for pid in side.trial.process.pids()]

    def _turn(self, calls: int) -> None:
        turns = [(side, side.striding(calls)) for side in self._shuffled()]
        if self._duet:
            self._duet.swap()
            for _, turn in turns:
                next(turn)
        for side, turn in turns:
            with self._blamed(side.trial.case):
                for _ in turn:
                    pass
        if self._duet and any(side.has_helpers for side in self._sides):
            self._duet.end(self._pids())
            self._duet = None

    def _compare(self, calls_so_far: int) -> None:
        case, (theirs, ours) = self._cases[0], (side.latest.digests if side.latest else {} for side in self._sides)
        depends_on_timing = case.batch_size or self._harness.backend(case).resets_ahead
        if not (self._difference or depends_on_timing or ours == theirs):
            self._difference = Difference(next(name for name in ours if ours[name] != theirs[name]), 1 + calls_so_far)

    def _weigh(self, turns: int) -> float:
        """Note the memory of both sides. Returns by how much it has grown."""
        base_mb, candidate_mb = (
            round(sum(host.memory_mb(pid, "private") for pid in side.trial.process.pids()), 3) for side in self._sides
        )
        self._memory_mb.append((turns, (base_mb, candidate_mb)))
        return base_mb + candidate_mb - sum(self._memory_mb[0][1])

    def _live(self, length: Length) -> None:
        room_mb, ends_s = (
            _MOST_GROWTH_SHARE * self._harness.run.machine.budget.memory_mb,
            time.monotonic() + length.most_s,
        )
        is_serial = self._harness.backend(self._cases[0]).workers is Workers.ONE
        turn_s = _BRIEF_TURN_S if is_serial and not length.may_duet else _TURN_S
        ended, calls, calls_so_far = [0], 1, 0
        weighed_s = {False: 0.0, True: 0.0}  # When last, within an episode and between two.
        while True:
            self._harness.tick()
            self._turn(calls)
            calls_so_far += calls
            self._compare(calls_so_far)
            ended.append(min(side.episodes for side in self._sides))
            turns, slower_s, now_s = len(ended) - 1, max(side.elapsed_s for side in self._sides), time.monotonic()
            is_whole = holds_whole_episodes(ended, turns, 1)
            has_episodes = not length.episodes or holds_whole_episodes(ended, turns, length.episodes)
            is_over = (has_episodes and slower_s >= length.seconds) or (now_s > ends_s and turns > 1)
            if is_over or now_s > weighed_s[is_whole] + _WEIGHING_S:
                is_over |= self._weigh(turns) > room_mb and turns > 1
                weighed_s[False] = weighed_s[is_whole] = time.monotonic()
            if is_over:
                return
            for side in self._sides:
                side.trial.call_s = side.elapsed_s / calls_so_far
            calls = max(1, min(2 * calls, round(turn_s * calls_so_far / slower_s)))
