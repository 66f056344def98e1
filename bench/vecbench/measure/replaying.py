"""Checks what the timed trials themselves returned, once their turns are over.

A trial notes what its envs returned at the end of each turn. A plain loop then takes one of those envs through the
same calls, and must come to the same at each of these marks. So a backend can't pass by being right only in the
build that `checks.py` saw, or only at first.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from vecbackends import registry
from vecbench.measure.agreement import moment_difference
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Launchers
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import NOT_REPEATABLE, Case, Status, grouped
from vecbench.trial.spec import TrialSpec
from vecbench.trial.trace import History, Moment

_LAST_MARKS = 4
_IDENTICAL = "identical to a plain loop at the end of each timed turn"
_UNCOMPARED = "shapes only: there was no time to compare it with a plain loop"


@dataclass(frozen=True)
class Timed:
    case: Case
    spec: TrialSpec
    history: History


@dataclass(frozen=True)
class _Replay:
    """The trials that one env in a plain loop stands for."""

    trials: list[Timed]
    index: int
    resets_next_step: bool
    last_call: float = math.inf

    @property
    def marks(self) -> list[int]:
        return sorted({calls for trial in self.trials for calls in trial.history.marks if calls <= self.last_call})

    def spec(self, *, with_other_envs: bool = False) -> TrialSpec:
        spec = self.trials[0].spec
        if not with_other_envs:
            spec = replace(spec, num_envs=1, seed=spec.seed + self.index, first_rank=self.index)
        loop = registry.NEXT_STEP_LOOP if self.resets_next_step else registry.PLAIN_LOOP
        return replace(spec, backend=loop, workers=1, start_method=None, options={}, policy_ms=0)

    def difference(self, trial: Timed, replayed: dict[int, Moment]) -> tuple[int, str] | None:
        """The first mark at which the trial differs, and how."""
        for calls, moments in trial.history.marks.items():
            if difference := moment_difference(moments[self.index], replayed[calls]):
                return calls, f"env {self.index} at call {calls:,} of a timed trial {difference}"
        return None


def _is_replayable(harness: Harness, trial: Timed) -> bool:
    case = trial.case
    does_other_work = case.native or case.batch_size or harness.backend(case).resets_ahead
    return not (does_other_work or trial.spec.env.vector_wrappers or harness.run.record(case).check == NOT_REPEATABLE)


def _replays(harness: Harness, trials: list[Timed], position: float) -> Iterator[_Replay]:
    def kind(trial: Timed) -> tuple[int, bool, bool, str | None]:
        next_step = harness.run.record(trial.case).resets_next_step
        return int(position * trial.case.num_envs), next_step, trial.history.was_reset_again, trial.case.python

    replayable = [trial for trial in trials if _is_replayable(harness, trial)]
    for (index, next_step, *_), alike in grouped(replayable, kind).items():
        yield _Replay(alike, index, next_step)


def _run(
    harness: Harness, replays: Sequence[_Replay], launchers: Launchers | None = None, *, with_other_envs: bool = False
) -> list[dict[int, Moment]]:
    """What each one's env returned, by the number of calls. They run side by side."""
    with ExitStack() as running:
        loops = []
        for replay in replays:
            spec = replay.spec(with_other_envs=with_other_envs)
            loops.append(loop := RunningTrial(harness, replay.trials[0].case, spec, launchers))
            running.enter_context(loop.process)
        steps = [
            loop.replaying(replay.marks, reset_again=replay.trials[0].history.was_reset_again)
            for loop, replay in zip(loops, replays, strict=True)
        ]
        for _ in zip(*steps, strict=True):
            pass
        rows = [replay.index if with_other_envs else 0 for replay in replays]
        histories = [loop.history() for loop in loops]
        for loop in loops:
            loop.close()
    return [{calls: own[row] for calls, own in each.marks.items()} for each, row in zip(histories, rows, strict=True)]


def _is_repeatable(harness: Harness, replay: _Replay, replayed: dict[int, Moment], wrong_call: int) -> bool:
    """Whether the env does the same in new interpreters, alone and beside the others, whose state it may share."""
    for own, with_other_envs in ((replay, False), (replace(replay, last_call=wrong_call), True)):
        with closing(Launchers(harness.tick)) as launchers:
            (again,) = _run(harness, [own], launchers, with_other_envs=with_other_envs)
        if any(moment_difference(again[calls], replayed[calls]) for calls in again):
            return False
    return True


def _judge(harness: Harness, replay: _Replay, replayed: dict[int, Moment]) -> None:
    run = harness.run
    for trial in replay.trials:
        record = run.record(trial.case)
        if record.failure or record.check == NOT_REPEATABLE:
            continue
        if (difference := replay.difference(trial, replayed)) is None:
            record.check = record.check or _IDENTICAL
        elif _is_repeatable(harness, replace(replay, trials=[trial]), replayed, difference[0]):
            _rule_out(harness, trial.case, f"unlike a plain loop over the same envs, {difference[1]}")
        else:
            for case in run.plan.cases:
                if case.env == trial.case.env and not case.native:
                    run.record(case).check = NOT_REPEATABLE


def _rule_out(harness: Harness, wrong: Case, flaw: str) -> None:
    """With the backend's other sizes, which may only have been luckier."""
    alike = [case for case in harness.run.plan.cases if (case.env, case.entry) == (wrong.env, wrong.entry)]
    harness.rule_out(alike, Status.INVALID, f"its output is wrong: {flaw}.")


def _keeps_changing(trial: Timed) -> bool:
    """Whether each env's observation differs from one of the last marks to the next."""
    last = list(trial.history.marks.values())[-_LAST_MARKS:]
    pairs = (pair for before, after in pairwise(last) for pair in zip(before, after, strict=True))
    return all(before["digest"] != after["digest"] for before, after in pairs)


def _frozen_since(trial: Timed) -> int | None:
    """The mark from which on no env's observation has changed, if several marks have followed it."""
    digests = {calls: [moment["digest"] for moment in own] for calls, own in trial.history.marks.items()}
    same = list(takewhile(lambda calls: digests[calls] == digests[max(digests)], reversed(digests)))
    return same[-1] if len(same) >= _LAST_MARKS and trial.case.num_envs > 1 else None


def _rule_out_frozen(harness: Harness, trials: list[Timed]) -> None:
    """For those that can't be replayed. The other backends must show that the env doesn't come to rest by itself."""
    for trial in trials:
        if _is_replayable(harness, trial) or (since := _frozen_since(trial)) is None:
            continue
        others = [other for other in trials if other.case.entry != trial.case.entry]
        if all(map(_keeps_changing, others)) and any(max(other.history.marks) > 2 * since for other in others):
            _rule_out(harness, trial.case, "in a timed trial, all its observations stopped changing")


def check(harness: Harness, trials: list[Timed], position: float) -> None:
    """`trials` took turns, from one seed. `position`, from 0 to below 1, chooses among each one's envs."""
    replays = list(_replays(harness, trials, position))
    with suppress(RemoteError):  # The env has failed in a plain loop, for which no backend is to blame.
        for replay, replayed in zip(replays, _run(harness, replays), strict=True):
            _judge(harness, replay, replayed)
    _rule_out_frozen(harness, trials)
    for trial in trials:
        if (record := harness.run.record(trial.case)).check is None:
            record.check = _UNCOMPARED
            if trial.case.native:
                record.warn("the budget left no time to compare it with the Python env: `vecbench verify` does")
