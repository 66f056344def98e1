"""Profiles cases, each in a trial of its own that is already in its steady state."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.profiling import breakdown, flames, pyspy
from vecbench.measure.profiling.activities import CALLER, Classifier
from vecbench.measure.profiling.pyspy import ProfilerError
from vecbench.measure.remote import Remote, RemoteError
from vecbench.measure.run_folder import RunFolder
from vecbench.model.cases import Case
from vecbench.model.grouping import grouped
from vecbench.model.profiles import Profile
from vecbench.model.run import Run
from vecbench.plan import estimates
from vecbench.stats import comparison
from vecbench.storage import store
from vecbench.trial import proctree

SECONDS, _SECONDS_IN_A_RUN = 3, 1
_SAMPLES_PER_S, _NATIVE_SAMPLES_PER_S, _LEAST_RATE = 600, 400, 20
"""For all processes together."""
_MOST_RATE, _MOST_NATIVE_RATE, _IN_TURNS_RATE = 200, 100, 1000
_SPY_CPUS, _LEAST_USAGE_S = 0.85, 0.5
_CHUNK_S, _WARM_UP_S, _BRIEF_CALL_S = 0.05, 0.2, 0.0003


def due(run: Run) -> list[Case]:
    """For `vecbench run`: each backend at each profiled size, with the workers that were fastest."""

    def rate(case: Case) -> float:
        return comparison.rate(trials).value if (trials := run.record(case).trials) else 0

    wanted = [
        case
        for case in run.live(run.plan.cases)
        if case.num_envs in run.plan.workloads[case.env].profiled_num_envs and not case.ceiling
    ]
    fastest = [max(own, key=rate) for own in grouped(wanted, lambda case: (case.peers, case.backend)).values()]
    return [case for case in fastest if run.record(case).profile is None]


def _seconds(run: Run, case: Case) -> int:
    """py-spy takes whole seconds."""
    return math.ceil(run.plan.workloads[case.env].seconds) if run.command == "profile" else _SECONDS_IN_A_RUN


def estimate_s(run: Run, cases: list[Case]) -> float:
    return sum(estimates.setup_s(run, case, warm=True) + 2 * _seconds(run, case) + 2 for case in cases)


def record_all(harness: Harness, cases: list[Case], folder: RunFolder, subfolder: str) -> None:
    """A case that can't be profiled keeps its timings."""
    for case in cases:
        harness.progress.begin(f"Profiling {case.env}: {case.entry}", estimate_s(harness.run, [case]))
        record = harness.run.record(case)
        try:
            record.profile, record.profile_error = _record(harness, case, folder, subfolder), None
        except ProfilerError as error:
            record.profile_error = str(error)
        except RemoteError as error:
            if record.trials:
                record.profile_error = f"its trial failed {diagnose(error)[1]}"
            else:
                harness.fail([case], error)
        folder.checkpoint()


def _warm_up(harness: Harness, case: Case, remote: Remote) -> int:
    """Returns how many calls make a short while."""
    remote.ask("prepare", "choice of actions", harness.timeout_s(case))
    calls, time_limit_s = 1, harness.timeout_s(case) + case.policy_ms / 1000
    remote.ask("warm_up", "the first step", time_limit_s, calls=1)
    while True:
        start_s, end_s = remote.ask("warm_up", "the warm-up steps", time_limit_s + 3 * _WARM_UP_S, calls=calls)
        if end_s - start_s > _WARM_UP_S / 2:
            return max(1, round(calls * _CHUNK_S / (end_s - start_s)))
        calls *= 2


@contextmanager
def _stepping(harness: Harness, case: Case, remote: Remote, env_code: list[tuple[str, str]]) -> Iterator[None]:
    """The trial steps for as long as the block lasts. Afterwards `env_code` is filled in."""
    calls = _warm_up(harness, case, remote)
    theirs, ours = os.pipe()
    try:
        time_limit_s = 2 * harness.timeout_s(case) + 8 * _seconds(harness.run, case)
        remote.send("step_until", "stepping", time_limit_s, [theirs], calls=calls)
        yield
    except ProfilerError:
        if remote.ready(0):  # Then the trial failed first, and py-spy only because of that.
            remote.receive()
        raise
    finally:
        os.close(theirs)
        os.close(ours)
    env_code += map(tuple, remote.receive())


def _usage(pids: list[int], seconds: float) -> breakdown.Usage:
    """Measured before py-spy starts, which would take CPU time from them."""
    start_s, before = time.monotonic(), proctree.thread_times(pids)
    time.sleep(seconds)
    after, elapsed_s = proctree.thread_times(pids), time.monotonic() - start_s
    return {key: (name, (cpu_s - before[key][1]) / elapsed_s) for key, (name, cpu_s) in after.items() if key in before}


def _record(harness: Harness, case: Case, folder: RunFolder, subfolder: str) -> Profile:
    """Two recordings. Native frames need each process paused, which makes the others seem to wait, so the
    shares come from one that pauses nothing, and the other only adds detail to the flame graph."""
    seconds, env_code, native = _seconds(harness.run, case), list[tuple[str, str]](), None
    with harness.open(case, harness.trial_spec(case, harness.run.plan.workloads[case.env].seed)) as remote:

        def on_wait() -> None:
            harness.tick()
            remote.trim_log()

        harness.build(case, remote)
        with _stepping(harness, case, remote, env_code):
            pids = remote.pids()
            usage = _usage(pids, max(_LEAST_USAGE_S, seconds / 6))
            crowded = sum(share for _, share in usage.values()) > harness.run.machine.budget.cpus - _SPY_CPUS
            rate = _IN_TURNS_RATE if crowded else max(_LEAST_RATE, min(_MOST_RATE, _SAMPLES_PER_S // len(pids)))
            plain = pyspy.record(pids, seconds * (1 + crowded), rate, "--nonblocking", on_wait, in_turns=crowded)
            # Native frames take seconds to record, so a run spares them where Python frames have something to show.
            if harness.run.command == "profile" or case.native:
                with suppress(ProfilerError):
                    rate = max(_LEAST_RATE, min(_MOST_NATIVE_RATE, _NATIVE_SAMPLES_PER_S // len(pids)))
                    native = pyspy.record(pids, math.ceil(seconds / 3), rate, "--native", on_wait)
        harness.close_envs(case, remote)
    pool = breakdown.pool_threads(usage, pids[0], case.workers) if case.native else []
    classifier = Classifier(env_code, steps_inline=bool(case.native) and not pool)
    samples, drawn = classifier.samples(plain, pids[0]), classifier.samples(native or [], pids[0])
    if not any(sample.role == CALLER for sample in samples):
        raise ProfilerError("py-spy never saw the step loop. Run: pip install --upgrade py-spy")
    has_native = any(sample.role == CALLER for sample in drawn)
    # Holding a trial still takes some 100 microseconds of a CPU, for which its other processes wait.
    brief = harness.run.facts[case.env].step_s * case.num_envs / case.workers < _BRIEF_CALL_S
    path = PurePath(subfolder, case.case_id)
    with suppress(OSError):  # Writing the file then says what is wrong.
        (folder.path / subfolder).mkdir(exist_ok=True)
    for ending, draw in ((".svg", flames.flame_graph), (".speedscope.json", flames.speedscope)):
        store.write_text(folder.path / f"{path}{ending}", draw(case.title, breakdown.reweighted(drawn, samples)))
    return Profile(*breakdown.summarise(samples, usage, pool), has_native, str(path), crowded and brief)
