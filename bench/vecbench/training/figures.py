"""The figures that watching a script gives."""

from collections.abc import Callable, Sequence

from vecbench.stats import intervals
from vecbench.stats.intervals import Estimate, Sample
from vecbench.training.records import PARTS, Coverage, Phase, Stretch, Training, Watch

WORTHWHILE = 1 + intervals.TIE_MARGIN
FEWEST_STRETCHES = 3
"""An interval from two is too wide to say anything."""
_WIDEST_SHARE = 0.3
"""A share whose interval is wider is no ground for advice."""


def _estimate(watch: Watch, value: float, of_stretch: Callable[[Stretch], float]) -> Estimate:
    samples = [Sample(max(1e-12, of_stretch(stretch))) for stretch in watch.stretches]
    return intervals.around(value, intervals.error(samples))


def rate(watch: Watch) -> Estimate:
    calls_per_s = _estimate(watch, watch.calls / watch.wall_s, lambda stretch: stretch.calls / stretch.wall_s)
    return calls_per_s.times(watch.steps_per_call)


def share(watch: Watch, phase: Phase) -> float:
    return watch.spent_s(phase) / watch.wall_s


def parts_s(watch: Watch) -> dict[str, float]:
    found = {name: watch.spent_s(phase) for name, phase in PARTS.items()}
    return found | {"other": found["other"] + watch.spent_s(Phase.EVALUATION)}


def as_watch(trainings: Sequence[Training]) -> Watch:
    """A case's rounds, each as one stretch."""
    stretches = []
    for own in trainings:
        scale = own.wall_s / sum(own.phases_s.values())  # In some stored runs they add up only roughly.
        phases_s = {str(phase): scale * own.phases_s[name] for name, phase in PARTS.items()}
        stretches.append(Stretch(own.calls, phases_s | {Phase.EVALUATION: 0.0}))
    return Watch([], Coverage.CYCLES, len(stretches), stretches, trainings[0].steps // trainings[0].calls, 0)


def step_s(watch: Watch, *phases: Phase) -> float:
    """What these phases cost for each step."""
    return sum(map(watch.spent_s, phases)) / (watch.calls * watch.steps_per_call)


def policy_ms(watch: Watch) -> float:
    """All that the script does between two calls, with learning spread evenly."""
    return 1000 * (watch.wall_s - watch.spent_s(Phase.ENV)) / watch.calls


def most_gain(watch: Watch) -> Estimate:
    """If stepping took no time at all. Its interval is that of the stepping time over the rest."""

    def odds(env_s: float, wall_s: float) -> float:
        return env_s / max(1e-9, wall_s - env_s)

    whole = odds(watch.spent_s(Phase.ENV), watch.wall_s)
    found = _estimate(watch, whole, lambda stretch: odds(stretch.phases_s[Phase.ENV], stretch.wall_s))
    return found.mapped(lambda value: 1 + value)


def stepping_share(watch: Watch) -> Estimate:
    return most_gain(watch).mapped(lambda gain: 1 - 1 / gain)


def share_width(watch: Watch) -> float:
    found = stepping_share(watch)
    return 1.0 if found.low is None or found.high is None else found.high - found.low


def is_too_uncertain(watch: Watch) -> bool:
    return len(watch.stretches) >= FEWEST_STRETCHES and share_width(watch) > _WIDEST_SHARE


def predicted_gain(watch: Watch, call_ratio: float) -> float:
    """If a call took `call_ratio` times as long."""
    stepping = share(watch, Phase.ENV)
    return 1 / (1 - stepping + stepping * call_ratio)
