"""How much slower each case may get, and how much more it may leak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vecbench.errors import InputError, did_you_mean
from vecbench.model import Case, Run
from vecbench.model.settings import DEFAULTS


def _share(text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(f"--tolerance must be a share from 0 to below 1, such as 0.05 or 5%, not {text!r}.")
    return share


def _names(case: Case) -> tuple[str, ...]:
    return case.case_id, case.env, case.backend


@dataclass(frozen=True)
class Tolerances:
    overall: float | None
    named: list[tuple[str, float]]

    @classmethod
    def parse(cls, flags: Sequence[str]) -> "Tolerances":
        """Each flag is a share, or NAME=SHARE for the cases of that env, backend or `case_id`."""
        given = [(name, _share(share)) for name, _, share in (flag.rpartition("=") for flag in flags)]
        return cls(dict(given).get(""), [(name, share) for name, share in given if name])

    def by_case(self, run: Run) -> dict[str, float]:
        """The last flag that names a case wins, then its env's entry in the suite, the plain flag, the suite."""
        known = {name for case in run.own_cases for name in _names(case)}
        for name, _ in self.named:
            if name not in known:
                raise InputError(f"--tolerance: no env, backend or case_id is {name!r}.{did_you_mean(name, known)}")
        overall = run.suite.get("tolerance", DEFAULTS["tolerance"]) if self.overall is None else self.overall
        found = {}
        for case in run.own_cases:
            own = [share for name, share in self.named if name in _names(case)]
            found[case.case_id] = own[-1] if own else run.env_entry(case.env).get("tolerance", overall)
        return found


def leak_tolerances(run: Run, flag: float | None) -> dict[str, float]:
    """By case. Its env's entry in the suite wins, then the flag, then the suite."""
    if flag is not None and not 0 <= flag < math.inf:
        raise InputError(f"--leak-tolerance must be a number of MB from 0 on, such as 100, not {flag:g}.")
    overall = run.suite.get("leak_tolerance", DEFAULTS["leak_tolerance"]) if flag is None else flag
    return {case.case_id: run.env_entry(case.env).get("leak_tolerance", overall) for case in run.own_cases}
