"""What every stage of measuring shares: the run, its launchers, and how to specify a trial or fail a case."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Self

from vecbackends import registry
from vecbackends.protocol import Api, Backend, NativeTask
from vecbench.measure.diagnosis import diagnose
from vecbench.measure.interpreters import find_python
from vecbench.measure.launchers import Launchers, Runtime
from vecbench.measure.progress import Progress
from vecbench.measure.remote import RemoteError
from vecbench.model import Case, Failure, Run, Status
from vecbench.model.settings import DEFAULTS
from vecbench.trial.spec import TrialSpec


class OutOfTimeError(Exception):
    """The deadline of the whole job has passed."""


class Harness:
    """`runtime_of` gives each case its interpreter and import path; the default follows `Case.python`."""

    def __init__(
        self, run: Run, progress: Progress | None = None, runtime_of: Callable[[Case], Runtime] | None = None
    ) -> None:
        self.run = run
        self.progress = progress or Progress()
        self.runtime_of = runtime_of or self._own_runtime
        self.launchers = Launchers(self.tick)
        self.api: Api | None = None
        """The trainer's interface, for backends that have several."""
        self.deadline = math.inf
        """On the monotonic clock."""
        self.close_problems: dict[tuple[str, str], str] = {}
        """By env and installation. Waiting once for a `close` that hangs is enough."""
        self.logs: dict[str, str] = {}
        """Logs of failed cases that are not on disk yet, by their path in the run's folder."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.launchers.close()

    def _own_runtime(self, case: Case) -> Runtime:
        folder, threads = self.run.suite_folder, self.run.plan.workloads[case.env].threads
        if case.python is None:
            return Runtime.here(folder, threads)
        path = self.run.interpreters[case.python].path
        return Runtime.elsewhere(find_python(path, folder) or path, folder, threads)

    def tick(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        self.progress.tick()

    def _api(self, case: Case) -> Api | None:
        facts = self.run.facts.get(case.env)
        return self.api or (Api(facts.vector_api) if facts and facts.vector_api else None)

    def backend(self, case: Case) -> Backend:
        return registry.get(case.backend, self._api(case))

    def location(self, case: Case) -> str:
        return registry.location(case.backend, self._api(case))

    def timeout_s(self, case: Case) -> float:
        return self.run.plan.workloads[case.env].timeout_s

    def trial_spec(self, case: Case, seed: int, *, warm: bool = True) -> TrialSpec:
        facts = self.run.facts[case.env]
        match = facts.matches.get(case.native or "")
        env, options = self.run.plan.workloads[case.env].env, case.backend_options
        if env.vector_wrappers and "autoreset_mode" in self.backend(case).options:
            options = {"autoreset_mode": "NextStep"} | options  # Several of Gymnasium's take no other.
        return TrialSpec(
            env=replace(env, vector_wrappers=[]) if case.ceiling else env,
            backend=self.location(case),
            num_envs=case.num_envs,
            workers=case.workers,
            seed=seed,
            start_method=case.start_method,
            options=options,
            policy_ms=case.policy_ms,
            native=NativeTask(match.task_id, match.options) if match else None,
            fixed_shape=facts.fixed_shape,
            nested=facts.nested,
            replicated=case.ceiling,
            warm=warm,
            settings=DEFAULTS | self.run.suite | self.run.env_entry(case.env) | {"envs": None},
        )

    def rule_out(
        self, cases: Iterable[Case], status: Status, reason: str, log: str = "", lacking: str | None = None
    ) -> None:
        for case in self.run.live(list(cases)):
            path = f"logs/{case.case_id}.log" if status.is_fault else None
            if path:
                self.logs[path] = f"{case.env}, {case}\n{status}: {reason}\n\n{log}"
            self.run.record(case).failure = Failure(status, reason, path, lacking)

    def fail(self, cases: list[Case], error: RemoteError, mask_hint: str | None = None) -> None:
        """Rule out cases of one env and start method because of what happened to a trial."""
        env, facts = self.run.plan.workloads[cases[0].env].env, self.run.facts.get(cases[0].env)
        status, reason = diagnose(
            error,
            start_method=cases[0].start_method if facts else None,
            actions=env.actions,
            mask_hint=facts.mask_hint if facts else mask_hint,
        )
        if facts and facts.odd_reward and status is Status.FAILED and "step" in error.phase:
            reason = f"the reward of {env.name} is {facts.odd_reward}, and this backend needs one number."
        self.rule_out(cases, status, reason, error.log, error.fault.lacking)
