"""Before anything is timed or written: meet each env, and rule out the cases that can't run."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vecbackends import registry
from vecbackends.process import system
from vecbackends.protocol import Api
from vecbench.errors import InputError
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import LIBRARY_TIMEOUT_S
from vecbench.measure.remote import Remote, RemoteError
from vecbench.model import Case, EnvFacts, Interface, Run, Status, grouped
from vecbench.plan import estimates
from vecbench.trial.probe import Probe
from vecbench.trial.server import Server

_LONGEST_LOOK_S = 3.0
_SLOW_BUILD_S = 3.0
"""An env that takes longer to build is not built a second time just to weigh it."""


def preflight(
    harness: Harness,
    on_mistake: Callable[[list[Case], InputError], None] | None = None,
    *,
    refuse_oversized: bool = False,
) -> None:
    """A fault of an env only rules out its own cases. A mistake in the suite raises, or goes to `on_mistake`.

    A case that can't fit in memory is skipped. With `refuse_oversized`, it is a mistake if the user chose its size.
    """
    run = harness.run
    for case in run.plan.cases:
        if case.start_method not in (None, *system.start_methods):
            reason = f"this system has no start method {case.start_method}. Use {system.start_methods[0]}."
            harness.rule_out([case], Status.SKIPPED, reason)
    for cases in grouped(run.plan.cases, lambda case: case.installation).values():
        note_interface(harness, cases[0])
        try:
            if missing := _missing(harness, cases[0]):
                harness.rule_out(cases, Status.SKIPPED, missing)
        except RemoteError as error:
            harness.fail(cases, error)
    for name, cases in grouped(run.plan.cases, lambda case: case.env).items():
        if not run.live(cases) and (name in run.facts or any(_has_fault(run, case) for case in cases)):
            continue  # A resumed run has nothing left to do for this env.
        harness.progress.begin(f"Trying {name}")
        try:
            _probe(harness, cases)
        except InputError as mistake:
            if on_mistake is None:
                raise
            on_mistake(cases, mistake)
        if facts := run.facts.get(name):
            unmatched = [case for case in cases if case.native and case.native not in facts.matches]
            harness.rule_out(
                unmatched, Status.SKIPPED, facts.no_match_reason or "it has no env that does this one's work."
            )
            _fit_vector_wrappers(harness, cases, facts)
    for cases in grouped(run.live(run.plan.cases), lambda case: case.installation).values():
        note_footprint(harness, cases)
    _respect_memory(harness, refuse_oversized)


def _fit_vector_wrappers(harness: Harness, cases: list[Case], facts: EnvFacts) -> None:
    if facts.vector_api:
        unfit = [case for case in cases if not case.ceiling and harness.backend(case).api != facts.vector_api]
        trainer = "Stable-Baselines3" if facts.vector_api == Api.SB3 else "Gymnasium"
        harness.rule_out(unfit, Status.SKIPPED, f"the vector wrappers need one of {trainer}'s vector envs.")
        for case in harness.run.live(cases):
            note_interface(harness, case)


def note_interface(harness: Harness, case: Case) -> None:
    backend = harness.backend(case)
    uses_torch = bool({"stable_baselines3", "torch"} & set(backend.imports))
    has_front = backend.sb3_front is not None
    front = next((name for name, place in registry.locations().items() if place == backend.sb3_front), None)
    harness.run.interfaces[case.backend] = Interface(
        backend.api, has_front, uses_torch, backend.resets_ahead, backend.caller_spins, front
    )


def note_footprint(harness: Harness, cases: list[Case]) -> None:
    """They share a backend and an interpreter."""
    try:
        footprint = harness.launchers.footprint(harness.runtime_of(cases[0]), harness.backend(cases[0]).imports)
    except RemoteError as error:
        harness.fail(cases, error)
    else:
        harness.run.footprints[cases[0].installation] = footprint


def _missing(harness: Harness, case: Case) -> str | None:
    if case.python and case.python not in harness.run.interpreters:
        return f"the interpreter {case.python} has not been built. Run: make rivals"
    if case.python is None and harness.runtime_of(case).python == sys.executable:
        return harness.backend(case).missing()
    with harness.launchers.warm(harness.runtime_of(case)) as remote:
        missing = remote.ask(Server.missing, "import", LIBRARY_TIMEOUT_S, harness.location(case))
    return f"in the interpreter {case.python}, {missing}" if missing and case.python else missing


def _has_fault(run: Run, case: Case) -> bool:
    failure = run.record(case).failure
    return failure is not None and failure.status.is_fault


def _probe(harness: Harness, cases: list[Case]) -> None:
    name = cases[0].env
    found: dict[str, Any] = {}
    # The env may be installed only where its cases run.
    place = min(harness.run.live(cases) or [replace(cases[0], python=None)], key=lambda case: case.python is not None)
    try:
        with harness.launchers.warm(harness.runtime_of(place)) as remote:
            _ask_about(harness, cases, remote, found)
    except RemoteError as error:
        if error.fault.kind == "input":
            named = repr(name) in error.fault.text
            raise InputError(error.fault.text if named else f"Env {name!r}: {error.fault.text}") from None
        if name in harness.run.facts:
            # Failing its cases would throw away the rounds that a resumed run has.
            raise InputError(f"Can't resume: {name} worked before, but not now: {diagnose(error)[1]}") from None
        harness.fail(cases, error, found.get("mask_hint"))
        return
    before = harness.run.facts[name].own_code if name in harness.run.facts else {}
    if edited := [module for module, digest in before.items() if found["own_code"].get(module, digest) != digest]:
        raise InputError(f"Can't resume: the module {edited[0]} has changed, so rounds would differ. Start a new run.")
    harness.run.facts[name] = EnvFacts(**found)


def _ask_about(harness: Harness, cases: list[Case], remote: Remote, found: dict[str, Any]) -> None:
    workload = harness.run.plan.workloads[cases[0].env]
    timeout_s, seconds = workload.timeout_s, min(max(workload.seconds, 0.05), 0.5)
    remote.ask(Server.become, "start-up", LIBRARY_TIMEOUT_S, Probe, workload.env, workload.seed)
    found |= remote.ask(Probe.load, "import", timeout_s) | {"import_s": remote.took_s}
    found |= remote.ask(Probe.build, "construction", timeout_s) | {"build_s": remote.took_s}
    found |= remote.ask(Probe.reset, "reset", timeout_s)
    found["build_s"] += remote.took_s
    most_s = 0 if harness.run.command == "gate" else _LONGEST_LOOK_S  # Its pairs meet the resets themselves.
    found |= remote.ask(Probe.step, "stepping", timeout_s + _LONGEST_LOOK_S, seconds, most_s)
    if workload.env.vector_wrappers:
        found |= remote.ask(Probe.meet_vector_wrappers, "import", LIBRARY_TIMEOUT_S)
    with suppress(RemoteError):  # The cases themselves will meet whatever goes wrong here.
        brief_s = min(timeout_s, 2 + 2 * found["build_s"])
        if max(case.num_envs for case in cases) > 1 and found["build_s"] < _SLOW_BUILD_S:
            found |= remote.ask(Probe.weigh, "construction", brief_s)
        remote.ask(Probe.close, "close", brief_s)


def _respect_memory(harness: Harness, refuse: bool) -> None:
    run, budget = harness.run, harness.run.machine.budget
    for case in run.live(run.plan.cases):
        if (needed_mb := estimates.memory_mb(run, case)) > budget.memory_mb:
            reason = (
                f"needs about {needed_mb:,.0f} MB, over the limit of {budget.memory_mb:,.0f} MB "
                f"({budget.memory_source}). Lower num_envs."
            )
            if refuse and run.plan.workloads[case.env].sizes_given:
                raise InputError(f"{case.env}: {case} {reason}")
            harness.rule_out([case], Status.SKIPPED, reason)
