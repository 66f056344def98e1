"""Checks that each backend does the work of a plain loop over the Python envs, before it is timed."""

from dataclasses import replace
from typing import Any

from vecbackends import registry
from vecbackends.protocol import NativeTask
from vecbench.measure.agreement import shape_difference, step_difference
from vecbench.measure.harness import Harness
from vecbench.measure.launchers import Launchers
from vecbench.measure.remote import RemoteError
from vecbench.measure.running_trial import RunningTrial
from vecbench.model import NOT_REPEATABLE, Case, EnvFacts, Run, Status, counted, grouped
from vecbench.plan import estimates
from vecbench.trial.spec import TrialSpec
from vecbench.trial.trace import Flaw, Trace

MOST_ENVS = 5
_FEWEST_STEPS = 12
_ROUNDING = 1e-6


class _WrongOutputError(Exception):
    pass


def _sound(found: Trace | Flaw) -> Trace:
    if isinstance(found, Flaw):
        raise _WrongOutputError(found)
    return found


def _unchecked(run: Run) -> list[list[Case]]:
    """Cases that one check stands for."""
    waiting = [case for case in run.live(run.plan.cases) if run.record(case).check is None]
    return list(grouped(waiting, lambda case: (case.env, case.installation, case.start_method)).values())


def small_case(cases: list[Case]) -> Case:
    """The smallest case that has several envs, with its most workers, cut down to a few envs."""
    case = min(cases, key=lambda case: (case.num_envs == 1, case.num_envs, -case.workers))
    backend, options = registry.get(case.backend), dict(case.backend_options)
    num_envs = min(case.num_envs, MOST_ENVS - (backend.equal_shares or backend.tells_env_ids))
    workers = backend.fitted_workers(min(case.workers, num_envs), num_envs)
    # Rows that don't say which env they are from can be compared only in lockstep.
    if options.pop("batch_size", case.num_envs) < case.num_envs and backend.tells_env_ids:
        options["batch_size"] = 2 if num_envs == 4 else 1
    return replace(case, num_envs=num_envs, workers=workers, policy_ms=0, backend_options=options)


def _estimate_s(run: Run, cases: list[Case]) -> float:
    """For the backend's trace, and its share of the plain loop's."""
    case = small_case(cases)
    return 1.5 * (estimates.setup_s(run, case, warm=True) + 0.1 + _FEWEST_STEPS * estimates.call_s(run, case))


def estimate_s(run: Run) -> float:
    return sum(_estimate_s(run, cases) for cases in _unchecked(run))


def check_all(harness: Harness, *, thorough: bool = False) -> None:
    """Record each live case's `check`, or rule it out."""
    for env, groups in grouped(_unchecked(harness.run), lambda alike: alike[0].env).items():
        checker = Checker(harness, thorough=thorough)
        for alike in groups:
            harness.progress.begin(f"Checking the backends on {env}", _estimate_s(harness.run, alike))
            checker.check(alike)
        harness.launchers.drop_envs()


