"""Backends that are alive together inside PPO, and take turns at collecting."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from vecbench.measure import episodes, slicing
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.measure.starts import Start
from vecbench.model import Case, Run, Slices, Trial, grouped
from vecbench.plan import estimates
from vecbench.training import ppo_trial
from vecbench.training.ppo_trial import Collected, PpoTrial

START = Start(borrows_forkserver=True, role=PpoTrial, imports=ppo_trial.IMPORTS, limits_threads=False)
TURN_S = 0.1
_PHASE = "training"
_FIRST_CALLS, _SWEEPS_PER_UPDATE = 4, 2


@dataclass
class _Contender:
    trial: RunningTrial
    cases: list[Case]
    """Those that PPO would run in the same way, as `sharded` and `sharded-sb3`."""
    is_reference: bool
    calls: int = _FIRST_CALLS
    """In a turn."""
    turns: dict[bool, list[Collected]] = field(default_factory=lambda: {False: [], True: []})
    """By whether torch had one thread."""
    updates_s: list[float] = field(default_factory=list)

    def _collect(self, one_thread: bool) -> Collected:
        lead_in = math.ceil(slicing.LEAD_IN_SHARE * self.calls)
        return self.trial.in_a_turn(PpoTrial.collect, _PHASE, TURN_S, lead_in, self.calls, one_thread=one_thread)

    def warm_up(self, run: Run) -> None:
        self.trial.process.ask(PpoTrial.build_learner, _PHASE, self.trial.timeout_s, run.facts[self.trial.case.env])
        if self.is_reference:
            self.trial.process.ask(PpoTrial.build_updater, _PHASE, self.trial.timeout_s, TURN_S)
        self.trial.await_turns(runs_torch=True)
        for turn_s in (TURN_S / 4, TURN_S):
            self.calls = math.ceil(turn_s * self.calls / self._collect(one_thread=False).elapsed_s)

    def take_turn(self, one_thread: bool) -> None:
        self.turns[one_thread].append(self._collect(one_thread))

    def update(self) -> None:
        if self.is_reference:
            self.updates_s.append(self.trial.in_a_turn(PpoTrial.update, _PHASE, TURN_S))

    def record(self, harness: Harness, number: int, group: int) -> None:
        run, case, count = harness.run, self.trial.case, len(self.turns[False])
        ends = episodes.episode_ends(run, case, harness.backend(case), run.record(case).reset_s, count * self.calls)
        update_s = float(f"{statistics.fmean(self.updates_s):.4g}") if self.updates_s else None
        for one_thread, turns in self.turns.items():
            times_s, ended = [round(turn.elapsed_s, 6) for turn in turns], [turn.episodes for turn in turns]
            slices = Slices([self.calls] * count, [self.calls * case.num_envs] * count, ended, [], times_s, [])
            trial = Trial(number, group, slices, [], {}, blocks=count, episode_ends=ends, update_s=update_s)
            for record in map(run.record, self.cases):
                (record.collecting_on_one_thread if one_thread else record.collecting).append(trial)


def least_s(run: Run, cases: list[Case]) -> float:
    """A rough forecast for building a group and its learners, and for a sweep or two."""
    return estimates.group_setup_s(run, cases) + sum(8 * TURN_S + 20 * estimates.call_s(run, case) for case in cases)


class PpoGroup:
    """Its processes end with `running`. A case that fails keeps its figures for stepping, and gets a warning."""

    def __init__(self, harness: Harness, cases: list[Case], seed: int, running: ExitStack) -> None:
        self._harness, self._generator = harness, random.Random(seed)
        self._contenders: list[_Contender] = []
        self._sweeps, self._sweep_s = 0, 0.0
        self.failed: list[Case] = []
        references = harness.run.references(cases)
        for alike in grouped(cases, self._way).values():
            spec = replace(harness.trial_spec(alike[0], seed), policy_ms=0, options=self._options(alike[0]))
            with self._contained(alike):
                running.enter_context((trial := RunningTrial(harness, alike[0], spec, start=START)).process)
                self._contenders.append(_Contender(trial, alike, any(references[own.peers] == own for own in alike)))
        self._build()
        self._each(lambda contender: contender.warm_up(harness.run))

    def _options(self, case: Case) -> dict[str, Any]:
        """Those that its class for Stable-Baselines3 takes."""
        return {key: own for key, own in case.backend_options.items() if key in self._harness.backend(case).options}

    def _way(self, case: Case) -> tuple[object, ...]:
        """All that decides how PPO runs it."""
        options = repr(self._options(case))
        return (
            self._harness.location(case),
            options,
            case.copy,
            case.python,
            case.num_envs,
            case.workers,
            case.start_method,
        )

    @contextmanager
    def _contained(self, cases: list[Case]) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self.failed += cases
            for case in cases:
                self._harness.run.record(case).warn(f"it could not be timed inside PPO: {diagnose(error)[1]}")
            for contender in self._contenders:
                if contender.cases == cases:
                    contender.trial.process.end()
            self._contenders = [contender for contender in self._contenders if contender.cases != cases]

    def _each(self, work: Callable[[_Contender], object]) -> None:
        """In shuffled order."""
        for contender in self._generator.sample(self._contenders, len(self._contenders)):
            self._harness.tick()
            with self._contained(contender.cases):
                work(contender)

    def _build(self) -> None:
        """Side by side, a phase at a time."""
        phases = {contender.trial: contender.trial.building() for contender in self._contenders}

        def advance(contender: _Contender) -> None:
            if next(phases[contender.trial], None) is None:
                del phases[contender.trial]

        while any(contender.trial in phases for contender in self._contenders):
            self._each(advance)

    def sweep(self, count: int = 1) -> None:
        """In a sweep, each collects once with torch's default threads, and once with one."""
        for _ in range(count):
            start_s = time.monotonic()
            for one_thread in self._generator.sample([False, True], 2):
                self._each(partial(_Contender.take_turn, one_thread=one_thread))
            if self._sweeps % _SWEEPS_PER_UPDATE == 0:
                self._each(_Contender.update)
            self._sweeps, self._sweep_s = self._sweeps + 1, time.monotonic() - start_s

    def sweep_for(self, seconds: float) -> None:
        ends_s = time.monotonic() + seconds
        while self._contenders and time.monotonic() + self._sweep_s / 2 < ends_s:
            self.sweep()

    def finish(self, round_number: int, group: int) -> None:
        for contender in self._contenders:
            contender.record(self._harness, round_number, group)
            contender.trial.close()
