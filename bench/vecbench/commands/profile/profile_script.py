"""The pipeline of `vecbench profile -- SCRIPT`."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vecbench.errors import InputError
from vecbench.host import scratch
from vecbench.host.budget import read_budget
from vecbench.host.systems import host
from vecbench.measure.harness import Harness
from vecbench.measure.profiling import breakdown, pyspy, recorder
from vecbench.measure.profiling.activities import CALLER, WORKERS, Classifier, Sample
from vecbench.measure.profiling.stacks import Frame, Stack
from vecbench.measure.progress import Progress
from vecbench.model import Activity, Profile
from vecbench.storage.folders import PROFILES
from vecbench.training import launching, runs
from vecbench.training.records import Coverage, Watch
from vecbench.training.watch import messages, timers
from vecbench.training.watch.messages import Layer

BUDGET_S = 90.0
_WATCH_SHARE, _ENOUGH_SHARE, _RECORDING_SHARE = 0.45, 0.05, 0.25
"""Of the budget: the most and the least for the timers alone, and the least for py-spy."""
_CYCLES_RECORDED = 4
_NO_ENVS = {"vector", "torchrl", "torch", "envpool", "stable_baselines3", "vecbackends"}


def merged(envs: list[list[Layer]]) -> list[Layer]:
    """The last env's layers, with the code that they have in any. The first may have more, as to record videos."""
    return [
        Layer(layer.name, tuple(place for env in envs for own in env if own.name == layer.name for place in own.code))
        for layer in (envs[-1] if envs else [])
    ]


def owner(frames: Sequence[Frame], layers: Sequence[Layer]) -> int | None:
    """The innermost of an env's layers that a stack has reached.

    Several wrappers may share one inherited `step`, so such a frame only ever stands for the next layer.
    """
    reached = -1
    for frame in frames:
        is_inherited = Path(frame.file).parts[-2:] == ("gymnasium", "core.py")
        ahead = range(reached + 1, min(len(layers), reached + 2) if is_inherited else len(layers))
        reached = next((place for place in ahead if (frame.file, frame.function) in layers[place].code), reached)
    return reached if reached >= 0 else None


def _guessed_env_code(stacks: list[Stack]) -> set[tuple[str, str]]:
    """Where a library makes the envs itself: each `step` and `reset` that is not a vector env's or a learner's."""
    frames = {(frame.file, frame.function) for stack in stacks for frame in stack.frames}
    named = {own for own in frames if own[1].rpartition(".")[2] in ("step", "reset")}
    return {own for own in named if _NO_ENVS.isdisjoint(Path(own[0]).parts)}


def _samples(stacks: list[Stack], pid: int, layers: list[Layer]) -> list[Sample]:
    """The caller is whichever thread of the script steps the envs. Our timers are taken out of its stacks."""
    classifier = Classifier([place for layer in layers for place in layer.code] or _guessed_env_code(stacks))

    def depth(stack: Stack) -> int | None:
        names = (frame.function.rpartition(".")[2] if frame.file == timers.__file__ else "" for frame in stack.frames)
        return next((place for place, name in enumerate(names) if name == "in_vector_env"), None)

    callers = {stack.thread for stack in stacks if stack.pid == pid and depth(stack) is not None} or {pid}
    found = classifier.worker_samples([stack for stack in stacks if stack.thread not in callers])
    for stack in [stack for stack in stacks if stack.thread in callers]:
        start = depth(stack)
        activity = Activity.OTHER if start is None else classifier.activity(stack.frames[start:], WORKERS)
        frames = tuple(frame for frame in stack.frames if Path(frame.file).parent != Path(timers.__file__).parent)
        found.append(Sample(CALLER, activity, replace(stack, frames=frames or stack.frames)))
    return found


def _layer_samples(samples: list[Sample], layers: list[Layer]) -> list[tuple[str, int]]:
    counts: Counter[int | None] = Counter()
    for sample in samples:
        counts[owner(sample.stack.frames, layers)] += round(sample.stack.count)
    return [(layer.name, counts[place]) for place, layer in enumerate(layers)]


def _record(
    request: runs.Request, script: launching.RunningScript, watch: Watch
) -> tuple[list[Stack], breakdown.Usage]:
    pids = [script.pid, *host.descendants(script.pid)]
    cycle_s = watch.wall_s / watch.cycles if watch.cycles else 0
    usage = recorder.thread_usage(pids, min(max(1.0, cycle_s), _ENOUGH_SHARE * request.budget_s))
    wanted_s = max(_RECORDING_SHARE * request.budget_s, _CYCLES_RECORDED * cycle_s)
    seconds = max(1, math.floor(min(wanted_s, 0.7 * (request.ends_s - time.monotonic()))))
    crowded = recorder.is_crowded(usage, read_budget().cpus)
    try:
        return recorder.record_python_frames(pids, seconds, crowded, script.tick), usage
    except pyspy.ProfilerError as error:
        script.wait(0)
        if script.exit_code is not None:
            raise script.error("ended before it could be profiled. Have it train for longer.") from None
        raise InputError(str(error)) from None


def profile(request: runs.Request, progress: Progress) -> Path:
    """The timers' figures are taken before py-spy starts, since that slows the script."""

    def is_enough(watch: Watch) -> bool:
        return watch.coverage is Coverage.CYCLES and watch.wall_s > _ENOUGH_SHARE * request.budget_s

    if obstacle := pyspy.obstacle():
        raise InputError(obstacle)
    with scratch.folder() as own:
        first, ends_s = runs.FirstRun(request, own, progress), request.started_s + _WATCH_SHARE * request.budget_s
        with first.watching(messages.Orders(describes_layers=True), ends_s, is_enough) as script:
            progress.begin("Profiling the script")
            stacks, usage = _record(request, script, first.watch)
            script.wait(0)
        layers = merged(messages.read_layers(script.folder, first.build.process.pid, first.build.number))
    samples, run = _samples(stacks, first.build.process.pid, layers), first.stored_in(first.own_case("profile"))
    run.script.layer_samples, (case,) = _layer_samples(samples, layers), run.plan.cases
    with first.recording(Harness(run), PROFILES) as folder:
        recorder.write_flames(folder.path / case.case_id, case.env, samples)
        run.record(case).profile = Profile(*breakdown.summarise(samples, usage, []), False, case.case_id)
    return folder.path
