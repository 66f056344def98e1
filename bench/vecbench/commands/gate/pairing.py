"""Gives each case a twin in the base, and settles before any timing which pairs can't be compared."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vecbench.commands.gate.provenance import SETUP_HINT, Provenance, Settled
from vecbench.commands.gate.records import GateRun, Pairing
from vecbench.commands.gate.sides import Sides
from vecbench.errors import InputError
from vecbench.measure import checks, runner
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Runtime
from vecbench.measure.preflight import preflight
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import Case, CaseRecord, Run, Status, grouped
from vecbench.plan import estimates
from vecbench.stats.sequential import Verdict
from vecbench.trial.origins import Origins


def add_twins(run: Run, tolerances: Mapping[str, tuple[float, float]]) -> dict[str, Pairing]:
    """`tolerances` has each case's for a loss and for a leak.

    The base's envs get names of their own, since they may differ in all that a run learns about an env.
    """
    plan, pairings, suffix = run.plan, {}, " (base)"
    while any(name + suffix in plan.workloads for name in plan.workloads):
        suffix += "'"
    plan.workloads.update(
        {name + suffix: replace(workload, is_baseline=True) for name, workload in plan.workloads.items()}
    )
    for case in list(plan.cases):
        twin = replace(case, case_id=f"{case.case_id}_base", env=case.env + suffix)
        plan.cases.append(twin)
        run.records[twin.case_id] = CaseRecord()
        loss, leak = tolerances[case.case_id]
        pairings[case.case_id] = Pairing(twin.case_id, loss, leak_tolerance=leak)
    return pairings


def dropped_cases(
    run: Run, sides: Sides, source: str | None, flags: Mapping[str, Any], defaults: Mapping[str, Any]
) -> list[Case]:
    """Deleting a case from the suite file must not be a way to hide its regression."""
    earlier = sides.in_base(Path(source).expanduser()) if source and run.suite_folder else None
    if earlier is None:
        return []
    try:
        cases = runner.new_run(earlier, flags, run.command, defaults).plan.cases
    except InputError:
        run.warn("The base's version of the suite file can't be read, so cases dropped from it are not noticed.")
        return []
    kept = {case.place for case in run.own_cases}
    return [case for case in cases if case.place not in kept]


class Pairer:
    """Its `runtime_of` is the harness's."""

    def __init__(self, run: GateRun, sides: Sides) -> None:
        self._run, self._sides = run, sides
        self._twins = {twin.case_id for _, twin, _ in run.pairs()}
        self._on_new_adapters: set[str] = set()
        self._mistakes: dict[str, InputError] = {}
        self._provenance = None
        if sides.repository and sides.commit and sides.tree:
            self._provenance = Provenance(sides.repository, sides.commit, sides.tree)

    def runtime_of(self, case: Case) -> Runtime:
        threads = self._run.plan.workloads[case.env].threads
        if case.case_id not in self._twins:
            return self._sides.candidate(threads)
        return self._sides.base(threads, own_adapters=case.case_id not in self._on_new_adapters)

    def settle(self, harness: Harness) -> None:
        """Raises `InputError` for an env that neither side knows, and for a side that runs an installed copy."""
        run = self._run

        def note_mistake(cases: list[Case], mistake: InputError) -> None:
            self._mistakes[cases[0].env] = mistake
            harness.rule_out(cases, Status.SKIPPED, str(mistake))

        preflight(harness, note_mistake)
        for case, twin, _ in run.pairs():
            if case.env in self._mistakes and twin.env not in run.facts:
                raise self._mistakes[case.env]
        checks.check_all(harness)
        if self._sides.protocol_changed:
            self._retry_on_new_adapters(harness)
        alike = grouped(run.pairs(), lambda pair: (pair[0].env, pair[0].backend, pair[0].start_method))
        for group in alike.values():
            live = [(case, twin) for case, twin, _ in group if run.live([case, twin]) == [case, twin]]
            same = self._sameness(harness, *live[0]) if live else None
            for case, twin, pairing in group:
                if outcome := self._unpaired(case, twin) or same:
                    pairing.settled, pairing.reason = outcome
                    harness.rule_out([case, twin], Status.SKIPPED, f"not compared: {pairing.reason}")

    def _retry_on_new_adapters(self, harness: Harness) -> None:
        """Adapters are written against the protocol. The vector envs under them are not, and can be compared."""
        for case, twin, _ in self._run.pairs():
            if self._run.live([case, twin]) == [case] and twin.env in self._run.facts:
                self._on_new_adapters.add(twin.case_id)
                self._run.records[twin.case_id] = CaseRecord()
        checks.check_all(harness)
        if any(self._run.records[case_id].failure is None for case_id in self._on_new_adapters):
            self._run.warn(
                "The base's adapters don't fit the changed protocol, so both sides use the candidate's, "
                "and only the vector envs under them are compared."
            )

    def _unpaired(self, case: Case, twin: Case) -> Settled | None:
        ours, theirs = self._run.record(case).failure, self._run.record(twin).failure
        if ours and ours.status.is_fault:
            return Verdict.BROKEN, f"the candidate fails: {ours.reason}"
        if ours and theirs:
            return Verdict.SKIPPED, ours.reason
        if ours:
            return Verdict.LOST, f"the base runs it, and the candidate can't: {ours.reason}"
        if theirs is None:
            return self._when_too_large(case, twin)
        if theirs.lacking and self._provenance:
            return self._provenance.when_base_lacks(theirs.lacking)
        if not self._provenance:
            hint = "Install what it needs in the other environment."
        elif twin.env in self._mistakes:
            hint = "If its factory was renamed, name one in a new top-level file that can call either."
        else:
            hint = SETUP_HINT
        reason = theirs.reason.replace(twin.env, case.env)
        return Verdict.NO_BASELINE, f"it was not compared, since the base can't run it: {reason} {hint}"

    def _when_too_large(self, case: Case, twin: Case) -> Settled | None:
        needed_mb = sum(estimates.memory_mb(self._run, side, warm=True) for side in (case, twin))
        if needed_mb <= (limit_mb := self._run.machine.budget.memory_mb):
            return None
        return Verdict.NO_BASELINE, (
            f"it was not compared, since both sides together need about {needed_mb:,.0f} MB, "
            f"over the limit of {limit_mb:,.0f} MB. Lower num_envs."
        )

    def _origins(self, harness: Harness, case: Case) -> Origins:
        small = replace(checks.small_case([case]), ceiling=False)
        with RunningTrial(harness, small, harness.trial_spec(small, 0)).built() as trial:
            return trial.origins()

    def _sameness(self, harness: Harness, case: Case, twin: Case) -> Settled | None:
        """Why comparing the two sides would compare a thing with itself, if it would."""
        if (provenance := self._provenance) is None:
            return None
        found = []
        for name, side in (("candidate", case), ("base", twin)):
            try:
                found.append(self._origins(harness, side))
            except RemoteError as error:
                harness.fail([side], error)
                return self._unpaired(case, twin)
            provenance.require_no_installed_copy(name, found[-1])
        ours, theirs = found
        if twin.case_id in self._on_new_adapters and not provenance.uses_base_tree(theirs):
            return Verdict.SKIPPED, "only its adapter is in this repository, and the protocol has changed."
        return provenance.judge(ours, theirs, environments_differ=self._sides.has_own_python)
