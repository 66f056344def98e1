"""What the heats of a script show, and the advice that follows. No I/O."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from vecbench.stats import intervals
from vecbench.stats.intervals import Estimate, Sample
from vecbench.training import figures
from vecbench.training.records import UNCHANGED, Contender, HeatResult, Lap, Outcome, Phase, Script

TIMED = (Phase.ENV, Phase.COLLECTING, Phase.LEARNING)
_LEAST_SPREAD = {True: 0.03, False: 0.06}
"""Two runs of one script differ by this much at least, if they take turns and if not."""
_FEWEST_HEATS, _LARGE_GAIN, _LARGE_FOR_MORE_ENVS = 3, 1.15, 1.1
Ratios = Mapping[Phase, float]
"""How many times as long each phase takes. One that is missing is taken to stay as it is."""


def pace_s(laps: Iterable[Lap], phase: Phase) -> float | None:
    """For each update in learning, and otherwise for each step."""
    laps = list(laps)
    count = sum(lap.updates if phase is Phase.LEARNING else lap.steps for lap in laps)
    return sum(lap.phases_s[phase] for lap in laps) / count if count else None


def costs_s(script: Script) -> dict[Phase, float]:
    """Of a step of the unchanged script. The heats' times are the better ones, where they cover a phase."""
    watch = script.watches[0]
    found = {phase: figures.step_s(watch, phase) for phase in Phase}
    found[Phase.COLLECTING] += found.pop(Phase.WRAPPERS)
    if watch.updates_per_step:
        laps = [lap for heat in script.heats for lap in heat.laps[UNCHANGED]]
        found |= {phase: pace for phase in (Phase.ENV, Phase.COLLECTING) if (pace := pace_s(laps, phase))}
        per_cycle = watch.updates_per_step * watch.steps_per_call * watch.calls / max(1, watch.cycles)
        if sum(lap.updates for lap in laps) >= per_cycle / 2:
            found[Phase.LEARNING] = (pace_s(laps, Phase.LEARNING) or 0) * watch.updates_per_step
    return found


def _ratios(script: Script, contender: Contender, ours: Sequence[Lap], theirs: Sequence[Lap]) -> dict[Phase, float]:
    paces_s = {phase: (pace_s(ours, phase), pace_s(theirs, phase)) for phase in TIMED}
    found = {phase: now_s / before_s for phase, (now_s, before_s) in paces_s.items() if now_s and before_s}
    if contender.updates_per_step and Phase.LEARNING in found:
        found[Phase.LEARNING] *= contender.updates_per_step / script.watches[0].updates_per_step
    return found


def gain_of(script: Script, ratios: Ratios) -> float:
    costs = costs_s(script)
    return sum(costs.values()) / sum(cost_s * ratios.get(phase, 1) for phase, cost_s in costs.items())


def _surveyed(script: Script, contender: Contender) -> tuple[dict[Phase, float], dict[Phase, float]] | None:
    """The ratios of its last change, in the phases that this can reach, and those of the changes before."""
    for heat in script.heats:
        if not heat.is_final and {contender.key, contender.parent} <= heat.laps.keys():
            parent = heat.laps[contender.parent]
            own = _ratios(script, contender, heat.laps[contender.key], parent)
            reached = {phase: own[phase] for phase in script.changes[contender.changes[-1]].phases if phase in own}
            return reached, _ratios(script, contender, parent, heat.laps[UNCHANGED])
    return None


def own_gain(script: Script, contender: Contender) -> float | None:
    """What a contender of the survey gains by its last change, over the one that lacks only that."""
    found = _surveyed(script, contender)
    if not (found and found[0]):
        return None
    own, before = found
    return gain_of(script, {phase: own.get(phase, 1) * before.get(phase, 1) for phase in TIMED}) / gain_of(
        script, before
    )


def predicted_ratios(script: Script, changes: Sequence[str]) -> dict[Phase, float]:
    found = [_surveyed(script, own) for own in script.survey if own.changes[-1] in changes]
    return {phase: math.prod(own.get(phase, 1) for own, _ in filter(None, found)) for phase in TIMED}


def _finals(script: Script, contender: Contender) -> list[HeatResult]:
    return [heat for heat in script.heats if heat.is_final and heat.laps.get(contender.key)]


