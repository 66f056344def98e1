"""After a regression, has py-spy watch each side repeat the start of the first pair."""

import math
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from vecbench import privacy
from vecbench.commands.gate.evidence import Evidence
from vecbench.commands.gate.records import GateRun
from vecbench.commands.gate.sides import Sides
from vecbench.envs import redirect
from vecbench.host import kernel
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness, OutOfTimeError
from vecbench.measure.profiling import blame, flames, pyspy
from vecbench.measure.profiling.activities import CALLER, Classifier
from vecbench.measure.profiling.pyspy import ProfilerError
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import Activity, Case
from vecbench.storage import store
from vecbench.trial.session import Session

_SECONDS = 3.0
_HARNESS = Path(privacy.__file__).resolve().parent
_MOST_CASES = 5
_NOT_PROFILED = f"only the {_MOST_CASES} cases that lost most are profiled."


def _own_file(roots: Sequence[Path], file: str) -> str | None:
    """From the root that it lies in. Both sides share the harness, which is no part of the code under test."""
    path = Path(file).resolve()
    if not path.is_file() or redirect.is_installed(path) or path.is_relative_to(_HARNESS):
        return None
    return next((path.relative_to(root).as_posix() for root in roots if path.is_relative_to(root)), None)


def _record(harness: Harness, case: Case, calls: int, step_s: float, roots: list[Path]) -> blame.Recording:
    spec = harness.trial_spec(case, harness.run.plan.workloads[case.env].seed_of(0))
    with RunningTrial(harness, case, spec).built() as trial:
        trial.untimed_calls(1, "the first step")
        trial.call_s, pids = step_s * case.num_envs, trial.process.pids()
        limit_s = 2 * trial.time_limit_s(calls)
        work = pyspy.Work(
            lambda: trial.process.send(Session.warm_up, "stepping", limit_s, calls), lambda: trial.process.ready(0)
        )
        crowded = case.workers + (len(kernel.thread_times(pids)) > 1) >= harness.run.machine.budget.cpus
        try:
            stacks, independent_per_s = pyspy.watch(pids, math.ceil(limit_s), work, harness.tick, crowded=crowded)
        except ProfilerError:
            trial.process.settle()
            raise
        trial.process.receive()
        samples = Classifier(trial.process.ask(Session.env_code, "construction", trial.timeout_s)).samples(
            stacks, pids[0]
        )
    if not (moments := sum(sample.stack.count for sample in samples if sample.role == CALLER)):
        raise ProfilerError("py-spy never saw the step loop.")
    working = [sample.stack for sample in samples if sample.activity is not Activity.WAITING]
    independent = min(moments, independent_per_s * calls * trial.call_s)
    return blame.Recording(working, moments, independent, step_s, cache(partial(_own_file, roots)))


def find_causes(harness: Harness, run: GateRun, sides: Sides, folder: Path) -> None:
    """Whatever goes wrong here, the verdicts stand."""
    slower = [(*own, evidence) for own in run.live_pairs() if (evidence := Evidence(run, *own)).is_slower]
    # Between two environments, it is the libraries that are under test.
    roots = [sides.tree.resolve(), sides.repository.root] if sides.tree and sides.repository else []
    for place, (case, twin, pairing, evidence) in enumerate(sorted(slower, key=lambda own: own[3].estimate[0].value)):
        record, life, turns = run.record(case), evidence.lives[0], evidence.settled_turns(_SECONDS)
        try:
            if obstacle := pyspy.obstacle() or (place >= _MOST_CASES and _NOT_PROFILED):
                raise ProfilerError(obstacle)
            if case.ceiling:
                raise ProfilerError("the ceiling can't be profiled. Gate gym-sync for that.")
            harness.progress.begin(f"Profiling both sides: {case.env}")
            base, candidate = (
                _record(harness, side, life.calls[turns], step_s, [] if sides.has_own_python else roots)
                for side, step_s in zip((twin, case), life.step_s(turns), strict=True)
            )
        except ProfilerError as error:
            record.profile_error = str(error)
        except RemoteError as error:
            record.profile_error = f"a side failed under py-spy {diagnose(error)[1]}"
        except OutOfTimeError:
            record.profile_error = "the budget ran out before both sides were profiled. Raise --budget."
        else:
            pairing.slowdowns = blame.slowdowns(base, candidate)
            picture = flames.differential(privacy.hide(case.title), base, candidate)
            store.write_text(folder / f"{case.case_id}.svg", privacy.hide_home(picture, "~"))
