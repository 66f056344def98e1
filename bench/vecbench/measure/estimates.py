"""Rough forecasts of time and memory, from what preflight saw. They plan the work and are never results."""

from vecbench.model.records import Run
from vecbench.plan.cases import Case

_FORK_MB = 12
_OBSERVATION_COPIES = 4


def imports_in_workers(case: Case, warm: bool) -> bool:
    return case.start_method == "spawn" or (case.start_method == "forkserver" and not warm)


def _at_once(run: Run, case: Case) -> float:
    return min(case.workers, run.machine.budget.cpus)


def memory_mb(run: Run, case: Case, *, warm: bool = False) -> float:
    """As in the user's own script, or, if `warm`, on top of the launcher that it is forked from."""
    facts, libraries = run.facts[case.env], run.footprints[case.backend]
    own_import_mb = 0 if warm and facts.forkable else facts.import_mb
    caller_mb = (2 * _FORK_MB if warm else libraries.total_mb) + own_import_mb
    envs_mb = case.num_envs * (max(facts.env_mb, 0) + _OBSERVATION_COPIES * facts.obs_bytes / 2**20)
    worker_mb = 0.0
    if imports_in_workers(case, warm):
        worker_mb = libraries.private_mb + facts.import_mb
    elif case.start_method or case.ceiling:
        worker_mb = _FORK_MB + (0 if case.start_method == "fork" else own_import_mb)
    return caller_mb + envs_mb + case.workers * worker_mb


def setup_s(run: Run, case: Case, *, warm: bool) -> float:
    facts, libraries = run.facts[case.env], run.footprints[case.backend]
    env_import_s = 0 if warm and facts.forkable else facts.import_s
    worker_s = 0.0
    if imports_in_workers(case, warm):
        worker_s = libraries.import_s + facts.import_s
    elif case.start_method or case.ceiling:
        worker_s = 0.03 + env_import_s
    shared_s = (case.num_envs * facts.build_s + case.workers * worker_s) / _at_once(run, case)
    return 0.1 + env_import_s + shared_s + (0 if warm else libraries.import_s)


def trial_s(run: Run, case: Case, seconds: float) -> float:
    call_s = case.num_envs * run.facts[case.env].step_s / _at_once(run, case) + case.policy_ms / 1000
    return setup_s(run, case, warm=True) + max(1.15 * seconds + 0.05, 3 * call_s)


def launchers_s(run: Run) -> float:
    """A round's imports, which backends mostly share."""
    return max((footprint.import_s for footprint in run.footprints.values()), default=0)
