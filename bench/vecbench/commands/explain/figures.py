"""What the trainings of a run show. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass

from vecbench.commands.explain.records import Training, TrainingRun
from vecbench.model import Case, grouped
from vecbench.stats import comparison, intervals
from vecbench.stats.intervals import Estimate

PHASES = ("env", "inference", "update", "other")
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

    @property
    def rate(self) -> Estimate:
        return intervals.rate([each.steps for each in self.trainings], [each.wall_s for each in self.trainings])

    def step_s(self, *phases: str) -> float:
        """What these phases cost for each step."""
        spent_s = sum(each.phases_s[phase] for each in self.trainings for phase in phases)
        return spent_s / sum(each.steps for each in self.trainings)

    def share(self, phase: str) -> float:
        return self.step_s(phase) * self.rate.value

    @property
    def learner_s(self) -> float:
        return self.step_s(*PHASES[1:])

    @property
    def policy_ms(self) -> float:
        """All that the learner does between two calls, with updates spread evenly."""
        return 1000 * self.learner_s * self.case.num_envs

    @property
    def policy_ms_is_sure(self) -> bool:
        spent_s = [sum(each.phases_s[phase] for phase in PHASES[1:]) for each in self.trainings]
        pace = intervals.rate([each.steps for each in self.trainings], spent_s)
        return pace.reach is not None and not is_vague(pace)

    @property
    def most_gain(self) -> float:
        """If stepping took no time at all."""
        return 1 / (1 - self.share("env"))

    def gain(self, reference: "Trained") -> Estimate | None:
        theirs = {each.round: each.steps / each.wall_s for each in reference.trainings}
        ratios = [each.steps / each.wall_s / theirs[each.round] for each in self.trainings if each.round in theirs]
        return intervals.ratio(ratios) if ratios else None

    def predicted_rate(self, reference: "Trained") -> float:
        """From the reference's learner and this backend's stepping rate."""
        return 1 / (reference.learner_s + 1 / self.stepping_rate)


def comparisons(run: TrainingRun) -> Iterator[list[Trained]]:
    """The cases of each env and size, the reference first."""
    done = [case for case in run.live(run.plan.cases) if case.case_id in run.trainings and run.record(case).trials]
    for cases in grouped(done, lambda case: case.peers).values():
        yield [
            Trained(case, run.trainings[case.case_id], comparison.rate(run.record(case).trials).value) for case in cases
        ]
