"""Start-up time and memory as the user's own script would see them."""

import time

from vecbackends.process import system
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import BUILD_PHASES, Harness
from vecbench.measure.remote import RemoteError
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
    record, timeout_s = harness.run.record(case), harness.timeout_s(case)
    spec = harness.trial_spec(case, harness.run.plan.workloads[case.env].seed, warm=False)
    try:
        start_s = time.perf_counter()
        with harness.open(case, spec) as remote:
            phases_s = {"interpreter": time.perf_counter() - start_s}
            for command, phase in BUILD_PHASES.items():
                remote.ask(command, phase, harness.phase_timeout_s(case, command, warm=False))
                phases_s[phase] = remote.took_s
            remote.ask("prepare", "choice of actions", timeout_s)
            time_limit_s = timeout_s + _SETTLING_CALLS * case.policy_ms / 1000
            began_s, ended_s = remote.ask("warm_up", "the first step", time_limit_s, calls=1)
            phases_s["first step"] = ended_s - began_s
            remote.ask("warm_up", "the warm-up steps", time_limit_s, calls=_SETTLING_CALLS)
            memory_mb = sum(system.memory_mb(pid, "proportional") for pid in remote.pids())
            harness.close_envs(case, remote)
        record.cold = ColdStart({phase: round(took_s, 6) for phase, took_s in phases_s.items()}, round(memory_mb, 1))
    except RemoteError as error:
        if error.kind == "timeout":
            record.warn(f"no start-up time or memory: a cold start stopped {diagnose(error)[1].rstrip('.')}")
        else:
            harness.fail([case], error)
    record.cold_tried = True
