"""What the trainings of a run show. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from vecbench.model import Case, grouped
from vecbench.stats import comparison, intervals
from vecbench.stats.intervals import Estimate
from vecbench.training import figures
from vecbench.training.records import Phase, Training, TrainingRun, Watch

_WIDEST_REACH = 1.0


def is_vague(estimate: Estimate) -> bool:
    """Whether the truth may be over twice the figure, or under half of it. Such a figure is not shown."""
    return (estimate.reach or 0) > _WIDEST_REACH


@dataclass(frozen=True)
class Trained:
    case: Case
    trainings: list[Training]
    stepping_rate: float
    """Steps per second with random actions and no learner."""

    @cached_property
    def watch(self) -> Watch:
        return figures.as_watch(self.trainings)

    @property
    def rate(self) -> Estimate:
        return figures.rate(self.watch)

    @property
    def env_s(self) -> float:
        """For each step, as is `learner_s`."""
        return figures.step_s(self.watch, Phase.ENV)

    @property
    def learner_s(self) -> float:
        return figures.step_s(self.watch, *Phase) - self.env_s

    def gain(self, reference: "Trained") -> Estimate | None:
        theirs = {each.round: each.steps / each.wall_s for each in reference.trainings}
        ratios = [each.steps / each.wall_s / theirs[each.round] for each in self.trainings if each.round in theirs]
        return intervals.ratio(ratios) if ratios else None

    def predicted_rate(self, reference: "Trained") -> float:
        """From the reference's learner and this backend's stepping rate."""
        return reference.rate.value * figures.predicted_gain(reference.watch, 1 / self.stepping_rate / reference.env_s)


def comparisons(run: TrainingRun) -> Iterator[list[Trained]]:
    """The cases of each env and size, the reference first."""
    done = [case for case in run.live(run.plan.cases) if case.case_id in run.trainings and run.record(case).trials]
    for cases in grouped(done, lambda case: case.peers).values():
        yield [
            Trained(case, run.trainings[case.case_id], comparison.rate(run.record(case).trials).value) for case in cases
        ]
