"""Measures other backends on a script's own factories, and chooses the one to try in the script."""

import os
from collections.abc import Mapping
from typing import Any

from vecbackends import registry
from vecbackends.protocol import Api, Workers
from vecbench.envs import in_memory
from vecbench.errors import InputError
from vecbench.host.budget import read_budget
from vecbench.host.systems import host
from vecbench.measure import runner, tuning
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.measure.run_folder import RunFolder
from vecbench.model import Case, Run
from vecbench.model.settings import parse
from vecbench.plan.builtin import default_workers
from vecbench.stats import comparison, selection
from vecbench.training import figures, launching, runs
from vecbench.training.changes import vector_env
from vecbench.training.proof import Evidence
from vecbench.training.records import Change, Phase, ScriptRun
from vecbench.training.runs import FirstRun
from vecbench.training.watch import messages
from vecbench.training.watch.messages import Build
from vecbench.trial import policies

_LONGEST_POLICY_MS = 20.0
"""A longer pause changes nothing for workers, which are asleep by then."""


def obstacle(build: Build) -> str | None:
    """Why no other backend can be tried."""
    if build.kind not in runs.BACKENDS or build.steps_per_call != build.num_envs:
        return f"no other backend can stand in for its {build.kind}"
    if not (build.has_main_guard or host.forks_safely):
        return 'workers import the script on this system, so its work must be under `if __name__ == "__main__":`'
    return build.unsaved_because


def plan(first: FirstRun, given: Mapping[str, Any], evidence: Evidence) -> Run:
    """The script's own backend comes first, as the reference."""
    build, asked, cpus = first.build, parse(given), read_budget().whole_cpus
    api, own = Api(build.api), runs.BACKENDS[build.kind]
    usable = tuning.usable_backends(asked.backends, api)
    others = [name for name in usable if not (registry.get(name).native or registry.get(name).ceiling)]
    # Ray would start a cluster inside the script.
    names = list(dict.fromkeys([own, *(name for name in others if asked.backends or name != "ray")]))
    mode = {"autoreset_mode": "SameStep" if build.autoreset_mode == "SameStep" else "NextStep"}
    # One worker can't beat a loop in the caller.
    workers = asked.workers or [*default_workers(cpus)[1:], min(build.num_envs, 8 * cpus)]
    must_fork = host.forks_safely and (evidence.needs_a_fork or not build.has_main_guard)
    usual_start: Any = build.start_method or ("fork" if must_fork else vector_env.default_start_method(api))
    settings = asked.given() | {
        "envs": [first.env],
        "num_envs": build.num_envs,
        "cold_num_envs": [],
        "backends": names,
        "workers": workers,
        "backend_workers": {own: [*workers, build.workers]},
        "start_method": asked.start_method or [usual_start],
        "backend_kwargs": {name: mode for name in names if "autoreset_mode" in registry.get(name, api).options},
        "policy_ms": float(f"{min(_LONGEST_POLICY_MS, 1000 * first.watch.between_calls_s):.2g}"),
        "actions": "mask-method:action_masks" if first.script.main.calls.asks_for_masks else "random",
        "budget": first.request.budget_s,
    }
    run = runner.new_run(None, settings, "tune")
    has_choice = registry.get(own).workers is Workers.ANY
    run.plan.cases.sort(key=lambda case: case.backend != own or (has_choice and case.workers != build.workers))
    return run


def runtime(first: launching.RunningScript) -> Runtime:
    """Trials have the script's own variables and threads, and see what it wrote in its first run."""
    process = first.main.build.process
    ours = {messages.VARIABLE, *(first.sandbox.variables() if first.sandbox else ())}
    variables = {
        name: value for name, value in process.variables.items() if name not in ours and value != os.environ.get(name)
    }
    move_in = first.sandbox.move_in if first.sandbox else None
    variables[in_memory.VARIABLE] = str(first.folder)
    return Runtime(process.python, tuple(process.import_path), None, process.folder, tuple(variables.items()), move_in)


def policy(first: FirstRun) -> str | None:
    """The name of the script's policy calls, if they could be saved."""
    name = messages.policy_name(first.build.process.pid, first.build.number)
    return name if in_memory.is_saved(str(first.script.folder), name) else None


def _predicted_gain(run: ScriptRun, case: Case) -> float:
    """From the time of a call and of the policy before it, which a backend can slow down too."""
    watch, policy_s = run.script.watches[0], case.policy_ms / 1000
    if speedup := selection.share(run, case, run.plan.cases[0]):
        return figures.predicted_gain(watch, 1 / speedup.value, policy_s)
    own_s = watch.spent_s(Phase.ENV) / watch.calls + policy_s
    return figures.predicted_gain(
        watch, case.num_envs / comparison.rate(run.record(case).trials).value / own_s, policy_s
    )


def _choose(run: ScriptRun, pick: Case, build: Build, evidence: Evidence) -> Case:
    """The fastest case, unless that is bound to change the results and another is worth the change too."""
    others = [case for case in run.live(run.plan.cases) if run.is_ranked(case) and case != run.plan.cases[0]]
    gains = {case.case_id: _predicted_gain(run, case) for case in others if run.record(case).trials}

    def drawback(case: Case) -> str | None:
        if ties := evidence.ties(case.start_method):
            return f"at {ties[0].place}, {ties[0].reason}"
        return (
            "it rounds rewards to float32" if case.backend == runs.BACKENDS["DummyVecEnv"] and not build.casts else None
        )

    worthwhile = [case for case in run.plan.cases if gains.get(case.case_id, 0) > figures.WORTHWHILE]
    safe, note = [case for case in worthwhile if not drawback(case)], ""
    if pick in worthwhile and safe and (reason := drawback(pick)):
        note = f"{pick.backend} promised {gains[pick.case_id]:.2f}x, but was passed over, since {reason}."
        pick = max(safe, key=lambda case: gains[case.case_id])
    if pick.case_id in gains:
        run.script.change = Change(pick.case_id, gains[pick.case_id], passed_over=note)
    return pick


def search(
    harness: Harness, run: ScriptRun, goal: tuning.Goal, folder: RunFolder, build: Build, evidence: Evidence
) -> Case | None:
    """The case to try. It notes the script's `change`, unless that is its own case, or else its `obstacle`."""
    try:
        preflight(harness)
    except InputError as error:
        run.script.obstacle = f"its factories don't work outside it ({error})"
        return None
    fastest = tuning.search(harness, goal, folder)
    harness.launchers.close()
    has_failed = any(policies.STOOD_IN in record.warnings for record in run.records.values())
    run.script.has_policy_calls = harness.policy is not None and not has_failed
    if fastest is None:
        run.script.obstacle = "no backend could be measured on its factories"
    return fastest and _choose(run, fastest, build, evidence)
