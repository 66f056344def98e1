"""The sentences on what the backends gain inside PPO."""

import math
from dataclasses import dataclass

from vecbench.model import Case, Run
from vecbench.report.sections import Section
from vecbench.report.wording import listed, times, with_interval
from vecbench.stats import comparison, intervals, selection
from vecbench.stats.figures import InPpo, Measured
from vecbench.stats.intervals import Estimate

_LARGE_GAIN = 1.15


@dataclass(frozen=True)
class Trained:
    """A backend at its best setting, other than the reference."""

    case: Case
    figures: InPpo
    stepping: Estimate | None
    """Its speed-up alone, over the same reference."""
    stepping_share: float
    """Of the reference's time in training."""

    @property
    def line_pays(self) -> bool:
        return self.figures.one_thread_gain is not None and intervals.is_faster(self.figures.one_thread_gain)

    @property
    def training(self) -> Estimate:
        return self.figures.usual.training

    @property
    def best_training(self) -> Estimate:
        return self.figures.one_thread.training if self.line_pays else self.training

    def rate(self, speedup: Estimate) -> float:
        """Speed-ups at different sizes have different references, so backends are ordered by this."""
        return speedup.value * self.figures.reference_rate


def trained(run: Run, section: Section) -> list[Trained]:
    """Fastest in training first. A backend that was trained as another entry's class is left to that entry."""
    rows = [standing.row for standing in section.ranking.standings] if section.ranking else []
    measured = {row.case.backend for row in rows}

    def is_left_to_another(row: Measured) -> bool:
        return run.interfaces[row.case.backend].sb3_backend in measured

    found = [
        Trained(
            row.case,
            own,
            selection.share(run, row.case, own.reference),
            own.reference_rate / comparison.rate(run.record(own.reference).trials).value,
        )
        for row in rows
        if (own := row.figures.in_ppo) and own.reference.entry != row.case.entry and not is_left_to_another(row)
    ]
    return sorted(found, key=lambda each: -each.rate(each.training))


def is_open(speedup: Estimate) -> bool:
    """It measured as worth having, but its interval doesn't show that."""
    return speedup.value > 1 + intervals.TIE_MARGIN and not intervals.is_faster(speedup)


def _remedy(idle: list[Trained]) -> str:
    if helped := [each for each in idle if each.line_pays and intervals.is_faster(each.best_training)]:
        best = max(helped, key=lambda each: each.best_training.value)
        return f"one torch thread while collecting brings {best.case.entry} to {best.best_training.value:.2f}x"
    if any(is_open(each.training) and (each.training.high or math.inf) > _LARGE_GAIN for each in idle):
        return "more rounds, or a larger --budget, would tell"
    if (share := idle[0].figures.update_share) > 0.5:
        return f"the update takes {share:.0%} of the time, so only a faster learner would help much"
    if (share := 1 - idle[0].stepping_share) > 0.5:
        return f"the policy and the update take {share:.0%} of the time, so only a faster learner would help much"
    return "the gain is lost beside the policy, so try fewer workers, or more envs for each call"


def _steps_and_trains(each: Trained) -> str:
    steps = f"steps {each.stepping.value:.2f}x as fast as {each.figures.reference.entry} and " if each.stepping else ""
    return f"{each.case.entry} {steps}trains PPO {with_interval(each.training, ratio=True)} as fast"


def _steps_only(idle: list[Trained]) -> str:
    names, ending = listed([each.case.entry for each in idle]), "s" if len(idle) == 1 else ""
    stepping = listed([f"{each.stepping.value:.2f}x" for each in idle if each.stepping])
    training = listed([f"{each.training.value:.2f}x" for each in idle])
    best = max((each.training for each in idle), key=lambda gain: gain.value)
    how = "not clearly" if is_open(best) else "hardly" if (best.low or 0) > 1 else "no"
    return (
        f"{names} step{ending} {stepping} as fast as {idle[0].figures.reference.entry} but train{ending} {how} faster "
        f"({training}): {_remedy(idle)}"
    )


def headline(contenders: list[Trained]) -> str:
    """One sentence, with stepping beside training."""
    winners = [each for each in contenders if intervals.is_faster(each.training)]
    idle = [each for each in contenders if each not in winners and each.stepping and intervals.is_faster(each.stepping)]
    clauses = [*map(_steps_and_trains, winners[:1]), *([_steps_only(idle)] if idle else [])]
    if not clauses:
        return f"Nothing was shown to step or train faster than {contenders[0].figures.reference.entry}."
    return f"{'; '.join(clauses)}."


def the_line(contenders: list[Trained]) -> str:
    gains = [
        f"{each.case.entry} trains {times(each.best_training, each.figures.reference.entry)}"
        for each in contenders
        if each.line_pays and intervals.is_faster(each.best_training)
    ]
    if not gains:
        return ""
    return (
        f"With the line model.learn(..., callback=vecbackends.OneThreadCallback()), {listed(gains)}. It gives torch "
        "one thread while it collects, which changes the rounding at some numbers of envs."
    )
