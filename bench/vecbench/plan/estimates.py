"""Rough forecasts of time and memory, from what preflight saw. They plan the work and are never results."""

from vecbench.model import Case, Run

_FORK_MB = 12
_OBSERVATION_COPIES = 4
_MOST_WAITING_BUILDS = 32
_AROUND_TURNS_S = 0.08
"""What a trial spends alone on its warm-up, on counting and on closing."""


def imports_in_workers(run: Run, case: Case, warm: bool) -> bool:
    if not run.machine.has_launchers:
        return case.ceiling or case.start_method in ("spawn", "forkserver")
    return case.start_method == "spawn" or (case.start_method == "forkserver" and not warm)


def _at_once(run: Run, case: Case, waits: bool) -> float:
    """How many of the case's envs make progress at the same time."""
    return case.workers if waits else min(case.workers, run.machine.budget.cpus)


def builds_at_once(run: Run, env: str) -> int:
    """How many trials may be built side by side."""
    cpus = run.machine.budget.whole_cpus
    return max(cpus, _MOST_WAITING_BUILDS) if run.facts[env].build_waits else cpus


def memory_mb(run: Run, case: Case, *, warm: bool = False) -> float:
    """As in the user's own script, or, if `warm`, on top of the launcher that it is forked from."""
    facts, libraries = run.facts[case.env], run.footprints[case.installation]
    warm = warm and run.machine.has_launchers
    own_import_mb = 0 if warm and facts.forkable else facts.import_mb
    caller_mb = (2 * _FORK_MB if warm else libraries.total_mb) + own_import_mb
    copies = 1 + run.interfaces[case.backend].keeps_spares
    envs_mb = case.num_envs * (copies * max(facts.env_mb, 0) + _OBSERVATION_COPIES * facts.obs_bytes / 2**20)
    worker_mb = 0.0
    if imports_in_workers(run, case, warm):
        worker_mb = libraries.private_mb + facts.import_mb
    elif case.start_method or case.ceiling:
        worker_mb = _FORK_MB + (0 if case.start_method == "fork" else own_import_mb)
    return caller_mb + envs_mb + case.workers * worker_mb


def setup_s(run: Run, case: Case, *, warm: bool) -> float:
    facts, libraries = run.facts[case.env], run.footprints[case.installation]
    warm = warm and run.machine.has_launchers
    env_import_s = 0 if warm and facts.forkable else facts.import_s
    worker_s = 0.0
    if imports_in_workers(run, case, warm):
        worker_s = libraries.import_s + facts.import_s
    elif case.start_method or case.ceiling:
        worker_s = 0.03 + env_import_s
    envs_s = case.num_envs * facts.build_s / _at_once(run, case, facts.build_waits)
    workers_s = case.workers * worker_s / _at_once(run, case, waits=False)
    return 0.1 + env_import_s + envs_s + workers_s + (0 if warm else libraries.import_s)


def call_s(run: Run, case: Case) -> float:
    """One call for all its envs, from the latest trial if there is one."""
    if trials := run.record(case).trials:
        return sum(trials[-1].slices.elapsed_s) / sum(trials[-1].slices.calls)
    facts = run.facts[case.env]
    return case.num_envs * facts.step_s / _at_once(run, case, facts.step_waits) + case.policy_ms / 1000


def group_setup_s(run: Run, cases: list[Case]) -> float:
    """All but the turns, for cases of one env that are built side by side, warmed up one by one, and replayed."""
    if not cases:
        return 0.0
    facts = run.facts[cases[0].env]
    each_s, work_s = [], 0.0
    for case in cases:
        if trials := run.record(case).trials:  # It was built beside others, so this counts each builder's time.
            each_s.append(sum(trials[-1].phases_s.get(phase, 0) for phase in ("import", "construction", "reset")))
            work_s += each_s[-1]
        else:
            each_s.append(setup_s(run, case, warm=True))
            work_s += each_s[-1] * (1 if facts.build_waits else _at_once(run, case, waits=False))
    building_s = max(*each_s, work_s / builds_at_once(run, cases[0].env))
    resets_s = sum(case.num_envs * facts.reset_s / _at_once(run, case, facts.step_waits) for case in cases)
    replay_s = _AROUND_TURNS_S + facts.build_s + (0 if facts.forkable else facts.import_s)
    return building_s + resets_s + replay_s + sum(_AROUND_TURNS_S + call_s(run, case) for case in cases)


def trials_s(run: Run, cases: list[Case]) -> float:
    """For one trial of each case, of its env's `seconds`."""
    turns_s = (max(1.3 * run.plan.workloads[case.env].seconds + 0.05, 3 * call_s(run, case)) for case in cases)
    return sum(turns_s) + sum(setup_s(run, case, warm=True) for case in cases)


def launchers_s(run: Run) -> float:
    """A round's imports, which backends mostly share."""
    footprints = run.footprints.values() if run.machine.has_launchers else ()
    return max((footprint.import_s for footprint in footprints), default=0)
