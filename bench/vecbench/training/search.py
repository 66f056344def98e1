"""The stages of `tune` on a script: a survey of single changes, a what-if, and finals of the best combinations."""

import math
import time

from vecbench.model import counted
from vecbench.training import choosing, gains
from vecbench.training.changes.change import Change
from vecbench.training.records import Contender, Outcome
from vecbench.training.referee import Referee

_PRECISE, _FEWEST_HEATS = 0.05, 3


def _survey_once(referee: Referee, changes: list[Change]) -> None:
    script, schedule = referee.script, referee.schedule
    rungs, learns = schedule.survey(changes)
    script.survey = []
    for contender in filter(None, (referee.contender([own.name for own in rung]) for rung in rungs)):
        if len(contender.changes) == 1 or any(own.key == contender.parent for own in script.survey):
            script.survey.append(contender)
    script.heats = [heat for heat in script.heats if heat.is_final]
    if script.survey:
        label, seconds = (
            f"Trying {counted(len(script.survey), 'change')}",
            schedule.survey_seconds(len(rungs), learns=learns),
        )
        referee.hold(label, script.survey, seconds, schedule.survey_ends_s(), learns=learns, is_final=False)


def _survey(referee: Referee) -> None:
    """Each change once, on top of others. If one fails that others rest on, those are tried again without it."""
    script = referee.script
    _survey_once(referee, changes := [change for change in referee.changes.values() if not change.num_envs])
    parents = {own.parent for own in script.survey}
    if broken := next((own for own in script.survey if own.failure and own.key in parents), None):
        _survey_once(referee, [change for change in changes if change.name != broken.changes[-1]])
        script.survey.append(broken)
    tried = {own.changes[-1] for own in script.survey if own.failure or gains.own_gain(script, own)}
    script.untried = [change.name for change in changes if change.name not in tried]
    stored = {own.key: own for own in script.finalists}
    chosen = filter(None, map(referee.contender, choosing.finalists(script, referee.changes)))
    script.finalists = [stored.get(own.key, own) for own in chosen]
    for contender in script.finalists:
        contender.predicted_gain = gains.gain_of(script, gains.predicted_ratios(script, contender.changes))


def _what_if(referee: Referee, change: Change) -> None:
    """On top of the changes that keep the results."""
    script, schedule = referee.script, referee.schedule
    kept = choosing.identical(script, referee.changes)
    contender = referee.contender([*kept, change.name]) or referee.contender([change.name])
    ends_s = schedule.what_if_ends_s(change, has_finals=bool(script.finalists))
    label = f"Trying {change.described.title}"
    has_run = (
        contender and ends_s and referee.hold(label, [contender], schedule.least_s, ends_s, learns=True, is_final=True)
    )
    if contender and (has_run or contender.failure):
        script.finalists.append(contender)
    else:
        script.untried.append(change.name)


def _in_the_running(referee: Referee) -> list[Contender]:
    hopeful = (Outcome.IDENTICAL, Outcome.SAME_TASK, Outcome.UNTESTED)
    return [own for own in referee.script.finalists if own.proof and own.proof.outcome in hopeful and not own.failure]


def _finals(referee: Referee) -> None:
    """New runs, since whatever wins a survey has had luck too."""
    script, schedule, took_s = referee.script, referee.schedule, 0.0
    finalists = _in_the_running(referee)
    needs_weights = any(change.needs_weights for own in finalists for change in referee.combination(own))
    for number, heat in enumerate(schedule.finals(len(finalists), needs_weights=needs_weights), 1):
        start_s, contenders = time.monotonic(), _in_the_running(referee)[: heat.size]
        is_late = start_s + 0.9 * took_s * (number > 2) > schedule.ends_s
        if is_late or not contenders:
            return
        label = f"Confirming, heat {number}"
        if not referee.hold(label, contenders, heat.seconds, schedule.ends_s, learns=heat.learns, is_final=True):
            return
        took_s, gain = time.monotonic() - start_s, gains.measured_gain(script, contenders[0])
        is_precise = gain and (gain.reach or math.inf) < _PRECISE and not gains.settling_factor(script, contenders[0])
        if number == _FEWEST_HEATS and is_precise:
            return


def run(referee: Referee) -> None:
    """A stored run whose survey is complete only gets more finals."""
    script = referee.script
    if script.untried or gains.lacks_proof(script) or not script.finalists:
        _survey(referee)
        for change in referee.changes.values():
            if change.num_envs:
                _what_if(referee, change)
    _finals(referee)
