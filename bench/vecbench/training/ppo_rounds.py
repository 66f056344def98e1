"""The setting `train`: each backend's best setting takes turns inside PPO, beside its reference."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from vecbackends import registry
from vecbackends.protocol import Api
from vecbench.measure import budgeted, scheduler
from vecbench.measure.harness import Harness
from vecbench.model import Case, Run, grouped
from vecbench.plan import estimates
from vecbench.stats.figures import measured
from vecbench.stats.ranking import rank
from vecbench.stats.rows import make_rows
from vecbench.training import ppo_group
from vecbench.training.ppo_group import START, TURN_S, PpoGroup

_FEWEST_SWEEPS = 2
_ROUNDS, _USUAL_SECONDS = 5, 0.5
"""Where neither was given. Under a budget, the seconds are whatever it leaves."""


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
        total_s += _rounds(run, env) * (ppo_group.least_s(run, cases) + turns_s)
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


@dataclass(frozen=True)
class _Slot:
    """One group's part of a round."""

    round: int
    group: int
    cases: list[Case]

    @property
    def env(self) -> str:
        return self.cases[0].env


def _slots(run: Run) -> list[_Slot]:
    """Those that the run still lacks, round by round."""
    slots: list[_Slot] = []
    for env in _asked(run):
        if obstacle := _obstacle(run, env):
            run.warn(f"PPO was not trained on {env}: {obstacle}")
            continue
        cases = _contenders(run, env)
        done = {trial.round for case in cases for trial in run.record(case).collecting}
        due = [number for number in range(_rounds(run, env)) if number not in done]
        for group, together in enumerate(scheduler.groups_of(run, cases, cases)):
            slots += [_Slot(number, group, together) for number in due]
    return sorted(slots, key=lambda slot: slot.round)


def train(harness: Harness, ends_s: float | None, checkpoint: Callable[[bool], None]) -> None:
    """It comes last in a run. With `ends_s`, on the monotonic clock, the slots share the time until then."""
    run, failed = harness.run, list[Case]()
    slots, harness.api = _slots(run), Api.SB3
    least_s = {(slot.env, slot.group): ppo_group.least_s(run, slot.cases) for slot in slots}
    """For the set-up and the fewest sweeps. Each estimate gives way to what that took."""
    harness.launchers.close()
    importing_s = 2 * estimates.launchers_s(run)
    for place, slot in enumerate(slots):
        key, cases = (slot.env, slot.group), [case for case in slot.cases if case not in failed]
        if ends_s is not None and time.monotonic() + least_s[key] + importing_s > ends_s:
            if slot.round == 0:
                run.warn(f"The budget left no time to train PPO on {slot.env}. Raise --budget.")
            continue
        harness.progress.begin(f"Inside PPO, round {slot.round + 1} of {_rounds(run, slot.env)}: {slot.env}")
        START.prepare(harness, cases)
        start_s, importing_s = time.monotonic(), 0
        seed = run.plan.workloads[slot.env].seed_of(slot.round)
        with ExitStack() as running:
            group = PpoGroup(harness, cases, seed, running)
            group.sweep(_FEWEST_SWEEPS)
            least_s[key] = time.monotonic() - start_s
            if ends_s is None:
                group.sweep(round(_seconds(run, slot.env) / TURN_S) - _FEWEST_SWEEPS)
            else:
                later_s = sum(least_s[later.env, later.group] for later in slots[place + 1 :])
                group.sweep_for((ends_s - time.monotonic() - later_s) / (len(slots) - place))
            group.finish(slot.round, slot.group)
        failed += group.failed
        harness.launchers.drop_envs()
        checkpoint(True)
