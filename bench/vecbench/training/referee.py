"""Holds heats, and records each contender's times, failure and proof."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from vecbench.measure.harness import Harness
from vecbench.model import digest
from vecbench.training.changes import kinds
from vecbench.training.changes.change import Change
from vecbench.training.changes.edits import NoEditError
from vecbench.training.changes.kinds import Combination
from vecbench.training.heats import Entrant, Heat
from vecbench.training.proof import Evidence, Trace
from vecbench.training.records import UNCHANGED, Contender, Coverage, HeatResult, Outcome, Script
from vecbench.training.runs import FirstRun
from vecbench.training.schedule import Schedule


class Referee:
    """`script` may hold a stored run's heats."""

    def __init__(
        self,
        first: FirstRun,
        harness: Harness,
        script: Script,
        evidence: Evidence,
        changes: list[Change],
        schedule: Schedule,
    ) -> None:
        self._first, self._harness, self._evidence = first, harness, evidence
        self.script, self.schedule, self.changes = script, schedule, {own.name: own for own in changes}
        self.save: Callable[[], None] = lambda: None
        self._pairs: dict[tuple[bool, str], list[tuple[Trace, Trace]]] = {}
        """By whether they are from the finals, and by the contender's key."""
        self._stored_proofs = {own.key: own.proof for own in script.finalists}
        script.changes |= {change.name: change.described for change in changes}

    def combination(self, contender: Contender) -> Combination:
        return tuple(self.changes[name] for name in contender.changes)

    def contender(self, names: Sequence[str]) -> Contender | None:
        """None if the edits don't go together."""
        with suppress(NoEditError, KeyError):
            contents = kinds.applied(changes := tuple(self.changes[name] for name in names)).contents()
            return Contender(list(names), digest(repr(list(contents.values()))), self._evidence.proof(changes, []))
        return None

    def is_current(self, contender: Contender) -> bool:
        """Whether a stored one would be built from the same source today."""
        return getattr(self.contender(contender.changes), "source", None) == contender.source

    def _entrants(self, contenders: list[Contender], *, is_final: bool) -> dict[str, Entrant]:
        entrants = {UNCHANGED: Entrant({})}
        for contender in contenders:
            changes = self.combination(contender)
            entrants[contender.key] = Entrant(
                kinds.applied(changes).contents(),
                has_other_cycles=any(own.num_envs for own in changes),
                may_be_dropped=not is_final and all(own.parent != contender.key for own in contenders),
            )
        return entrants

    def _note_failure(self, contender: Contender, entrant: Entrant) -> None:
        if error := entrant.error:
            self._harness.logs[log := f"logs/{contender.key}.log"] = error.output
            contender.failure = f"it {error.reason} Its last line was: {error.last_line} (see {log})"
        elif (limit_mb := self.schedule.max_memory_mb) and entrant.memory_mb > limit_mb:
            contender.failure = f"it needs {entrant.memory_mb:,.0f} MB, over --max-memory-mb {limit_mb:g}"
        elif entrant.has_other_cycles and (watch := entrant.watch):
            if watch.envs[0].num_envs == self._first.build.num_envs:
                contender.failure = "it still built as many envs, since their number is set elsewhere"
            elif watch.coverage is Coverage.NO_CYCLE:
                contender.failure = "it made no whole cycle within the budget"
            contender.updates_per_step = watch.updates_per_step or None

    def _prove(self, contender: Contender, pair: tuple[Trace, Trace], *, is_final: bool) -> None:
        """A stored run's doubt stays, and so does its proof where less could be compared now."""
        (pairs := self._pairs.setdefault((is_final, contender.key), [])).append(pair)
        changes, stored = self.combination(contender), self._stored_proofs.get(contender.key) if is_final else None
        proof = self._evidence.proof(changes if is_final else changes[-1:], pairs, is_final=is_final)
        is_news = proof.outcome is not Outcome.UNTESTED
        if stored is None or stored.outcome is Outcome.UNTESTED or (stored.outcome is Outcome.IDENTICAL and is_news):
            contender.proof = proof
        else:
            contender.proof = stored

    def hold(
        self, label: str, contenders: list[Contender], seconds: float, ends_s: float, *, learns: bool, is_final: bool
    ) -> bool:
        """One heat. Says whether the unchanged script could be timed."""
        self._harness.progress.begin(label)
        transcribes = any((is_final, own.key) not in self._pairs for own in contenders)
        course = self.schedule.course(seconds, ends_s, learns=learns, transcribes=transcribes)
        if transcribes and is_final:
            course = replace(course, fewest_steps=self._evidence.fewest_calls * self._first.build.steps_per_call)
        while True:
            entrants = self._entrants(contenders, is_final=is_final)
            together = self.schedule.fit_together(list(map(self.combination, contenders)))
            Heat(self._first, self._harness.progress, course, entrants).run(together=together)
            leader, *others = entrants.values()
            # Copies of a script may clash, as over a port.
            if not (together and (leader.error or (all(own.error for own in others) and not self.script.heats))):
                break
            self.schedule.may_share = False
        if leader.error:
            self._harness.logs[log := "logs/script-again.log"] = leader.error.output
            self._harness.run.warn(f"In a later run, the script {leader.error.reason} See {log}.")
            return False
        if leader.laps:
            laps = {key: own.blocks for key, own in entrants.items() if own.laps and not own.error}
            self.script.heats.append(HeatResult(is_final, together, laps))
        self._evidence.add_unchanged(leader.trace)
        for contender in contenders:
            self._note_failure(contender, entrant := entrants[contender.key])
            reference = leader if is_final else entrants[contender.parent]
            self._prove(contender, (reference.trace, entrant.trace), is_final=is_final)
        self.save()
        return bool(leader.laps)
