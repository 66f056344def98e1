"""Decides whether a script computes the same with a change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vecbench.training.changes.change import Change
from vecbench.training.cycles import place, place_of
from vecbench.training.journals import Stepped
from vecbench.training.records import Objection, Outcome, Proof
from vecbench.training.watch.messages import (
    ACTIONS,
    EPISODE_ENDS,
    EXACT,
    OBSERVATIONS,
    REWARDS,
    Build,
    Exchange,
    Tie,
    TieKind,
)

_FEWEST_CALLS, _FEWEST_UPDATES, _MOST_OBJECTIONS = 100, 8, 5
_WEIGHTS = "weights"
_ESSENTIAL, _OF_THE_LEARNER = (OBSERVATIONS, REWARDS, EPISODE_ENDS), (ACTIONS, _WEIGHTS, EXACT)


@dataclass(frozen=True)
class Trace:
    """What one run computed."""

    exchanges: dict[int, list[Exchange]] = field(default_factory=dict)
    """By the number of the env."""
    checksums: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, envs: list[Stepped]) -> "Trace":
        return cls({env.build.number: env.calls.exchanges for env in envs}, envs[0].learning.checksums if envs else {})


@dataclass
class _Comparison:
    calls: int = 0
    steps: int = 0
    episodes: int = 0
    updates: int = 0
    differences: dict[str, int] = field(default_factory=dict)
    """For each part that differs, the first call or update in which it does."""


def _what_differs(differences: dict[str, int]) -> str:
    part = min(differences, key=lambda own: (own == _WEIGHTS, differences[own], own not in _ESSENTIAL))
    when = f"{differences[part]:,}"
    texts = {
        ACTIONS: f"the script chose other actions in call {when}",
        _WEIGHTS: f"the weights differed after update {when}",
        EXACT: f"the envs' results were rounded differently in call {when}",
    }
    return texts.get(part, f"the envs returned {'other' if part in _ESSENTIAL else 'another'} {part} in call {when}")


def _inherits(start_method: str | None) -> bool:
    """Whether the envs have what the script has set in its modules."""
    return start_method in (None, "fork")


class Evidence:
    """`envs` are those of the script's first run, and `build` is that of its training env."""

    def __init__(self, envs: list[Stepped], build: Build, real_path: Callable[[str], str] = str) -> None:
        self._build, self._real_path, self.first = build, real_path, Trace.of(envs)
        self._envs = [env for env in envs if env.build.site == build.site]
        """A change reaches every vector env that its line builds."""
        self.fewest_calls = max(1, min(_FEWEST_CALLS, len(self.first.exchanges[build.number]) // 2))
        """For a final proof. A survey only sorts out what differs at once."""
        self._varying: dict[str, int] = {}
        """What differs between runs of the unchanged script."""

    def _compare(self, one: Trace, other: Trace) -> _Comparison:
        found = _Comparison()
        for build in (env.build for env in self._envs):
            pairs = zip(one.exchanges.get(build.number, ()), other.exchanges.get(build.number, ()), strict=False)
            for call, (ours, theirs) in enumerate(pairs, 1):
                if (ACTIONS in ours.digests) != (ACTIONS in theirs.digests):
                    break  # The script has reset its envs at another moment, as by the clock.
                for part in [*ours.digests, *theirs.digests]:
                    if ours.digests.get(part) != theirs.digests.get(part):
                        found.differences.setdefault(part, call)
                found.calls, found.episodes = found.calls + 1, found.episodes + ours.episodes
                found.steps += build.num_envs * (ACTIONS in ours.digests)
        for found.updates in sorted(one.checksums.keys() & other.checksums.keys()):
            if one.checksums[found.updates] != other.checksums[found.updates]:
                found.differences.setdefault(_WEIGHTS, found.updates)
        return found

    def add_unchanged(self, later: Trace) -> None:
        self._varying |= self._compare(self.first, later).differences

    def _all_ties(self) -> list[Tie]:
        return [tie for env in self._envs for tie in env.calls.ties or ()]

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

    def _judge(
        self, changes: Sequence[Change], longest: _Comparison, changed: dict[str, int], fewest_calls: int
    ) -> tuple[Outcome, str]:
        for outcome in (Outcome.OTHER_LEARNING, Outcome.SAME_TASK):
            if any(change.at_best is outcome for change in changes):
                return outcome, ""
        moves_envs = any(change.moves_envs for change in changes)
        if moves_envs and (essential := {part: self._varying[part] for part in _ESSENTIAL if part in self._varying}):
            reason = f"the env doesn't repeat itself from a seed: without any change, {_what_differs(essential)}"
            return Outcome.NOT_REPEATABLE, reason
        if moves_envs and (of_envs := {part: call for part, call in changed.items() if part not in _OF_THE_LEARNER}):
            return Outcome.DIFFERENT, f"from the same seeds and with the change, {_what_differs(of_envs)}"
        if changed:
            return Outcome.SAME_TASK, _what_differs(changed)
        varying = {part: call for part, call in self._varying.items() if part in (*_ESSENTIAL, *_OF_THE_LEARNER)}
        if varying and not all(change.moves_envs for change in changes):
            return Outcome.SAME_TASK, f"the script doesn't repeat itself: without any change, {_what_differs(varying)}"
        fewest_updates = min(_FEWEST_UPDATES, max(self.first.checksums, default=1))
        lacks_weights = longest.updates < fewest_updates and any(change.needs_weights for change in changes)
        if lacks_weights or longest.calls < fewest_calls:
            return Outcome.UNTESTED, "too little could be compared"
        return Outcome.IDENTICAL, ""

    def proof(self, changes: Sequence[Change], pairs: Sequence[tuple[Trace, Trace]], *, is_final: bool = True) -> Proof:
        """Of runs with those changes and without. What no two runs share, such as a time in an info, is left out."""
        runs = [self._compare(*pair) for pair in pairs]
        changed = {part: call for run in runs for part, call in run.differences.items() if part not in self._varying}
        longest = max(runs, key=lambda run: run.calls, default=_Comparison())
        longest.updates = max((run.updates for run in runs if _WEIGHTS not in self._varying), default=0)
        outcome, reason = self._judge(changes, longest, changed, self.fewest_calls if is_final else 2)
        backends = [change.described.backend for change in changes if change.described.backend]
        ties = [tie for backend in backends for tie in self.ties(backend.start_method)]
        return Proof(
            Outcome.TIED if ties and outcome.has_diff else outcome,
            longest.steps,
            longest.episodes,
            longest.updates,
            has_same_actions=bool(longest.calls) and not any(ACTIONS in run.differences for run in runs),
            ignored_infos=sorted(self._varying.keys() - {*_ESSENTIAL, *_OF_THE_LEARNER}),
            objections=[*ties, *([Objection(place_of(self._build), reason)] if reason else [])],
        )
