"""Checks EnvPool against the Python env for every id that both it and a family have: `make equal_work`.

results/studies/envpool.md holds the findings. Nothing is timed, so other work may run meanwhile.
"""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

import envpool
import gymnasium as gym

import parts
from vecbackends.protocol import UnsupportedError
from vecbench.commands.verify import verify_backends
from vecbench.envs.families import FAMILIES
from vecbench.measure.progress import Progress
from vecbench.model import grouped

_IDS_PER_JOB, _MOST_NAMED = 12, 12


def shared_ids() -> dict[str, str]:
    """Each id with its family."""
    for family in FAMILIES:
        for module in family.imports:
            import_module(module)
    tasks, found = {task.lower() for task in envpool.list_all_envs()}, {}
    for spec in gym.registry.values():
        if own := next((family for family in FAMILIES if family.has(spec)), None):
            try:
                if own.matches(spec, {})["envpool"].task_id.lower() in tasks:
                    found[spec.id] = own.name
            except UnsupportedError:
                continue
    return found


def findings(ids: list[str]) -> dict[str, str]:
    """What `vecbench verify` says of each."""
    run, found = verify_backends({"envs": ids, "backends": "envpool-native"}, Progress()), {}
    for case in run.plan.cases:
        record = run.record(case)
        found[case.env] = f"{record.failure.status}: {record.failure.reason}" if record.failure else record.check or ""
    return found


def all_ids() -> parts.Rows:
    """Each finding, with the ids that it holds for."""
    families = shared_ids()
    ids = list(families)
    jobs = [ids[start : start + _IDS_PER_JOB] for start in range(0, len(ids), _IDS_PER_JOB)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        found = {name: text for own in pool.map(findings, jobs) for name, text in own.items()}
    rows = grouped(ids, lambda name: (families[name], re.sub(r", or to the first episode's end$", "", found[name])))
    for (family, finding), own in rows.items():
        names = ", ".join(own) if len(own) <= _MOST_NAMED else f"{len(own)} ids, such as {own[0]}"
        yield {"Family": f"`{family}`", "Ids": names, "Finding": finding}


if __name__ == "__main__":
    parts.main(all_ids)
