"""The pipeline of `vecbench explain`."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from vecbackends.protocol import Api
from vecbench.commands.explain.figures import comparisons, is_vague
from vecbench.commands.explain.records import Learner, Training, TrainingRun
from vecbench.errors import InputError, unknown
from vecbench.measure import checks, runner, scheduler, slicing
from vecbench.measure.group import Group, Round, Stage
from vecbench.measure.harness import Harness
from vecbench.measure.member import Member
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.measure.remote import RemoteError
from vecbench.measure.run_folder import claimed
from vecbench.model import Case, Run, Status
from vecbench.plan.budget import read_budget
from vecbench.plan.builtin import TRAINING_BACKENDS
from vecbench.trial.spec import TrialSpec

_STEPPING_SHARE = 0.2
"""Of a trial's seconds of training, how long it steps with random actions besides."""
_TURN_S, _WARM_UP_S = 0.2, 0.08


class TrainingGroup(Group):
    """After their usual turns, the trials train in turns, each for the same number of iterations."""

    @property
    def _run(self) -> TrainingRun:
        assert isinstance(self._harness.run, TrainingRun)
        return self._harness.run

    def _spec(self, case: Case, seed: int) -> TrialSpec:
        learner, facts = self._run.learner, self._run.facts[case.env]
        about_env = {"family": facts.family, "records_episodes": facts.records_episodes}
        settings = asdict(learner) | about_env | {"policy": learner.policy or facts.sb3_policy}
        return replace(super()._spec(case, seed), learner=settings)

    def _after_turns(self, generator: random.Random) -> None:
        harness, started = self._harness, dict[Member, dict[str, Any]]()

        def start(member: Member) -> None:
            try:
                started[member] = self._ask(member, "start_training")
            except RemoteError as error:
                if error.kind == "input":
                    raise InputError(error.text) from None
                raise

        self._each(start)
        members = list(self._members)
        if not members:
            return
        seconds = harness.run.plan.workloads[members[0].case.env].seconds
        iteration_s = min(started[member]["elapsed_s"] for member in members)
        # The first iteration is slow, so where it is short, more of them show what the others take.
        if iteration_s < seconds / 4:
            lengths_s = [self._turn(member, 3 * started[member]["ticks"]) / 3 for member in members]
            iteration_s = min(filter(None, lengths_s), default=seconds)
            self._each(lambda member: self._ask(member, "forget_training"))
        iterations = max(1, round(seconds / iteration_s))
        count = round(iterations * iteration_s / _TURN_S) if self._interleave else 1
        turns = [slicing.split(iterations * started[member]["ticks"], count) for member in members]
        walls_s = dict.fromkeys(members, 0.0)
        for index in slicing.turn_order(list(map(len, turns)), generator):
            walls_s[members[index]] += self._turn(members[index], turns[index].pop(0))

        def collect(member: Member) -> None:
            counted = self._ask(member, "count_training")
            self._run.trainings.setdefault(member.case.case_id, []).append(
                Training(round=self._round.number, wall_s=walls_s[member], **counted)
            )

        self._each(collect)

    def _ask(self, member: Member, command: str) -> Any:
        with member.awake():
            return member.remote.ask(command, "training", self._harness.timeout_s(member.case))

    def _turn(self, member: Member, ticks: int) -> float:
        """How long it took, or 0 for a trial that has failed."""
        self._harness.tick()
        workload, elapsed_s = self._run.plan.workloads[member.case.env], 0.0
        if member in self._members:
            with self._contained(member), member.awake():
                time_limit_s = workload.timeout_s + 20 * workload.seconds
                elapsed_s = member.remote.ask("train", "training", time_limit_s, ticks=ticks)["elapsed_s"]
        return elapsed_s


def _stepping_stages(seconds: float, built: list[Case]) -> list[Stage]:
    return [Stage(built, seconds)]


def _rounds(run: TrainingRun, may_add: bool) -> Iterator[Round]:
    """Those planned, and then up to as many again for the envs that have a rate too vague to show."""
    planned = list(scheduler.planned_rounds(run))
    yield from planned
    for number in range(len(planned), 2 * len(planned) if may_add else 0):
        unsure = [peers for peers in comparisons(run) if any(is_vague(own.rate) for own in peers)]
        if not unsure:
            return
        cases = [own.case for peers in unsure for own in peers]
        yield replace(planned[-1], number=number, cases=cases, label=f"Round {number + 1}, as the others disagree")


def _require_policies(run: Run, learner: Learner) -> None:
    for name, facts in run.facts.items():
        if not (learner.policy or facts.sb3_policy):
            raise InputError(
                f"No policy of Stable-Baselines3 takes the spaces of {name} as they are. "
                "Add a --wrapper, or name a --policy."
            )


def defaults() -> dict[str, Any]:
    cpus = read_budget().whole_cpus
    return {"backends": TRAINING_BACKENDS, "num_envs": [8], "workers": [cpus], "seconds": 4, "rounds": 3}


def explain(
    source: str | None, flags: Mapping[str, Any], learner: Learner, out: Path | None, progress: Progress
) -> Path:
    if source is None and "envs" not in flags:
        raise InputError(
            "Give a script, as in `vecbench explain -- python train.py`, or an env, as in --env CartPole-v1."
        )
    if ":" not in learner.algo and learner.algo not in ("ppo", "a2c"):
        raise unknown("algorithm", learner.algo, ["ppo", "a2c", "module:Class"])
    run = TrainingRun(**vars(runner.new_run(source, flags, "explain", defaults())), learner=learner)
    if any(case.policy_ms for case in run.plan.cases):
        raise InputError("explain runs the real policy, so it takes no policy_ms.")
    runner.note_machine_warnings(run)
    with claimed(out), Harness(run, progress) as harness:
        harness.api = Api.SB3
        others = [case for case in run.plan.cases if harness.backend(case).api is not Api.SB3]
        harness.rule_out(others, Status.SKIPPED, "it is not a Stable-Baselines3 VecEnv.")
        preflight(harness)
        _require_policies(run, learner)
        with runner.recording(harness, out) as folder:
            checks.check_all(harness)
            shortest_s = min(workload.seconds for workload in run.plan.workloads.values())
            stages = partial(_stepping_stages, _STEPPING_SHARE * shortest_s)
            may_add = not any("rounds" in given for given in (run.suite, *run.suite["envs"]))
            rounds = (replace(each, stages=stages, warm_up_s=_WARM_UP_S) for each in _rounds(run, may_add))
            scheduler.run_rounds(harness, rounds, folder.checkpoint, TrainingGroup)
    return folder.path
