"""The pipeline of `vecbench explain`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vecbackends.protocol import Api
from vecbench.commands.explain.figures import comparisons, is_vague
from vecbench.errors import InputError, unknown
from vecbench.host.budget import read_budget
from vecbench.measure import checks, runner, scheduler
from vecbench.measure.group import Round, Stage
from vecbench.measure.harness import Harness
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import claimed
from vecbench.model import Run, Status
from vecbench.plan.builtin import TRAINING_BACKENDS
from vecbench.training import rounds
from vecbench.training.records import Learner, TrainingRun

_STEPPING_SHARE = 0.2
"""Of a case's seconds of training, how long it steps with random actions besides."""
_WARM_UP_S = 0.08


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
            stepping_s = _STEPPING_SHARE * min(workload.seconds for workload in run.plan.workloads.values())
            may_add = not any("rounds" in given for given in (run.suite, *run.suite["envs"]))
            for round_ in _rounds(run, may_add):
                brief = replace(round_, stages=lambda built: [Stage(built, stepping_s)], warm_up_s=_WARM_UP_S)
                scheduler.run_rounds(harness, [brief], folder.checkpoint)
                rounds.train(harness, run, round_.cases, round_.number)
                folder.checkpoint()
    return folder.path
