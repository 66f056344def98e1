"""The setting `train`: each backend's best setting takes turns inside PPO, beside its reference."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from vecbackends import registry
from vecbackends.protocol import Api
from vecbench.measure import budgeted, episodes, scheduler
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.measure.starts import Start
from vecbench.model import Case, Run, Slices, Trial, grouped
from vecbench.plan import estimates
from vecbench.stats.figures import measured
from vecbench.stats.ranking import rank
from vecbench.stats.rows import make_rows
from vecbench.training import ppo_trial
from vecbench.training.ppo_trial import Collected, PpoTrial

_START = Start(borrows_forkserver=True, role=PpoTrial, imports=ppo_trial.IMPORTS, limits_threads=False)
_PHASE = "training"
_TURN_S, _LEAD_IN_SHARE, _FIRST_CALLS = 0.1, 0.2, 4
_FEWEST_SWEEPS, _SWEEPS_PER_UPDATE = 2, 2
"""In a sweep, each contender collects once with torch's default threads, and once with one."""
_ROUNDS, _USUAL_SECONDS = 5, 0.5
"""Where neither was given. A budget may afford more or less."""


def _obstacle(run: Run, env: str) -> str | None:
    """Why PPO can't train on it."""
    facts = run.facts[env]
    if not facts.sb3_policy:
        return "no policy of Stable-Baselines3 takes its spaces as they are."
    if facts.vector_api == Api.GYMNASIUM:
        return "its vector wrappers are Gymnasium's."
    if run.plan.workloads[env].env.actions.startswith("mask"):
        return "PPO knows no action masks."
    if len({case.entry for case in _trainable(run, env)}) < 2:
        return "fewer than two of its backends have a class for Stable-Baselines3."
    return registry.get("dummy").missing()


def _trainable(run: Run, env: str) -> list[Case]:
    cases = [case for case in run.live(run.plan.cases) if case.env == env and run.is_ranked(case)]
    return [case for case in cases if registry.get(case.backend, Api.SB3).api is Api.SB3]


def _asked(run: Run) -> list[str]:
    envs = dict.fromkeys(case.env for case in run.live(run.plan.cases))
    return [env for env in envs if run.plan.workloads[env].trains and env in run.facts]


def _seconds(run: Run, env: str) -> float:
    return _USUAL_SECONDS if run.plan.adapts else run.plan.workloads[env].seconds


def _rounds(run: Run, env: str) -> int:
    return _ROUNDS if run.plan.adapts else run.plan.workloads[env].rounds


def estimate_s(run: Run) -> float:
    """Without a budget. The largest setting of each backend stands for its best."""
    total_s = 0.0
    for env in (env for env in _asked(run) if not _obstacle(run, env)):
        cases = list({case.entry: case for case in _trainable(run, env)}.values())
        turns_s = (2 * len(cases) + 1) * _seconds(run, env) * budgeted.TURN_COST
        total_s += _rounds(run, env) * (budgeted.round_setup_s(run, cases) + turns_s)
    return total_s


def _contenders(run: Run, env: str) -> list[Case]:
    """Each backend's best setting, with the reference of its size."""
    rows = {row.case.case_id: row for row in measured(make_rows(run))}
    cases, best = [case for case in _trainable(run, env) if case.case_id in rows], list[Case]()
    for alike in grouped(cases, lambda case: case.policy_ms).values():
        ranking = rank(run, [rows[case.case_id] for case in alike])
        best += [standing.row.case for standing in ranking.standings] if ranking else []
    references = run.references(cases)
    others = [case for case in best if case != references[case.peers]]
    return [case for case in cases if case in others or any(case == references[other.peers] for other in others)]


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
        lead_in = math.ceil(_LEAD_IN_SHARE * self.calls)
        return self.trial.in_a_turn(PpoTrial.collect, _PHASE, _TURN_S, lead_in, self.calls, one_thread=one_thread)

    def warm_up(self, run: Run) -> None:
        self.trial.process.ask(PpoTrial.build_learner, _PHASE, self.trial.timeout_s, run.facts[self.trial.case.env])
        if self.is_reference:
            self.trial.process.ask(PpoTrial.build_updater, _PHASE, self.trial.timeout_s, _TURN_S)
        self.trial.await_turns(runs_torch=True)
        for turn_s in (_TURN_S / 4, _TURN_S):
            self.calls = math.ceil(turn_s * self.calls / self._collect(one_thread=False).elapsed_s)

    def take_turn(self, one_thread: bool) -> None:
        self.turns[one_thread].append(self._collect(one_thread))

    def update(self) -> None:
        if self.is_reference:
            self.updates_s.append(self.trial.in_a_turn(PpoTrial.update, _PHASE, _TURN_S))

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


