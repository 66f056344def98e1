"""Start-up time and memory as the user's own script would see them."""

import time

from vecbench.host.systems import host
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import Case, ColdStart, Run
from vecbench.plan import estimates

_SETTLING_CALLS = 2


def due(run: Run) -> list[Case]:
    return [
        case
        for case in run.live(run.plan.cases)
        if case.num_envs in run.plan.workloads[case.env].cold_num_envs
        and not (case.ceiling or run.record(case).cold_tried)
    ]


def measure(harness: Harness, case: Case) -> None:
    """One trial in a new interpreter, with no launcher alive to share its pages."""
    harness.launchers.close()
    harness.progress.begin(f"Start-up and memory: {case.env}", estimates.setup_s(harness.run, case, warm=False))
    record = harness.run.record(case)
    spec = harness.trial_spec(case, harness.run.plan.workloads[case.env].seed, warm=False)
    try:
        start_s = time.perf_counter()
        trial = RunningTrial(harness, case, spec)
        phases_s = {"interpreter": time.perf_counter() - start_s}
        with trial.built():
            phases_s |= {phase: trial.phases_s[phase] for phase in ("import", "construction", "reset")}
            phases_s["first step"] = trial.untimed_calls(1, "the first step")
            trial.untimed_calls(_SETTLING_CALLS)
            memory_mb = sum(host.memory_mb(pid, "proportional") for pid in trial.process.pids())
        record.cold = ColdStart({phase: round(took_s, 6) for phase, took_s in phases_s.items()}, round(memory_mb, 1))
    except RemoteError as error:
        if error.fault.kind == "timeout":
            record.warn(f"no start-up time or memory: a cold start stopped {diagnose(error)[1].rstrip('.')}")
        else:
            harness.fail([case], error)
    record.cold_tried = True
