"""The pipeline of `vecbench tune -- SCRIPT`: watch it, search on its own factories, and run it both ways."""

import ast
import time
from collections import Counter
from collections.abc import Mapping
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from vecbackends import registry
from vecbackends.process import children, system
from vecbackends.protocol import Api, Workers
from vecbench.commands.tune import edits, pipeline
from vecbench.commands.tune.script_findings import DIFF
from vecbench.envs import in_memory
from vecbench.envs.redirect import is_installed
from vecbench.errors import InputError
from vecbench.measure import runner
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.measure.progress import Progress
from vecbench.measure.run_folder import RunFolder
from vecbench.measure.scripts import cycles, runs, watching
from vecbench.measure.scripts.journals import Stepped
from vecbench.model import Case, Run, bin_ms, command_line
from vecbench.model.scripts import Change, Coverage, Phase, Script, Watch
from vecbench.model.settings import parse
from vecbench.plan.budget import read_budget
from vecbench.plan.builtin import default_workers
from vecbench.stats import comparison, scripts
from vecbench.stats.rows import bounds
from vecbench.storage import store
from vecbench.watch.messages import Build, Orders, Replacement

BUDGET_S = 240.0
SETTINGS = ("backends", "workers", "start_method", "timeout")
"""Those that a script leaves open."""
_WATCH_SHARE, _SEARCH_SHARES, _ENOUGH_SHARE = 0.4, (0.2, 0.45), 0.035
"""Of the budget: the most for the first run, the least and most for the search, and enough cycles in one run."""
_MOST_FURTHER_RUNS, _USUAL_FURTHER_RUNS, _PRECISE = 7, 5, 0.1
_LONGEST_POLICY_MS = 20.0
"""A longer pause changes nothing for workers, which are asleep by then."""


def _obstacle(build: Build) -> str | None:
    if build.kind not in runs.BACKENDS or build.steps_per_call != build.num_envs:
        return f"no other backend can stand in for its {build.kind}"
    if not (build.has_main_guard or system.forks_safely):
        return 'workers import the script on this system, so its work must be under `if __name__ == "__main__":`'
    return build.unsaved_because


def _default_start_method(api: Api) -> str:
    """How that library's vector envs start their workers, and so ours."""
    return children.sb3_start_method() if api is Api.SB3 else children.current_start_method()


def _plan(request: runs.Request, main: Stepped, watch: Watch, given: Mapping[str, Any]) -> Run:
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
    usual_start: Any = build.start_method or (_default_start_method(api) if build.has_main_guard else "fork")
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


def _runtime(build: Build, factories: Path) -> Runtime:
    process = build.process
    variables = process.variables | {in_memory.VARIABLE: str(factories)}
    return Runtime(process.python, tuple(process.import_path), 1, process.folder, tuple(variables.items()))


def _call_s(run: Run, case: Case) -> float | None:
    """Without the policy's time."""
    bins: Counter[int] = Counter()
    for trial in comparison.counted_trials(run.record(case).trials):
        bins.update(dict(trial.latency_bins))
    return sum(bin_ms(number) * count for number, count in bins.items()) / bins.total() / 1000 if bins else None


def _replacement(harness: Harness, case: Case, build: Build) -> Replacement:
    backend = harness.backend(case)
    assert backend.code is not None
    code = backend.code(harness.trial_spec(case, 0).job())
    call: Any = ast.parse(code.expression, mode="eval").body
    given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    given.pop("autoreset_mode", None)  # The script's own stays.
    if given.get("start_method") == _default_start_method(Api(build.api)):
        del given["start_method"]
    name = ast.unparse(call.func)
    if (build.kind, name) == ("DummyVecEnv", "ShardedVecEnv"):
        given["cast"] = True  # Or rewards in double precision would change the rounding of what is learned.
    return Replacement(code.import_line.split()[1], name, given)


def _call(new: Replacement) -> str:
    return f"{new.name}({', '.join(['env_fns', *edits.keywords(new.keywords)])})"


def _instruction(build: Build, case: Case, new: Replacement) -> str:
    if "rl_zoo3" in Path(build.site.file).parts:
        options = [f"{key}:{value}" for key, value in new.keywords.items()]
        ours = ["--vec-env", runs.BACKENDS.get(new.name, case.backend)]
        ours += ["--vec-env-kwargs", *options] if options else []
        return f"Train with: {command_line(['python', '-m', 'vecbackends.zoo', *build.process.arguments[1:], *ours])}"
    return f"At {cycles.place(build.site)}, build {_call(new)} instead. It comes from {new.module}."


def _snippet(new: Replacement, case: Case) -> str:
    return (
        f"from {new.module} import {new.name}\n\n\ndef make_vec_env(env_fns):\n"
        f'    """Takes your script\'s list of {case.num_envs} env factories."""\n    return {_call(new)}\n'
    )


def _is_enough(request: runs.Request, watch: Watch) -> bool:
    return watch.coverage is Coverage.CYCLES and watch.cycles > 1 and watch.wall_s > _ENOUGH_SHARE * request.budget_s


def _search_s(request: runs.Request, first_s: float) -> float:
    """The search gets what the script's further runs leave."""
    least_s, most_s = (share * request.budget_s for share in _SEARCH_SHARES)
    return max(least_s, min(most_s, request.ends_s - time.monotonic() - _USUAL_FURTHER_RUNS * first_s))


