"""The pipeline of `vecbench explain`."""

import random
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from vecbackends.protocol import Api
from vecbench import runner
from vecbench.errors import InputError, unknown
from vecbench.measure import checks, scheduler, slicing
from vecbench.measure.group import Group
from vecbench.measure.lab import Lab, Progress
from vecbench.measure.member import Member
from vecbench.measure.preflight import preflight
from vecbench.measure.remote import RemoteError
from vecbench.measure.trial.session import Order
from vecbench.model.records import Learner, Run, Status, Training
from vecbench.plan.budget import read_budget
from vecbench.plan.builtin import TRAINING_BACKENDS
from vecbench.plan.cases import Case
from vecbench.results.folder import require_usable

SECONDS, ROUNDS = 4, 3
_STEPPING_SHARE = 0.2
"""Of a trial's seconds of training, how long it steps with random actions besides."""
_TURN_S, _WARM_UP_S = 0.2, 0.08


class TrainingGroup(Group):
    """After their usual turns, the trials train in turns, each for the same number of iterations."""

    def _order(self, case: Case, seed: int) -> Order:
        learner, facts = self._lab.run.learner, self._lab.run.facts[case.env]
        assert learner is not None
        about_env = {"family": facts.family, "records_episodes": facts.records_episodes}
        settings = asdict(learner) | about_env | {"policy": learner.policy or facts.sb3_policy}
        return replace(super()._order(case, seed), learner=settings)

    def _after_turns(self, generator: random.Random) -> None:
        lab, started = self._lab, dict[Member, dict[str, Any]]()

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
        seconds = lab.run.plan.workloads[members[0].case.env].seconds
        iteration_s = min(started[member]["iteration_s"] for member in members)
        # The first iteration is slow, so where it is short, more of them show what the others take.
        if iteration_s < seconds / 4:
            lengths_s = [self._turn(member, 3 * started[member]["ticks"]) / 3 for member in members]
            iteration_s = min(filter(None, lengths_s), default=seconds)
            self._each(lambda member: self._ask(member, "forget_training"))
        iterations = max(1, round(seconds / iteration_s))
        count = round(iterations * iteration_s / _TURN_S) if self._terms.interleave else 1
        turns = [slicing.split(iterations * started[member]["ticks"], count) for member in members]
        walls_s = dict.fromkeys(members, 0.0)
        for index in slicing.turn_order(list(map(len, turns)), generator):
            walls_s[members[index]] += self._turn(members[index], turns[index].pop(0))

        def collect(member: Member) -> None:
            counted = self._ask(member, "count_training")
            lab.run.record(member.case).trainings.append(
                Training(round=self._terms.round, wall_s=walls_s[member], **counted)
            )

        self._each(collect)

    def _ask(self, member: Member, command: str) -> Any:
        with member.awake():
            return member.remote.ask(command, "training", self._lab.timeout_s(member.case))

    def _turn(self, member: Member, ticks: int) -> float:
        """How long it took, or 0 for a trial that has failed."""
        self._lab.tick()
        workload, start_s, end_s = self._lab.run.plan.workloads[member.case.env], 0.0, 0.0
        if member in self._members:
            with self._contained(member), member.awake():
                patience_s = workload.timeout_s + 20 * workload.seconds
                start_s, end_s = member.remote.ask("train", "training", patience_s, calls=ticks)
        return end_s - start_s


def _require_policies(run: Run, learner: Learner) -> None:
    for name, facts in run.facts.items():
        if not (learner.policy or facts.sb3_policy):
            raise InputError(
                f"No policy of Stable-Baselines3 takes the spaces of {name} as they are. "
                "Add a --wrapper, or name a --policy."
            )


def explain(
    source: str | None, flags: Mapping[str, Any], learner: Learner, out: Path | None, progress: Progress
) -> Path:
    if source is None and "envs" not in flags:
        raise InputError("Name the env to train on, such as --env CartPole-v1.")
    if ":" not in learner.algo and learner.algo not in ("ppo", "a2c"):
        raise unknown("algorithm", learner.algo, ["ppo", "a2c", "module:Class"])
    cpus = read_budget().whole_cpus
    defaults = {"backends": TRAINING_BACKENDS, "num_envs": [8], "workers": [cpus], "seconds": SECONDS, "rounds": ROUNDS}
    run = runner.new_run(source, flags, "explain", defaults)
    if any(case.policy_ms for case in run.plan.cases):
        raise InputError("explain runs the real policy, so it takes no policy_ms.")
    run.learner = learner
    require_usable(out, resume=False)
    runner.note_hazards(run)
    with Lab(run, progress) as lab:
        lab.api = Api.SB3
        others = [case for case in run.plan.cases if lab.backend(case).api is not Api.SB3]
        lab.rule_out(others, Status.SKIPPED, "it is not a Stable-Baselines3 VecEnv.")
        preflight(lab)
        _require_policies(run, learner)
        with runner.recording(lab, out) as folder:
            checks.check_all(lab)
            shortest_s = min(workload.seconds for workload in run.plan.workloads.values())
            stages = partial(scheduler.one_stage, _STEPPING_SHARE * shortest_s)
            rounds = (replace(each, stages=stages, warm_up_s=_WARM_UP_S) for each in scheduler.planned_rounds(run))
            scheduler.run_rounds(lab, rounds, folder.checkpoint, TrainingGroup)
    return folder.path
