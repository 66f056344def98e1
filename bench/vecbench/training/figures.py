"""The figures that watching a script gives."""

import statistics
from collections.abc import Callable, Sequence

from vecbench.stats import intervals
from vecbench.stats.intervals import Error, Estimate, Sample
from vecbench.training.records import PARTS, Coverage, Outcome, Phase, Script, Stretch, Training, Watch

WORTHWHILE = 1 + intervals.TIE_MARGIN
_LEAST_SPREAD = 0.03
"""Two runs of one script differ by this much at least, as they are not at the same time."""
_LARGE_GAIN = 1.15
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
    return len(watch.stretches) > 1 and share_width(watch) > _WIDEST_SHARE


def predicted_gain(watch: Watch, call_ratio: float, policy_s: float = 0) -> float:
    """If a call, with `policy_s` of the time before it, took `call_ratio` times as long."""
    changing = min(1, share(watch, Phase.ENV) + policy_s * watch.calls / watch.wall_s)
    return 1 / (1 - changing + changing * call_ratio)


def _pace(watches: Sequence[Watch]) -> tuple[float, Error | None]:
    """Calls a second without evaluations, which one run may have met and another not."""

    def pace(stretches: Sequence[Stretch]) -> float:
        return sum(own.calls for own in stretches) / sum(
            own.wall_s - own.phases_s[Phase.EVALUATION] for own in stretches
        )

    runs = [Sample(pace(watch.stretches), [pace([own]) for own in watch.stretches]) for watch in watches]
    return statistics.geometric_mean(run.value for run in runs), intervals.error(runs, _LEAST_SPREAD)


def compared(script: Script) -> tuple[list[Watch], list[Watch]]:
    """The runs without the change and with it that covered the same kind of stretch."""
    coverage = script.watches[0].coverage
    alike = [watch for watch in script.watches if watch.coverage is coverage is not Coverage.NO_CYCLE]
    return [watch for watch in alike if not watch.is_changed], [watch for watch in alike if watch.is_changed]


def measured_gain(script: Script) -> Estimate | None:
    before, after = compared(script)
    if not (before and after):
        return None
    (was, first), (now, second) = _pace(before), _pace(after)
    evaluating = share(before[0], Phase.EVALUATION)
    gain = intervals.around(now / was, first + second if first and second else None)
    return gain.mapped(lambda value: 1 / (evaluating + (1 - evaluating) / value))


def is_confirmed(script: Script) -> bool:
    gain = measured_gain(script)
    return gain is not None and intervals.is_faster(gain)


def is_faster(script: Script) -> bool:
    """Short of a confirmation, it takes a large gain, in the prediction and in any run that there was."""
    if script.change is None or script.change.failure or script.watches[0].coverage is Coverage.NO_CYCLE:
        return False
    gain = measured_gain(script)
    is_large = script.change.predicted_gain > _LARGE_GAIN and (gain is None or gain.value > _LARGE_GAIN)
    return is_confirmed(script) or is_large


def is_advised(script: Script) -> bool:
    proof = script.change.proof if script.change else None
    return is_faster(script) and (proof is None or proof.outcome is Outcome.IDENTICAL)
