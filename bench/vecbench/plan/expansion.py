"""Expands a suite into cases."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from vecbackends import registry
from vecbackends.protocol import Backend, Workers
from vecbench.errors import InputError
from vecbench.model import Case, EnvDefinition, Plan, Workload, digest, limits, slug
from vecbench.model.settings import DEFAULTS, Suite
from vecbench.plan.builtin import default_sizes, default_workers, swept_workers
from vecbench.plan.sources import overridden

_NUMERIC_AXES = ("num_envs", "workers", "envs_per_worker", "batch_size", "policy_ms")


def _capped(counts: list[int], most: int) -> list[int]:
    """Each distinct `min(count, most)` of sorted, distinct counts. The time doesn't depend on how many are over."""
    below = bisect.bisect_left(counts, most)
    return counts[:below] + ([most] if below < len(counts) else [])


def _workers_for_shares(shares: list[int], num_envs: int) -> list[int]:
    """Each distinct number of workers that sorted numbers of envs a worker give."""
    found, index = [], 0
    while index < len(shares):
        found.append(workers := math.ceil(num_envs / shares[index]))
        index = bisect.bisect_left(shares, num_envs / (workers - 1)) if workers > 1 else len(shares)
    return found[::-1]


def _worker_counts(backend: Backend, num_envs: int, settings: dict[str, Any], cpus: int) -> list[int]:
    if backend.workers is Workers.ONE:
        return [1]
    if backend.workers is Workers.PER_ENV:
        return [num_envs]
    is_largest = num_envs == settings["num_envs"][-1]
    if "envs_per_worker" in settings:
        wanted = _workers_for_shares(settings["envs_per_worker"], num_envs)
    elif "workers" in settings:
        wanted = settings["workers"]
    elif not settings["full_grid"]:
        wanted = swept_workers(min(cpus, num_envs)) if is_largest else [cpus]
    else:
        # One process an env is the ceiling for an env that waits rather than computes.
        wanted = sorted({cpus, num_envs}) if backend.ceiling else default_workers(cpus)
    if backend.ceiling and not settings["full_grid"]:
        wanted = wanted[-1:] if is_largest else []
    return _capped(wanted, num_envs)


def _batches(backend: Backend, num_envs: int, settings: dict[str, Any]) -> list[dict[str, int]]:
    """The options that the axis `batch_size` stands for. The default is the largest divisor up to a half."""
    if backend.lockstep:
        return [{}]
    factor = next((size for size in range(2, math.isqrt(num_envs) + 1) if num_envs % size == 0), num_envs)
    return [{"batch_size": size} for size in _capped(settings.get("batch_size", [num_envs // factor]), num_envs)]


def _cases(env: EnvDefinition, given: dict[str, Any], cpus: int) -> Iterator[Case]:
    copies: Counter[str] = Counter()
    settings: dict[str, Any] = given | {axis: sorted(set(given[axis])) for axis in _NUMERIC_AXES if axis in given}
    identity = digest(asdict(env))
    for name in settings["backends"]:
        copies[name] += 1
        backend, options = registry.get(name), settings["backend_kwargs"].get(name, {})
        methods = list(dict.fromkeys(settings["start_method"])) if backend.has_start_method else [None]
        for policy_ms, num_envs in itertools.product(settings["policy_ms"], settings["num_envs"]):
            counts, batches = _worker_counts(backend, num_envs, settings, cpus), _batches(backend, num_envs, settings)
            for workers, method, batch in itertools.product(counts, methods, batches):
                axes = (name, copies[name], options | batch, num_envs, workers, method, policy_ms)
                case_id = f"{slug(env.name)}_{slug(name)}_n{num_envs}_w{workers}_{digest([identity, *axes])}"
                yield Case(case_id, env.name, *axes, backend.ceiling, backend.native)


def _definitions(entries: list[dict[str, Any]]) -> list[EnvDefinition]:
    """Unnamed envs go by their id, and by their options too where the id alone is taken twice."""
    uses = Counter(entry.get("name", entry["id"]) for entry in entries)
    found: dict[str, EnvDefinition] = {}
    for entry in entries:
        name, details = entry.get("name", entry["id"]), (entry["kwargs"], entry["wrappers"], entry["actions"])
        if "name" not in entry and uses[name] > 1:
            name = f"{name} {EnvDefinition(name, name, *details).options}".strip()
        if name in found:
            raise InputError(f"Two envs go by {name!r}. Drop one, or give each its own name.")
        found[name] = EnvDefinition(name, entry["id"], *details)
    return list(found.values())


def make_plan(suite: Suite, cpus: int, defaults: Mapping[str, Any] = {}) -> Plan:
    shared = overridden({**DEFAULTS, **defaults}, suite.given())
    entries = [overridden(shared, entry) for entry in shared.pop("envs")]
    workloads, cases = {}, list[Case]()
    for env, settings in zip(_definitions(entries), entries, strict=True):
        sizes_given = "num_envs" in settings
        sizes = settings.setdefault("num_envs", default_sizes(cpus))
        workloads[env.name] = Workload(
            env=env,
            seconds=settings["seconds"],
            rounds=settings["rounds"],
            timeout_s=settings["timeout"],
            seed=settings["seed"],
            threads=settings["threads"],
            cold_num_envs=sorted(set(settings.get("cold_num_envs", sizes if sizes_given else sizes[1:2]))),
            sizes_given=sizes_given,
            profiled_num_envs=sorted(set(sizes if settings["profile"] is True else settings["profile"] or ())),
        )
        cases += itertools.islice(_cases(env, settings, cpus), limits.MAX_CASES + 1 - len(cases))
        if len(cases) > limits.MAX_CASES:
            raise InputError(
                f"The suite is over the limit of {limits.MAX_CASES:,} cases. Shorten an axis, or split the suite."
            )
    interleave, given = suite.interleave is not False, [defaults, suite.given(), *suite.given()["envs"]]
    adapts = interleave and not any("rounds" in each or "seconds" in each for each in given)
    return Plan(workloads, cases, interleave, suite.budget, adapts)
