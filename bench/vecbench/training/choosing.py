"""Which combinations of the surveyed changes go to the finals."""

from collections.abc import Mapping

from vecbench.training import figures, gains
from vecbench.training.changes import threads, vector_env
from vecbench.training.changes.change import Change
from vecbench.training.records import Contender, Outcome, Script

_LEAST_GAIN, _MOST_OFFERS = 1.02, 2


def _gains(script: Script, outcome: Outcome) -> dict[str, float]:
    """Of the changes that were shown to be of that kind."""
    shown = [own for own in script.survey if own.proof and own.proof.outcome is outcome and not own.failure]
    return {own.changes[-1]: gain for own in shown if (gain := gains.own_gain(script, own))}


def _surveyed(script: Script, name: str) -> Contender:
    return next(own for own in script.survey if own.changes[-1] == name)


def _gain(script: Script, names: list[str]) -> float:
    return gains.gain_of(script, gains.predicted_ratios(script, names))


def _switch_helps(script: Script, name: str) -> bool:
    """It only removes work. So a gain in one phase counts, even where noise in another hides it."""
    return min(gains.predicted_ratios(script, [name]).values()) < 1


def _adding(script: Script, changes: Mapping[str, Change], chosen: list[str], name: str, usable: set[str]) -> list[str]:
    """It displaces another of its group. A backend with workers brings the threads that it was tried with."""
    added, backend = [name], changes[name].described.backend
    has_threads = any(changes[own].group == threads.GROUP for own in chosen)
    if backend and backend.workers > 1 and not has_threads:
        added += [
            own for own in _surveyed(script, name).changes if changes[own].group == threads.GROUP and own in usable
        ]
    kept = [own for own in chosen if not changes[name].group or changes[own].group != changes[name].group]
    return [own for own in changes if own in (*kept, *added)]


def identical(script: Script, changes: Mapping[str, Change]) -> list[str]:
    """The best of each group. A backend may be worth it only with the threads that it brings."""
    found, chosen = _gains(script, Outcome.IDENTICAL), list[str]()
    for name in sorted(found, key=lambda own: (changes[own].group == vector_env.GROUP, found[own])):
        wider = _adding(script, changes, chosen, name, set(found))
        gain = max(found[name], _gain(script, wider) / _gain(script, chosen))
        if (found[name] > 1 and gain > _LEAST_GAIN) if changes[name].group else _switch_helps(script, name):
            chosen = wider
    return chosen if _gain(script, chosen) > _LEAST_GAIN else []


def finalists(script: Script, changes: Mapping[str, Change]) -> list[list[str]]:
    """The best with identical results first, and then the best of each group that only keeps the task."""
    chosen, others = identical(script, changes), _gains(script, Outcome.SAME_TASK)
    usable = {*others, *_gains(script, Outcome.IDENTICAL)}
    switches = [name for name in others if not changes[name].group and _switch_helps(script, name)]
    base = [name for name in changes if name in (*chosen, *switches)]
    best = {changes[name].group: name for name in sorted(others, key=others.__getitem__) if changes[name].group}
    offers = [_adding(script, changes, base, name, usable) for name in best.values()]
    offers = [own for own in offers if _gain(script, own) > figures.WORTHWHILE * _gain(script, base)]
    offers += [base] if _gain(script, base) > figures.WORTHWHILE * _gain(script, chosen) else []
    return [*filter(None, [chosen]), *sorted(offers, key=lambda own: -_gain(script, own))[:_MOST_OFFERS]]