class _Group:
    """Contenders that are alive together. One that fails keeps its figures for stepping, and gets a warning."""

    def __init__(self, harness: Harness, failed: list[Case]) -> None:
        self._harness, self._failed, self._contenders = harness, failed, list[_Contender]()

    @contextmanager
    def _contained(self, cases: list[Case]) -> Iterator[None]:
        try:
            yield
        except RemoteError as error:
            self._failed += cases
            for case in cases:
                self._harness.run.record(case).warn(f"it could not be timed inside PPO: {diagnose(error)[1]}")
            self._contenders = [each for each in self._contenders if each.cases != cases]

    def _each(self, work: Callable[[_Contender], object], generator: random.Random | None = None) -> None:
        contenders = self._contenders
        for contender in generator.sample(contenders, len(contenders)) if generator else contenders:
            self._harness.tick()
            with self._contained(contender.cases):
                work(contender)

    def _build(self, cases: list[Case], seed: int, running: ExitStack) -> None:
        harness = self._harness
        specs = {case.case_id: harness.trial_spec(case, seed) for case in cases}
        references = harness.run.references(cases)

        def way(case: Case) -> tuple[object, ...]:
            return harness.location(case), case.copy, case.python, case.num_envs, case.workers, case.start_method

        for alike in grouped(cases, way).values():
            spec, known = specs[alike[0].case_id], harness.backend(alike[0]).options
            spec = replace(spec, policy_ms=0, options={key: own for key, own in spec.options.items() if key in known})
            with self._contained(alike):
                running.enter_context((trial := RunningTrial(harness, alike[0], spec, start=_START)).process)
                self._contenders.append(_Contender(trial, alike, any(references[own.peers] == own for own in alike)))
        phases = {id(contender): contender.trial.building() for contender in self._contenders}
        while any(id(contender) in phases for contender in self._contenders):  # Side by side, a phase at a time.
            self._each(lambda contender: next(phases[id(contender)], None) or phases.pop(id(contender)))

    def measure(self, cases: list[Case], number: int, group: int, has_time: Callable[[int], bool]) -> None:
        """`has_time` is asked before each sweep but the first few, with the number of those so far."""
        harness, run = self._harness, self._harness.run
        generator = random.Random(seed := run.plan.workloads[cases[0].env].seed_of(number))
        _START.prepare(harness, cases)
        with ExitStack() as running:
            self._build(cases, seed, running)
            self._each(lambda contender: contender.warm_up(run))
            for sweep in itertools.takewhile(lambda done: done < _FEWEST_SWEEPS or has_time(done), itertools.count()):
                for one_thread in generator.sample([False, True], 2):
                    self._each(partial(_Contender.take_turn, one_thread=one_thread), generator)
                if sweep % _SWEEPS_PER_UPDATE == 0:
                    self._each(_Contender.update)
            for contender in self._contenders:
                contender.record(harness, number, group)
                contender.trial.close()


def train(harness: Harness, ends_s: float | None, checkpoint: Callable[[bool], None]) -> None:
    """It comes last in a run. With `ends_s`, on the monotonic clock, the time until then is shared among its groups."""
    run, harness.api, failed = harness.run, Api.SB3, list[Case]()
    slots: list[tuple[int, int, list[Case]]] = []
    for env in _asked(run):
        if obstacle := _obstacle(run, env):
            run.warn(f"PPO was not trained on {env}: {obstacle}")
            continue
        cases = _contenders(run, env)
        done = {trial.round for case in cases for trial in run.record(case).collecting}
        rounds = [number for number in range(_rounds(run, env)) if number not in done]
        slots += [(number, *pair) for number in rounds for pair in enumerate(scheduler.groups_of(run, cases, cases))]
    slots.sort(key=lambda slot: slot[0])
    harness.launchers.close()
    for place, (number, group, cases) in enumerate(slots):
        env, start_s = cases[0].env, time.monotonic()
        if ends_s is not None and start_s + estimates.group_setup_s(run, cases) > ends_s:
            if number == 0:
                run.warn(f"The budget left no time to train PPO on {env}. Raise --budget.")
            continue
        harness.progress.begin(f"Inside PPO, round {number + 1} of {_rounds(run, env)}: {env}")
        if ends_s is None:
            has_time = partial(_within_sweeps, _seconds(run, env) / _TURN_S)
        else:
            later_s = [estimates.group_setup_s(run, own) for _, _, own in slots[place:]]
            has_time = partial(_before, start_s + later_s[0] + (ends_s - start_s - sum(later_s)) / len(later_s))
        if working := [case for case in cases if case not in failed]:
            _Group(harness, failed).measure(working, number, group, has_time)
        harness.launchers.drop_envs()
        checkpoint(True)


def _within_sweeps(wanted: float, done: int) -> bool:
    return done < wanted


def _before(ends_s: float, _: int) -> bool:
    return time.monotonic() < ends_s