class Checker:
    """For the cases of one env. Each check stands for all that are alike but for their size."""

    def __init__(self, harness: Harness, *, thorough: bool = False) -> None:
        self._harness = harness
        self._most_steps, self._seconds = (300, 5.0) if thorough else (64, 0.1)
        self._references: dict[tuple[int, str | None], Trace] = {}
        self._reproducible: dict[tuple[int, str | None], bool] = {}
        """Both are by the number of envs and the interpreter."""

    def check(self, alike: list[Case]) -> None:
        case = small_case(alike)
        try:
            finding = self._native(case) if case.native else self._shared(case)
        except _WrongOutputError as error:
            self._harness.rule_out(alike, Status.INVALID, f"its output is wrong: {error}.")
        except RemoteError as error:
            self._harness.fail(alike, error)
        else:
            for record in map(self._harness.run.record, alike):
                record.check = finding
                if finding != NOT_REPEATABLE and self._differs_from_ours(case):
                    record.warn("the env gives other results in this interpreter, so its work may differ")

    def _facts(self, case: Case) -> EnvFacts:
        return self._harness.run.facts[case.env]

    def _steps(self, case: Case) -> int:
        steps = min(self._most_steps, int(self._seconds / (self._facts(case).step_s * case.num_envs)))
        if case.native:
            steps = min(steps, self._facts(case).matches[case.native].check_steps)
        return max(_FEWEST_STEPS, steps)

    def _trace(self, case: Case, spec: TrialSpec, launchers: Launchers | None = None, **arguments: Any) -> Trace:
        spec = replace(spec, env=replace(spec.env, vector_wrappers=[]))  # The plain loop can't take them.
        with RunningTrial(self._harness, case, spec, launchers).built() as trial:
            found = trial.trace(self._steps(case), **arguments)
        return _sound(found)

    def _plain(self, case: Case, **changes: Any) -> TrialSpec:
        plain: dict[str, Any] = {"workers": 1, "start_method": None, "options": {}, "native": None, "replicated": False}
        return replace(self._harness.trial_spec(case, 0), backend=registry.PLAIN_LOOP, **plain | changes)

    def _reference(self, case: Case) -> Trace:
        """The plain loop's trace, in the case's own interpreter."""
        if (key := (case.num_envs, case.python)) not in self._references:
            self._references[key] = self._trace(case, self._plain(case))
        return self._references[key]

    def _differs_from_ours(self, case: Case) -> bool:
        """Whether the env gives other results in the case's interpreter than in the runner's, if both have run it."""
        theirs = self._references.get((case.num_envs, case.python))
        ours = max((trace for (_, python), trace in self._references.items() if python is None), key=len, default=None)
        if not (case.python and theirs and ours):
            return False
        return step_difference(theirs[: len(ours)], ours[: len(theirs)], _ROUNDING) is not None

    def _shared(self, case: Case) -> str:
        """A backend of Python envs must match the plain loop step for step, if the env matches itself."""
        spec = self._harness.trial_spec(case, 0)
        trace = self._trace(case, spec)
        reference, one_episode = self._reference(case), self._harness.backend(case).resets_ahead
        difference = step_difference(trace, reference, one_episode=one_episode)
        if difference is None:
            until = ", or to the first episode's end" if one_episode else ""
            return f"identical to a plain loop over {self._steps(case)} steps{until}"
        if flaw := shape_difference(trace, reference, fixed_shape=self._facts(case).fixed_shape):
            raise _WrongOutputError(flaw)
        if not self._is_reproducible(case, reference):
            return NOT_REPEATABLE
        if step_difference(self._trace(case, spec), reference, one_episode=one_episode) is None:
            return "identical to a plain loop in one of two tries: the env may not always repeat itself"
        raise _WrongOutputError(f"unlike a plain loop over the same envs, {difference}")

    def _is_reproducible(self, case: Case, reference: Trace) -> bool:
        """Each env gets a process of its own, in new interpreters, which shows hidden shared state too."""

        def repeats() -> bool:
            launchers = Launchers(self._harness.tick)
            try:
                spec = self._plain(case, workers=case.num_envs, replicated=True)
                return step_difference(self._trace(case, spec, launchers), reference) is None
            finally:
                launchers.close()

        if (key := (case.num_envs, case.python)) not in self._reproducible:
            self._reproducible[key] = repeats() and repeats()
        return self._reproducible[key]

    def _native(self, case: Case) -> str:
        """A native env is compared with the Python one for as long as its family says they agree."""
        match = self._facts(case).matches[case.native or ""]
        task = NativeTask(match.task_id, match.options | match.check_options)
        trace = self._trace(case, replace(self._harness.trial_spec(case, 0), native=task), keys=match.check_keys)
        if match.difference:
            return f"not comparable: {match.difference}"
        starts = [moments[0]["values"] for moments in trace]
        reference = self._trace(case, self._plain(case, for_check=case.native), starts=starts)
        if flaw := shape_difference(trace, reference, fixed_shape=self._facts(case).fixed_shape):
            raise _WrongOutputError(flaw)
        steps = min(match.check_steps, self._steps(case))
        head = [moments[: steps + 1] for moments in trace]
        if difference := step_difference(head, reference, match.tolerance, one_episode=True):
            raise _WrongOutputError(f"unlike the Python env, {difference}")
        how = f"within {match.tolerance:g} of" if match.tolerance else "identical to"
        return f"{how} the Python env over {counted(steps, 'step')}, or to the first episode's end"
