"""Profiles cases, each in a trial of its own that is already in its steady state."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from vecbench import privacy
from vecbench.host import kernel
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.profiling import breakdown, flames, pyspy
from vecbench.measure.profiling.activities import CALLER, Classifier, Sample
from vecbench.measure.profiling.pyspy import ProfilerError
from vecbench.measure.profiling.stacks import Stack
from vecbench.measure.remote import RemoteError
from vecbench.measure.run_folder import RunFolder
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import Case, Profile, Run, grouped
from vecbench.plan import estimates
from vecbench.stats import comparison
from vecbench.storage import store

_SAMPLES_PER_S, _NATIVE_SAMPLES_PER_S, _LEAST_RATE = 600, 400, 20
"""For all processes together."""
_MOST_RATE, _MOST_NATIVE_RATE = 200, 100
_SPY_CPUS, _LEAST_USAGE_S = 0.85, 0.5
_CHUNK_S, _WARM_UP_S, _BRIEF_CALL_S = 0.05, 0.2, 0.0003


@dataclass(frozen=True)
class ProfileOptions:
    subfolder: str
    seconds: float | None = None
    """The default is each env's own."""
    always_native: bool = True
    """Native frames take seconds to record. If false, only native backends get them."""

    def whole_seconds(self, run: Run, case: Case) -> int:
        """py-spy takes no fractions."""
        return math.ceil(self.seconds or run.plan.workloads[case.env].seconds)


def due(run: Run) -> list[Case]:
    """Each backend at each size that the suite wants profiled, with the workers that were fastest."""

    def rate(case: Case) -> float:
        return comparison.rate(trials).value if (trials := run.record(case).trials) else 0

    wanted = [
        case
        for case in run.live(run.plan.cases)
        if case.num_envs in run.plan.workloads[case.env].profiled_num_envs and not case.ceiling
    ]
    fastest = [max(own, key=rate) for own in grouped(wanted, lambda case: (case.peers, case.backend)).values()]
    return [case for case in fastest if run.record(case).profile is None]


def estimate_s(run: Run, cases: list[Case], options: ProfileOptions) -> float:
    return sum(estimates.setup_s(run, case, warm=True) + 2 * options.whole_seconds(run, case) + 2 for case in cases)


def record_all(harness: Harness, cases: list[Case], folder: RunFolder, options: ProfileOptions) -> None:
    """A case that can't be profiled keeps its timings."""
    for case in cases:
        harness.progress.begin(f"Profiling {case.env}: {case.entry}", estimate_s(harness.run, [case], options))
        record = harness.run.record(case)
        try:
            record.profile, record.profile_error = _record(harness, case, folder, options), None
        except ProfilerError as error:
            record.profile_error = str(error)
        except RemoteError as error:
            if record.trials:
                record.profile_error = f"its trial failed {diagnose(error)[1]}"
            else:
                harness.fail([case], error)
        folder.checkpoint()


def thread_usage(pids: list[int], seconds: float) -> breakdown.Usage:
    """Measured before py-spy starts, which would take CPU time from them."""
    start_s, before = time.monotonic(), kernel.thread_times(pids)
    time.sleep(seconds)
    after, elapsed_s = kernel.thread_times(pids), time.monotonic() - start_s
    return {key: (name, (cpu_s - before[key][1]) / elapsed_s) for key, (name, cpu_s) in after.items() if key in before}


def is_crowded(usage: breakdown.Usage, cpus: float) -> bool:
    """Whether py-spy would have no CPU to itself."""
    return sum(share for _, share in usage.values()) > cpus - _SPY_CPUS


def record_python_frames(pids: list[int], seconds: int, crowded: bool, on_wait: Callable[[], None]) -> list[Stack]:
    rate = pyspy.IN_TURNS_RATE if crowded else max(_LEAST_RATE, min(_MOST_RATE, _SAMPLES_PER_S // len(pids)))
    return pyspy.record(pids, seconds, rate, "--nonblocking", on_wait, in_turns=crowded)


def write_flames(stem: Path, title: str, samples: list[Sample]) -> None:
    for ending, draw in ((".svg", flames.flame_graph), (".speedscope.json", flames.speedscope)):
        store.write_text(stem.with_name(stem.name + ending), privacy.hide_home(draw(privacy.hide(title), samples), "~"))


def _record(harness: Harness, case: Case, folder: RunFolder, options: ProfileOptions) -> Profile:
    """Two recordings. Native frames need each process paused, which makes the others seem to wait, so the
    shares come from one that pauses nothing, and the other only adds detail to the flame graph."""
    if obstacle := pyspy.obstacle():
        raise ProfilerError(obstacle)
    seconds, native = options.whole_seconds(harness.run, case), None
    spec = harness.trial_spec(case, harness.run.plan.workloads[case.env].seed)
    with RunningTrial(harness, case, spec).built() as trial:

        def on_wait() -> None:
            harness.tick()
            trial.process.trim_log()

        trial.warm_up(_WARM_UP_S)
        with trial.stepping(max(1, round(_CHUNK_S / trial.call_s)), seconds) as env_code:
            pids = trial.process.pids()
            usage = thread_usage(pids, max(_LEAST_USAGE_S, seconds / 6))
            crowded = is_crowded(usage, harness.run.machine.budget.cpus)
            plain = record_python_frames(pids, seconds * (1 + crowded), crowded, on_wait)
            if options.always_native or case.native:
                with suppress(ProfilerError):
                    rate = max(_LEAST_RATE, min(_MOST_NATIVE_RATE, _NATIVE_SAMPLES_PER_S // len(pids)))
                    native = pyspy.record(pids, math.ceil(seconds / 3), rate, "--native", on_wait)
    pool = breakdown.pool_threads(usage, pids[0], case.workers) if case.native else []
    classifier = Classifier(env_code, steps_inline=bool(case.native) and not pool)
    samples, drawn = classifier.samples(plain, pids[0]), classifier.samples(native or [], pids[0])
    if not any(sample.role == CALLER for sample in samples):
        raise ProfilerError("py-spy never saw the step loop. Run: pip install --upgrade py-spy")
    has_native = any(sample.role == CALLER for sample in drawn)
    # Holding a trial still takes some 100 microseconds of a CPU, for which its other processes wait.
    brief = harness.run.facts[case.env].step_s * case.num_envs / case.workers < _BRIEF_CALL_S
    path = PurePath(options.subfolder, case.case_id)
    write_flames(folder.path / path, case.title, breakdown.reweighted(drawn, samples))
    return Profile(*breakdown.summarise(samples, usage, pool), has_native, str(path), crowded and brief)
