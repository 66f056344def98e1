"""The stopping rule: screen every case briefly, then confirm a few finalists on fresh trials."""

from collections.abc import Callable, Iterator
from itertools import count

from vecbench.measure import estimates
from vecbench.measure.scheduler import Round
from vecbench.model.records import Run
from vecbench.plan.cases import Case, counted
from vecbench.stats import comparison, intervals

SCREENING_SHARE = 0.4
_SCREENING_ROUNDS, _SCREENING_S = 3, (0.08, 0.3)
_FINAL_ROUNDS, _FINAL_S = (5, 8, 20), (0.1, 1.0)
"""The fewest rounds after which to stop, the number that the time is shared among, and the most."""
_FASTEST_KEPT, _CHEAPEST_KEPT = 3, 2
_CLEAR_LOSER = {1: 0.5, 2: 0.7, 3: 0.8}
"""By rounds seen, the share of the best rate under which noise is no excuse."""
_NEAR_BEST, _SETTLED = 0.85, 0.05


def _shares_of_best(run: Run, cases: list[Case]) -> list[tuple[Case, intervals.Estimate]]:
    """Each usable case with its paired ratio to the fastest, fastest first."""
    usable = [case for case in run.live(cases) if run.is_ranked(case) and run.record(case).trials]
    usable.sort(key=lambda case: -comparison.rate(run.record(case).trials).value)
    ratios = [comparison.paired(run.record(case).trials, run.record(usable[0]).trials) for case in usable]
    return [(case, ratio) for case, ratio in zip(usable, ratios, strict=True) if ratio]


def survivors(run: Run, cases: list[Case], rounds: int) -> list[Case]:
    """Without the clear losers. The runner-up stays, so that a winner has always beaten someone."""
    shares = _shares_of_best(run, cases)
    kept = [case for place, (case, share) in enumerate(shares) if place < 2 or share.value >= _CLEAR_LOSER[rounds]]
    return [case for case in cases if case in kept]


def finalists(run: Run, cases: list[Case]) -> list[Case]:
    """The fastest few, the cheapest that may tie with them, and the best of any other backend to compare with."""
    shares = _shares_of_best(run, cases)
    near = sorted((c for c, share in shares if share.value >= _NEAR_BEST), key=lambda c: (c.workers, c.num_envs))
    kept = [case for case, _ in shares[:_FASTEST_KEPT]] + near[:_CHEAPEST_KEPT]
    if len({case.backend for case in kept}) == 1:
        kept += [case for case, _ in _shares_of_best(run, run.plan.cases) if case.backend != kept[0].backend][:1]
    return [case for case in run.plan.cases if case in kept]


def is_settled(run: Run, cases: list[Case]) -> bool:
    """Every finalist is either slower than the best or surely within 5% of it."""
    return all(
        intervals.is_slower(share) or (share.low or 0) > 1 - _SETTLED for _, share in _shares_of_best(run, cases)
    )


def _seconds(run: Run, cases: list[Case], round_s: float, bounds: tuple[float, float]) -> float:
    """Timed seconds a trial that make a round last about `round_s`."""
    fixed_s = estimates.launchers_s(run) + sum(estimates.setup_s(run, case, warm=True) for case in cases)
    return min(max((round_s - fixed_s) / len(cases) / 1.3, bounds[0]), bounds[1])


def least_round_s(run: Run, cases: list[Case]) -> float:
    return sum(estimates.trial_s(run, case, _SCREENING_S[0]) for case in cases)


def search(run: Run, left_s: Callable[[], float], reserve_s: Callable[[list[Case]], float]) -> Iterator[Round]:
    """`left_s` is the time that remains. `reserve_s` is what to keep of it, given the finalists."""
    cases, numbers = run.live(run.plan.cases), count()
    screening_s = SCREENING_SHARE * left_s()
    screening_ends_s = left_s() - screening_s
    for done in range(_SCREENING_ROUNDS):
        if not cases:
            return
        before_s = left_s()
        seconds = _seconds(run, cases, screening_s / 2, _SCREENING_S)
        yield Round(next(numbers), cases, f"Screening {counted(len(cases), 'case')}", seconds, screening=True)
        cases = survivors(run, cases, done + 1)
        # Two rounds if there is time, since one gives no interval to say how far behind the losers are.
        few = done >= 1 and len(cases) <= _FASTEST_KEPT
        if few or left_s() - (before_s - left_s()) / 2 < screening_ends_s:
            break
    cases = finalists(run, cases)
    kept_s, last_s = reserve_s(cases), 0.0
    fewest, shared, most = _FINAL_ROUNDS
    seconds = _seconds(run, cases, (left_s() - kept_s) / shared, _FINAL_S) if cases else 0
    for done in range(most):
        cases, before_s = run.live(cases), left_s()
        if not cases or before_s - kept_s < 1.1 * last_s or (done >= fewest and is_settled(run, cases)):
            return
        yield Round(next(numbers), cases, f"Confirming {counted(len(cases), 'finalist')}, round {done + 1}", seconds)
        last_s = before_s - left_s()
