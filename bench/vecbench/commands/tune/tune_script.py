"""The pipeline of `vecbench tune -- SCRIPT`: watch it, search on its own factories, and run it both ways."""

import os
import time
from collections import Counter
from collections.abc import Mapping
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Api, Workers
from vecbench.commands.tune import changes, pipeline, script_findings
from vecbench.envs import in_memory
from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import RunFolder
from vecbench.model import Case, Run, bin_ms
from vecbench.model.scripts import Change, Coverage, Phase, Script, Watch
from vecbench.model.settings import parse
from vecbench.plan.budget import read_budget
from vecbench.plan.builtin import default_workers
from vecbench.stats import comparison
from vecbench.storage import store
from vecbench.training import figures, launching, runs
from vecbench.training.journals import Stepped
from vecbench.training.proof import Evidence
from vecbench.training.watch import messages
from vecbench.training.watch.messages import Build, Orders, Replacement, Site

BUDGET_S = 240.0
SETTINGS = ("backends", "workers", "start_method", "timeout")
"""Those that a script leaves open."""
_WATCH_SHARE, _SEARCH_SHARES, _ENOUGH_SHARE = 0.4, (0.2, 0.45), 0.035
"""Of the budget: the most for the first run, the least and most for the search, and enough cycles in one run."""
_MOST_FURTHER_RUNS, _USUAL_FURTHER_RUNS, _PRECISE = 7, 5, 0.1
_LEAST_RUN_S = 4.0
_FIRST_ORDERS = Orders(saves_factories=True, describes_layers=True, transcribes=True, looks_for_ties=True)
_LONGEST_POLICY_MS = 20.0
"""A longer pause changes nothing for workers, which are asleep by then."""


def _obstacle(build: Build) -> str | None:
    if build.kind not in runs.BACKENDS or build.steps_per_call != build.num_envs:
        return f"no other backend can stand in for its {build.kind}"
    if not (build.has_main_guard or system.forks_safely):
        return 'workers import the script on this system, so its work must be under `if __name__ == "__main__":`'
    return build.unsaved_because


def _plan(request: runs.Request, main: Stepped, watch: Watch, given: Mapping[str, Any], evidence: Evidence) -> Run:
    """The script's own backend comes first, as the reference."""
    build, asked, cpus = main.build, parse(given), read_budget().whole_cpus
    api, own = Api(build.api), runs.BACKENDS[build.kind]
    usable = pipeline.usable_backends(asked.backends, api)
    others = [name for name in usable if not (registry.get(name).native or registry.get(name).ceiling)]
    # Ray would start a cluster inside the script.
    names = list(dict.fromkeys([own, *(name for name in others if asked.backends or name != "ray")]))
    mode = {"autoreset_mode": "SameStep" if build.autoreset_mode == "SameStep" else "NextStep"}
    # One worker can't beat a loop in the caller.
    workers = asked.workers or [*default_workers(cpus)[1:], min(build.num_envs, 8 * cpus)]
    must_fork = system.forks_safely and (evidence.needs_a_fork or not build.has_main_guard)
    usual_start: Any = build.start_method or ("fork" if must_fork else changes.default_start_method(api))
    settings = asked.given() | {
        "backends": names,
        "workers": workers,
        "backend_workers": {own: [*workers, build.workers]},
        "start_method": asked.start_method or [usual_start],
        "backend_kwargs": {name: mode for name in names if "autoreset_mode" in registry.get(name, api).options},
        "policy_ms": float(f"{min(_LONGEST_POLICY_MS, 1000 * watch.between_calls_s):.2g}"),
        "actions": "mask-method:action_masks" if main.calls.asks_for_masks else "random",
        "budget": request.budget_s,
    }
    run = runs.plan(request, "tune", build, settings)
    has_choice = registry.get(own).workers is Workers.ANY
    run.plan.cases.sort(key=lambda case: case.backend != own or (has_choice and case.workers != build.workers))
    return run


def _runtime(first: launching.RunningScript) -> Runtime:
    """Trials have the script's own variables, and see what it wrote in its first run."""
    process = first.main.build.process
    ours = {messages.VARIABLE, *(first.sandbox.variables() if first.sandbox else ())}
    variables = {
        name: value for name, value in process.variables.items() if name not in ours and value != os.environ.get(name)
    }
    variables[in_memory.VARIABLE] = str(first.folder)
    return Runtime(
        process.python, tuple(process.import_path), 1, process.folder, tuple(variables.items()), first.sandbox
    )


def _call_s(run: Run, case: Case) -> float | None:
    """Without the policy's time."""
    bins: Counter[int] = Counter()
    for trial in comparison.counted_trials(run.record(case).trials):
        bins.update(dict(trial.latency_bins))
    return sum(bin_ms(number) * count for number, count in bins.items()) / bins.total() / 1000 if bins else None


def _is_enough(request: runs.Request, watch: Watch) -> bool:
    return watch.coverage is Coverage.CYCLES and watch.cycles > 1 and watch.wall_s > _ENOUGH_SHARE * request.budget_s


def _search_s(request: runs.Request, first_s: float) -> float:
    """The search gets what the script's further runs leave."""
    least_s, most_s = (share * request.budget_s for share in _SEARCH_SHARES)
    return max(least_s, min(most_s, request.ends_s - time.monotonic() - _USUAL_FURTHER_RUNS * first_s))