def measured_ratios(script: Script, contender: Contender) -> dict[Phase, float]:
    found = [
        _ratios(script, contender, own.laps[contender.key], own.laps[UNCHANGED]) for own in _finals(script, contender)
    ]
    by_phase = {phase: [own[phase] for own in found if phase in own] for phase in TIMED}
    return {phase: statistics.geometric_mean(own) for phase, own in by_phase.items() if own}


def measured_gain(script: Script, contender: Contender) -> Estimate | None:
    """Over the unchanged script, in the finals. A heat that saw no update takes the others' word for it."""
    overall, samples, heats = measured_ratios(script, contender), [], _finals(script, contender)
    for heat in heats:
        ours, theirs = heat.laps[contender.key], heat.laps[UNCHANGED]
        whole = overall | _ratios(script, contender, ours, theirs)
        blocks = [whole | _ratios(script, contender, [a], [b]) for a, b in zip(ours, theirs, strict=False)]
        samples.append(Sample(gain_of(script, whole), [gain_of(script, block) for block in blocks]))
    if not samples:
        return None
    value = statistics.geometric_mean(own.value for own in samples)
    spread = _LEAST_SPREAD[all(heat.is_interleaved for heat in heats)]
    if len(samples) < _FEWEST_HEATS:  # Student's interval from two would be wider than that from one.
        spread = max(spread, abs(math.log(samples[0].value / samples[-1].value)))
        samples = [Sample(value, [block for own in samples for block in own.blocks])]
    return intervals.around(value, intervals.error(samples, spread))


def shortfall(script: Script, contender: Contender) -> tuple[Phase, float, float] | None:
    """If it gained clearly less than predicted: the phase that lost most, with its ratio as predicted and measured."""
    gain, costs = measured_gain(script, contender), costs_s(script)
    if not (
        script.survey
        and gain
        and contender.predicted_gain
        and contender.predicted_gain > figures.WORTHWHILE * gain.value
    ):
        return None
    predicted, measured = predicted_ratios(script, contender.changes), measured_ratios(script, contender)
    phase = max(measured, key=lambda own: costs[own] * (measured[own] - predicted[own]))
    return phase, predicted[phase], measured[phase]


def is_confirmed(script: Script, contender: Contender) -> bool:
    gain = measured_gain(script, contender)
    return gain is not None and intervals.is_faster(gain)


def is_faster(script: Script, contender: Contender) -> bool:
    """Short of a confirmation, it takes a large gain, both as predicted and as measured."""
    gain = measured_gain(script, contender)
    if contender.failure or gain is None:
        return False
    return intervals.is_faster(gain) or min(gain.value, contender.predicted_gain or 0) > _LARGE_GAIN


def value(script: Script, contender: Contender | None) -> float:
    gain = contender and measured_gain(script, contender)
    return gain.value if gain else 1.0


def advice(script: Script) -> Contender | None:
    """The fastest with identical results. A release that compared none stored no proof."""
    identical = [own for own in script.finalists if own.proof is None or own.proof.outcome is Outcome.IDENTICAL]
    return max((own for own in identical if is_faster(script, own)), key=lambda own: value(script, own), default=None)


def offers(script: Script) -> list[Contender]:
    """Those with other results that are clearly faster than the advice."""
    margins = {Outcome.SAME_TASK: figures.WORTHWHILE, Outcome.OTHER_LEARNING: _LARGE_FOR_MORE_ENVS}
    best = value(script, advice(script))
    return [
        own
        for own in script.finalists
        if own.proof and not own.failure and is_confirmed(script, own)
        if value(script, own) > best * margins.get(own.proof.outcome, math.inf)
    ]


def lacks_proof(script: Script) -> bool:
    """Whether the time ran out before the results of a promising contender could be compared."""
    promising = [own for own in script.survey if (own_gain(script, own) or 0) > figures.WORTHWHILE] + script.finalists
    return any(own.proof and own.proof.outcome is Outcome.UNTESTED and not own.failure for own in promising)


def settling_factor(script: Script, contender: Contender) -> float | None:
    """How many times as long the finals must be to settle whether it is faster. None if that is settled."""
    gain = measured_gain(script, contender)
    if gain is None or gain.reach is None:
        return None if contender.failure else 2.0
    if contender.failure or intervals.is_faster(gain) or gain.value <= figures.WORTHWHILE:
        return None
    return min(16.0, max(2.0, (math.log1p(gain.reach) / math.log(gain.value)) ** 2))
