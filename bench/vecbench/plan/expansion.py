"""Expands a suite into cases."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Backend, Workers
from vecbench import privacy
from vecbench.errors import InputError
from vecbench.model import Case, EnvDefinition, Plan, Workload, digest, limits, slug
from vecbench.model.settings import DEFAULTS, ENV_SETTINGS, Suite
from vecbench.plan.builtin import default_sizes, default_workers, swept_workers
from vecbench.plan.sources import overridden

Axes = tuple[str, int, dict[str, Any], int, int, str | None, float]
"""The fields of a `Case` from `backend` to `policy_ms`."""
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
    if backend.workers is not Workers.ANY:
        return [backend.fitted_workers(1, num_envs)]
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
    counts = _capped(wanted, num_envs)
    if backend.equal_shares:
        return sorted({backend.fitted_workers(count, num_envs) for count in counts})
    return counts


def _batches(backend: Backend, num_envs: int, settings: dict[str, Any]) -> list[dict[str, int]]:
    """The options that the axis `batch_size` stands for. The default is the largest divisor up to a half."""
    if backend.lockstep:
        return [{}]
    factor = next((size for size in range(2, math.isqrt(num_envs) + 1) if num_envs % size == 0), num_envs)
    return [{"batch_size": size} for size in _capped(settings.get("batch_size", [num_envs // factor]), num_envs)]


def _installations(
    names: list[str], interpreters: list[str], differing: Collection[str]
) -> list[tuple[str, str | None]]:
    """Each backend with its interpreter. One that @ sends to other versions gets a plain loop beside it there."""
    asked = [(backend, python or None) for backend, _, python in (name.partition("@") for name in names)]
    for _, python in asked:
        if python and python not in interpreters:
            raise InputError(f"No interpreter goes by {python!r}. Add --python {python}=PATH.")
    chosen = list(dict.fromkeys(python for _, python in asked if python))
    for_all = [None] if chosen else [None, *interpreters]
    found = [(backend, own) for backend, python in asked for own in ([python] if python else for_all)]
    if compared := [python for python in chosen if python in differing]:
        found += [pair for python in (None, *compared) if (pair := (registry.PLAIN_LOOP_NAME, python)) not in found]
    return found


def _env_digest(env: EnvDefinition) -> str:
    """Even a digest would let a short secret be guessed."""
    return digest(privacy.hide_values(env.identity))


def make_case(env: EnvDefinition, axes: Axes, python: str | None = None, env_digest: str | None = None) -> Case:
    name, copy, options, num_envs, workers, *rest = axes
    backend, shown = registry.get(name), (name, copy, privacy.hide_values(options), num_envs, workers, *rest)
    identity = [env_digest or _env_digest(env), *shown, *([python] if python else [])]
    case_id = f"{slug(env.name)}_{slug(name)}_n{num_envs}_w{workers}_{digest(identity)}"
    return Case(case_id, env.name, *axes, backend.ceiling, backend.native, python)


def _cases(env: EnvDefinition, given: dict[str, Any], cpus: int, differing: Collection[str]) -> Iterator[Case]:
    copies, env_digest = Counter[tuple[str, str | None]](), _env_digest(env)
    shared: dict[str, Any] = given | {axis: sorted(set(given[axis])) for axis in _NUMERIC_AXES if axis in given}
    for name, python in _installations(shared["backends"], list(shared.get("python", ())), differing):
        copies[name, python] += 1
        own_workers = shared.get("backend_workers", {}).get(name)
        settings = overridden(shared, {"workers": sorted(set(own_workers))}) if own_workers else shared
        backend, options = registry.get(name), settings["backend_kwargs"].get(name, {})
        methods = list(dict.fromkeys(settings["start_method"])) if backend.has_start_method else [None]
        for policy_ms, num_envs in itertools.product(settings["policy_ms"], settings["num_envs"]):
            counts, batches = _worker_counts(backend, num_envs, settings, cpus), _batches(backend, num_envs, settings)
            for workers, method, batch in itertools.product(counts, methods, batches):
                axes = (name, copies[name, python], options | batch, num_envs, workers, method, policy_ms)
                yield make_case(env, axes, python, env_digest)


def _definitions(entries: list[dict[str, Any]]) -> list[EnvDefinition]:
    """Unnamed envs go by their id, and by their options too where the id alone is taken twice."""
    uses = Counter(entry.get("name", entry["id"]) for entry in entries)
    found: dict[str, EnvDefinition] = {}
    for entry in entries:
        name = entry.get("name", entry["id"])
        details = [entry[key] for key in ENV_SETTINGS]
        if "name" not in entry and uses[name] > 1:
            name = f"{name} {EnvDefinition(name, name, *details).options}".strip()
        if name in found:
            raise InputError(f"Two envs go by {name!r}. Drop one, or give each its own name.")
        found[name] = EnvDefinition(name, entry["id"], *details)
    names = privacy.distinct(map(privacy.hide, found))
    return [replace(env, name=name) for env, name in zip(found.values(), names, strict=True)]


def make_plan(suite: Suite, cpus: int, defaults: Mapping[str, Any] = {}, differing: Collection[str] = ()) -> Plan:
    """`differing` names the interpreters that have other versions than the runner's."""
    privacy.learn(suite.given())
    shared = overridden({**DEFAULTS, "start_method": [system.start_methods[0]], **defaults}, suite.given())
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
            trains=settings["train"] == "ppo",
        )
        cases += itertools.islice(_cases(env, settings, cpus, differing), limits.MAX_CASES + 1 - len(cases))
        if len(cases) > limits.MAX_CASES:
            raise InputError(
                f"The suite is over the limit of {limits.MAX_CASES:,} cases. Shorten an axis, or split the suite."
            )
    interleave, given = suite.interleave is not False, [defaults, suite.given(), *suite.given()["envs"]]
    adapts = interleave and not any("rounds" in each or "seconds" in each for each in given)
    return Plan(workloads, cases, interleave, suite.budget, adapts)
