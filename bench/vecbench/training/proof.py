"""Decides whether a script computes the same with another vector env."""

from collections.abc import Callable
from dataclasses import dataclass

from vecbench.training.cycles import place, place_of
from vecbench.training.journals import Stepped
from vecbench.training.records import Objection, Outcome, Proof
from vecbench.training.watch.messages import ACTIONS, EPISODE_ENDS, OBSERVATIONS, REWARDS, Build, Exchange, Tie, TieKind

_FEWEST_CALLS, _MOST_OBJECTIONS = 100, 5
_ESSENTIAL = (OBSERVATIONS, REWARDS, EPISODE_ENDS)


@dataclass(frozen=True)
class _Comparison:
    """Of a later run with the first."""

    calls: int
    steps: int
    episodes: int
    differences: dict[str, int]
    """For each part that differs, the first call in which it does."""


def _compare(first: list[Stepped], later: list[Stepped]) -> _Comparison:
    calls = steps = episodes = 0
    differences: dict[str, int] = {}
    by_number = {env.build.number: env.calls.exchanges for env in later}
    for env in first:
        for call, (ours, theirs) in enumerate(
            zip(env.calls.exchanges, by_number.get(env.build.number, ()), strict=False), 1
        ):
            if (ACTIONS in ours.digests) != (ACTIONS in theirs.digests):
                break  # The script has reset its envs at another moment, as by the clock.
            for part in [*ours.digests, *theirs.digests]:
                if ours.digests.get(part) != theirs.digests.get(part):
                    differences.setdefault(part, call)
            calls, steps = calls + 1, steps + env.build.num_envs * (ACTIONS in ours.digests)
            episodes += ours.episodes
    return _Comparison(calls, steps, episodes, differences)


def _what_differs(differences: dict[str, int]) -> str:
    part = min(differences, key=lambda own: (differences[own], own not in _ESSENTIAL))
    if part == ACTIONS:
        return f"the script chose other actions in call {differences[part]:,}, though the envs had returned the same"
    return f"the envs returned {'other' if part in _ESSENTIAL else 'another'} {part} in call {differences[part]:,}"


def _inherits(start_method: str | None) -> bool:
    """Whether the envs have what the script has set in its modules."""
    return start_method in (None, "fork")


class Evidence:
    """`envs` are those of the script's first run, and `build` is that of its training env."""

    def __init__(self, envs: list[Stepped], build: Build, real_path: Callable[[str], str] = str) -> None:
        self._build, self._real_path = build, real_path
        self.transcripts: dict[int, list[Exchange]] = {env.build.number: env.calls.exchanges for env in envs}
        self._first = self._at_the_line(envs)
        self._changed, self._unchanged = list[_Comparison](), list[_Comparison]()

    def _at_the_line(self, envs: list[Stepped]) -> list[Stepped]:
        """A change reaches every vector env that its line builds."""
        return [env for env in envs if env.build.site == self._build.site]

    def add(self, envs: list[Stepped], kind: str | None) -> None:
        """A later run, with a vector env of that class in place of the script's own."""
        later = [env for env in self._at_the_line(envs) if env.build.kind == (kind or self._build.kind)]
        (self._changed if kind else self._unchanged).append(_compare(self._first, later))

    def _all_ties(self) -> list[Tie]:
        return [tie for env in self._first for tie in env.calls.ties or ()]

    @property
    def needs_a_fork(self) -> bool:
        return self._build.steps_in_caller and any(tie.kind is TieKind.BEFORE_BUILD for tie in self._all_ties())

    def ties(self, start_method: str | None) -> list[Objection]:
        """Those that matter to a backend whose workers start in that way, or to one without workers."""
        build = self._build
        matters = {
            TieKind.WITH_SCRIPT: build.steps_in_caller or start_method is None,
            TieKind.BEFORE_BUILD: _inherits(build.start_method) != _inherits(start_method),
        }
        by_line: dict[str, Objection] = {}
        for tie in filter(lambda own: matters.get(own.kind, True), self._all_ties()):
            where = place(self._real_path(tie.file), tie.line) if tie.file else place_of(build)
            by_line.setdefault(where, Objection(where, tie.reason))
        return list(by_line.values())[:_MOST_OBJECTIONS]

    def proof(self, start_method: str | None) -> Proof:
        """An info that differs between two runs of the unchanged script, such as a time, is left out."""
        varying = {part: call for run in self._unchanged for part, call in run.differences.items()}
        changed = {part: call for run in self._changed for part, call in run.differences.items() if part not in varying}
        longest = max(self._changed, key=lambda run: run.calls, default=_Comparison(0, 0, 0, {}))
        recorded, ties = sum(len(env.calls.exchanges) for env in self._first), self.ties(start_method)
        if essential := {part: varying[part] for part in _ESSENTIAL if part in varying}:
            outcome = Outcome.NOT_REPEATABLE
            reason = f"the env doesn't repeat itself from a seed: without any change, {_what_differs(essential)}"
        elif changed:
            outcome = Outcome.DIFFERENT if any(run.calls for run in self._unchanged) else Outcome.UNTESTED
            reason = f"from the same seeds and with the change, {_what_differs(changed)}"
            if outcome is Outcome.UNTESTED:
                reason += ". No time was left to see whether that happens without it too. Raise --budget"
        elif longest.calls < max(1, min(_FEWEST_CALLS, recorded // 2)):
            outcome, reason = Outcome.UNTESTED, "too few steps with the change could be compared. Raise --budget"
        else:
            outcome, reason = Outcome.TIED if ties else Outcome.IDENTICAL, ""
        return Proof(
            outcome,
            longest.steps,
            longest.episodes,
            has_same_actions=bool(longest.calls) and not any(ACTIONS in run.differences for run in self._changed),
            ignored_infos=sorted(varying.keys() - {ACTIONS, *_ESSENTIAL}),
            objections=[*ties, *([Objection(place_of(self._build), reason)] if reason else [])],
        )