def _confirm(
    request: runs.Request, harness: Harness, swap: tuple[Site, Replacement], evidence: Evidence, first_s: float
) -> None:
    """Run the script with the change and without, in turn, each time from the same files and seeds."""
    script = harness.run.script
    assert script is not None and script.change is not None
    took_s = {False: first_s, True: _LEAST_RUN_S}  # Even a short first run with the change may prove it.
    for number, is_changed in enumerate(islice(cycle([True, False]), _MOST_FURTHER_RUNS)):
        gain, start_s = figures.measured_gain(script), time.monotonic()
        is_settled = number >= 3 and gain and gain.reach is not None and gain.reach < _PRECISE
        if (is_settled and figures.is_confirmed(script)) or start_s + 0.8 * took_s[is_changed] > request.ends_s:
            return
        harness.progress.begin(f"Running the script {'with' if is_changed else 'without'} the change")
        orders = Orders(swap=swap if is_changed else None, transcribes=True)
        ends_s = min(request.ends_s, start_s + 2 * first_s + 30)
        try:
            with (
                scratch.folder() as folder,
                launching.running(
                    request.command, orders, folder, harness.progress, request.means, evidence.transcripts
                ) as running,
            ):
                try:
                    script.watches.append(running.watch(ends_s, lambda watch: _is_enough(request, watch)))
                finally:
                    evidence.add(running.envs, swap[1].name if is_changed else None)
        except launching.ScriptError as error:
            harness.logs[log := f"logs/script-{number + 2}.log"] = error.output
            if is_changed and error.has_failed:
                last_line = error.output.strip().rpartition("\n")[2][:300]
                script.change.failure = f"it {error.reason} Its last line was: {last_line} (see {log})"
            else:
                harness.run.warn(f"In a later run, the script {error.reason} See {log}.")
            return
        took_s[is_changed] = time.monotonic() - start_s


def _choose(run: Run, script: Script, pick: Case, build: Build, evidence: Evidence) -> Case:
    """The fastest case, unless that is bound to change the results and another is worth the change too."""
    watch, own = script.watches[0], run.plan.cases[0]
    own_s = _call_s(run, own) or watch.spent_s(Phase.ENV) / watch.calls
    times_s = {
        case.case_id: _call_s(run, case) for case in run.live(run.plan.cases) if run.is_ranked(case) and case != own
    }
    gains = {name: figures.predicted_gain(watch, call_s / own_s) for name, call_s in times_s.items() if call_s}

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
        script.change = Change(pick.case_id, gains[pick.case_id], passed_over=note)
    return pick


def _search(harness: Harness, goal: pipeline.Goal, folder: RunFolder, script: Script) -> Case | None:
    try:
        preflight(harness)
    except InputError as error:
        script.obstacle = f"its factories don't work outside it ({error})"
        return None
    pick = pipeline.search(harness, goal, folder)
    harness.launchers.close()
    if pick is None:
        script.obstacle = "no backend could be measured on its factories"
    return pick


def tune(request: runs.Request, progress: Progress, given: Mapping[str, Any], max_memory_mb: float | None) -> Path:
    parse(given)  # A mistake in the flags is refused before the script runs.
    with runs.scratch_and_warnings() as (first_folder, warnings):
        progress.begin("Watching the script")
        with launching.running(request.command, _FIRST_ORDERS, first_folder, progress, request.means) as first:
            ends_s = request.started_s + _WATCH_SHARE * request.budget_s
            watch = first.watch(ends_s, lambda own: _is_enough(request, own))
            output, first_s, build = first.output(), first.elapsed_s, first.main.build
        obstacle = _obstacle(build)
        evidence = Evidence(first.envs, build, first.sandbox.real_path if first.sandbox else str)
        run = (
            runs.plan_as_it_is(request, "tune", build)
            if obstacle
            else _plan(request, first.main, watch, given, evidence)
        )
        script = runs.note_watch(run, request, first, watch, warnings)
        script.obstacle, case = obstacle, run.plan.cases[0]
        with Harness(run, progress, lambda _: _runtime(first)) as harness:
            harness.api, harness.logs[runs.LOG] = Api(build.api), output
            with runner.recording(harness, request.out, request.started_s) as folder:
                goal = pipeline.Goal(_search_s(request, first_s), max_memory_mb, time.monotonic(), harness.api)
                if pick := None if obstacle else _search(harness, goal, folder, script):
                    pick = _choose(run, script, pick, build, evidence)
                if pick and (change := script.change) and change.predicted_gain > figures.WORTHWHILE:
                    new = changes.replacement(harness, pick, build)
                    change.proof = evidence.proof(pick.start_method)  # For a run that is interrupted.
                    if watch.coverage is not Coverage.NO_CYCLE:
                        _confirm(request, harness, (build.site, new), evidence, first_s)
                        change.proof = evidence.proof(pick.start_method)
                    if figures.is_advised(script):
                        changes.write(folder.path, run, build, case := pick, new, change)
                    elif figures.is_faster(script):
                        change.instruction = changes.instruction(build, pick, new)
    if run.record(case).trials:
        store.write_text(folder.path / "snippet.py", changes.snippet(changes.replacement(harness, case, build), case))
    pipeline.recommend(harness, case, folder.path, script_findings.columns(store.read(folder.path)))
    return folder.path