def _confirm(
    request: runs.Request, harness: Harness, change: Change, swapped: Orders, first_s: float, scratch: Path
) -> None:
    """Run the script with the change and without, in turn. Two copies at once could spoil each other's files."""
    script, took_s = harness.run.script, {False: first_s, True: first_s / change.predicted_gain}
    assert script is not None
    for number, is_changed in enumerate(islice(cycle([True, False]), _MOST_FURTHER_RUNS)):
        gain, start_s = scripts.measured_gain(script), time.monotonic()
        is_settled = number >= 3 and gain and gain.reach is not None and gain.reach < _PRECISE
        if (is_settled and scripts.is_confirmed(script)) or start_s + 0.8 * took_s[is_changed] > request.ends_s:
            return
        harness.progress.begin(f"Running the script {'with' if is_changed else 'without'} the change")
        orders, ends_s = swapped if is_changed else Orders(), min(request.ends_s, start_s + 2 * first_s + 30)
        try:
            with watching.running(request.command, orders, scratch / str(number), harness.progress) as running:
                script.watches.append(running.watch(ends_s, lambda watch: _is_enough(request, watch)))
        except watching.ScriptError as error:
            harness.logs[log := f"logs/script-{number + 2}.log"] = error.output
            if is_changed and running.exit_code and not scripts.compared(script)[1]:
                last_line = error.output.strip().rpartition("\n")[2][:300]
                change.failure = f"it {error.reason} Its last line was: {last_line} (see {log})"
            else:
                harness.run.warn(f"In a later run, the script {error.reason} See {log}.")
            return
        took_s[is_changed] = time.monotonic() - start_s


def _find_change(harness: Harness, goal: pipeline.Goal, folder: RunFolder, script: Script) -> Case | None:
    run, watch, own = harness.run, script.watches[0], harness.run.plan.cases[0]
    try:
        preflight(harness)
    except InputError as error:
        script.obstacle = f"its factories don't work outside it ({error})"
        return None
    pick = pipeline.search(harness, goal, folder)
    harness.launchers.close()
    if pick is None:
        script.obstacle = "no backend could be measured on its factories"
    elif pick != own and (call_s := _call_s(run, pick)):
        own_s = _call_s(run, own) or watch.spent_s(Phase.ENV) / watch.calls
        script.change = Change(pick.case_id, scripts.predicted_gain(watch, call_s / own_s))
    return pick


def _write_change(folder: Path, run: Run, build: Build, pick: Case, new: Replacement, change: Change) -> None:
    if new.module == "vecbackends" and not build.process.has_backends:
        run.warn("The change needs vecenv-bench in the script's own environment. Install it there first.")
    try:
        if is_installed(Path(build.site.file)):
            raise edits.NoEditError
        content = edits.diff(build.site, new)
    except edits.NoEditError:
        change.instruction = _instruction(build, pick, new)
    else:
        store.write_atomically(folder / DIFF, lambda draft: draft.write_bytes(content))


def tune(request: runs.Request, given: Mapping[str, Any], max_memory_mb: float | None, progress: Progress) -> Path:
    parse(given)  # A mistake in the flags is refused before the script runs.
    with runs.scratch_and_warnings() as (scratch, warnings):
        progress.begin("Watching the script")
        with watching.running(request.command, Orders(saves_factories=True), scratch / "first", progress) as first:
            ends_s = request.started_s + _WATCH_SHARE * request.budget_s
            watch = first.watch(ends_s, lambda own: _is_enough(request, own))
            output, first_s, build = first.remote.log_tail(), first.elapsed_s, first.main.build
        obstacle = _obstacle(build)
        run = runs.plan_as_it_is(request, "tune", build) if obstacle else _plan(request, first.main, watch, given)
        script = runs.note_watch(run, request, first, watch, warnings)
        script.obstacle, case = obstacle, run.plan.cases[0]
        with Harness(run, progress, lambda _: _runtime(build, first.folder)) as harness:
            harness.api, harness.logs[runs.LOG] = Api(build.api), output
            with runner.recording(harness, request.out, request.started_s) as folder:
                goal = pipeline.Goal(_search_s(request, first_s), max_memory_mb, time.monotonic(), harness.api)
                pick = None if obstacle else _find_change(harness, goal, folder, script)
                if pick and (change := script.change) and change.predicted_gain > scripts.WORTHWHILE:
                    new = _replacement(harness, pick, build)
                    if watch.coverage is not Coverage.NO_CYCLE:
                        _confirm(request, harness, change, Orders(swap=(build.site, new)), first_s, scratch)
                    if scripts.is_advised(script):
                        _write_change(folder.path, run, build, case := pick, new, change)
    if run.record(case).trials:
        store.write_text(folder.path / "snippet.py", _snippet(_replacement(harness, case, build), case))
    predicted = script.change.predicted_gain if script.change else None
    gains = {"predicted_gain": predicted, **bounds("measured_gain", scripts.measured_gain(script))}
    pipeline.recommend(harness, case, folder.path, {"is_change": scripts.is_advised(script), **gains})
    return folder.path
