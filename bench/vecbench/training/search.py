"""The stages of `tune` on a script: a survey of single changes, a what-if, and finals of the best combinations."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from vecbench.measure.harness import Harness
from vecbench.model import digest
from vecbench.training import choosing, gains
from vecbench.training.changes import kinds
from vecbench.training.changes.change import Change
from vecbench.training.changes.edits import NoEditError
from vecbench.training.changes.kinds import Combination
from vecbench.training.heats import Entrant, Heat
from vecbench.training.proof import Evidence, Trace
from vecbench.training.records import UNCHANGED, Contender, Coverage, HeatResult, Outcome, Phase, Script
from vecbench.training.runs import FirstRun
from vecbench.training.schedule import Schedule

_PRECISE, _FEWEST_HEATS = 0.05, 3


class Search:
    """It fills in `script`, which may hold a stored run's heats."""

    def __init__(
        self,
        first: FirstRun,
        harness: Harness,
        script: Script,
        evidence: Evidence,
        changes: list[Change],
        schedule: Schedule,
    ) -> None:
        self._first, self._harness, self._script, self._evidence = first, harness, script, evidence
        self._changes, self._schedule = {own.name: own for own in changes}, schedule
        self._pairs: dict[int, list[tuple[Trace, Trace]]] = {}
        """By the `id` of a contender."""
        self._earlier_proofs = {id(own): own.proof for own in script.finalists}
        script.changes |= {change.name: change.described for change in changes}

    def combination(self, contender: Contender) -> Combination:
        return tuple(self._changes[name] for name in contender.changes)

    def _contender(self, names: Sequence[str]) -> Contender | None:
        """None if the edits don't go together."""
        with suppress(NoEditError, KeyError):
            contents = kinds.applied(tuple(self._changes[name] for name in names)).contents()
            return Contender(list(names), digest(repr(list(contents.values()))))
        return None

    def is_current(self, contender: Contender) -> bool:
        """Whether a stored one would be built from the same source today."""
        return getattr(self._contender(contender.changes), "source", None) == contender.source

    def _run(
        self, contenders: list[Contender], seconds: float, ends_s: float, *, learns: bool, is_final: bool
    ) -> dict[str, Entrant]:
        """All at once if they can be. Copies of a script may clash, as over a port or the GPU's memory."""
        transcribes = any(id(own) not in self._pairs for own in contenders)
        course = self._schedule.course(seconds, ends_s, learns=learns, transcribes=transcribes)
        while True:
            entrants = {UNCHANGED: Entrant({})}
            for contender in contenders:
                changes = self.combination(contender)
                entrants[contender.key] = Entrant(
                    kinds.applied(changes).contents(),
                    has_other_cycles=any(own.num_envs for own in changes),
                    may_be_dropped=not is_final and all(own.parent != contender.key for own in contenders),
                )
            together = self._schedule.fit_together(len(entrants))
            Heat(self._first, self._harness.progress, course, entrants).run(together=together)
            leader, *others = entrants.values()
            may_have_clashed = leader.error or (all(own.error for own in others) and not self._script.heats)
            if not (together and may_have_clashed):
                break
            self._schedule.may_share = False
        if leader.laps:
            laps = {key: own.blocks for key, own in entrants.items() if own.laps and not own.error}
            self._script.heats.append(HeatResult(is_final, together, laps))
        return entrants

    def _note_failure(self, contender: Contender, entrant: Entrant) -> None:
        if error := entrant.error:
            self._harness.logs[log := f"logs/{contender.key}.log"] = error.output
            contender.failure = f"it {error.reason} Its last line was: {error.last_line} (see {log})"
        elif (limit_mb := self._schedule.max_memory_mb) and entrant.memory_mb > limit_mb:
            contender.failure = f"it needs {entrant.memory_mb:,.0f} MB, over --max-memory-mb {limit_mb:g}"
        elif entrant.has_other_cycles and (watch := entrant.watch):
            if watch.envs[0].num_envs == self._first.build.num_envs:
                contender.failure = "it still built as many envs, since their number is set elsewhere"
            elif watch.coverage is Coverage.NO_CYCLE:
                contender.failure = "it made no whole cycle within the budget"
            contender.updates_per_step = watch.updates_per_step or None

    def _heat(
        self, contenders: list[Contender], seconds: float, ends_s: float, *, learns: bool, is_final: bool
    ) -> bool:
        """Whether the unchanged script could be timed."""
        entrants = self._run(contenders, seconds, ends_s, learns=learns, is_final=is_final)
        if error := entrants[UNCHANGED].error:
            self._harness.logs[log := "logs/script-again.log"] = error.output
            self._harness.run.warn(f"In a later run, the script {error.reason} See {log}.")
            return False
        self._evidence.add_unchanged(entrants[UNCHANGED].trace)
        for contender in contenders:
            self._note_failure(contender, entrant := entrants[contender.key])
            reference = entrants[UNCHANGED if is_final else contender.parent]
            (pairs := self._pairs.setdefault(id(contender), [])).append((reference.trace, entrant.trace))
            earlier = self._earlier_proofs.get(id(contender))
            if earlier is None or earlier.outcome in (Outcome.IDENTICAL, Outcome.UNTESTED):
                contender.proof = self._evidence.proof(self.combination(contender)[0 if is_final else -1 :], pairs)
        self._save()
        return bool(entrants[UNCHANGED].laps)

    def run(self, save: Callable[[], None]) -> None:
        """`save` is called after each heat."""
        self._save, script = save, self._script
        if script.untried or gains.lacks_proof(script) or not script.finalists:
            self._survey()
            self._what_if()
        self._finals()

    def _survey(self) -> None:
        """Each change once, on top of others."""
        script = self._script
        changes = [change for change in self._changes.values() if not change.num_envs]
        rungs, learns = self._schedule.survey(changes)
        seconds = self._schedule.survey_seconds(len(rungs), learns=learns)
        script.survey = list(filter(None, (self._contender([own.name for own in rung]) for rung in rungs)))
        script.heats = [heat for heat in script.heats if heat.is_final]
        if script.survey:
            self._harness.progress.begin(f"Trying {len(script.survey)} changes")
            self._heat(script.survey, seconds, self._schedule.survey_ends_s(), learns=learns, is_final=False)
        tried = {own.changes[-1] for own in script.survey if own.failure or gains.own_gain(script, own)}
        script.untried = [change.name for change in changes if change.name not in tried]
        known = {own.key: own for own in script.finalists}
        chosen = filter(None, map(self._contender, choosing.finalists(script, self._changes)))
        script.finalists = [known.get(own.key, own) for own in chosen]
        for contender in script.finalists:
            contender.predicted_gain = gains.gain_of(script, gains.predicted_ratios(script, contender.changes))
            contender.proof = contender.proof or self._evidence.proof(self.combination(contender), [])

    def _what_if(self) -> None:
        """More envs, with the changes to the learner that keep the results."""
        script = self._script
        for change in (own for own in self._changes.values() if own.num_envs):
            kept = choosing.identical(script, self._changes)
            contender = self._contender([*kept, change.name]) or self._contender([change.name])
            ends_s = self._schedule.what_if_ends_s(change, has_finals=bool(script.finalists))
            if contender is None or ends_s is None:
                script.untried.append(change.name)
                continue
            self._harness.progress.begin(f"Trying {change.described.title}")
            self._heat([contender], self._schedule.least_s, ends_s, learns=True, is_final=True)
            script.finalists += [contender] if contender.proof else []

    def _finals(self) -> None:
        """New runs, since whatever wins a survey has had luck too."""
        script, schedule = self._script, self._schedule

        def live() -> list[Contender]:
            wanted = [own for own in script.finalists if not any(change.num_envs for change in self.combination(own))]
            return [
                own
                for own in wanted
                if not own.failure
                and own.proof
                and (own.proof.outcome.has_diff or own.proof.outcome is Outcome.UNTESTED)
            ]

        needs_weights = any(Phase.LEARNING in script.changes[name].phases for own in live() for name in own.changes)
        took_s = 0.0
        for number, heat in enumerate(schedule.finals(len(live()), needs_weights=needs_weights), 1):
            start_s, contenders = time.monotonic(), live()[: heat.size]
            if not contenders or (number > 2 and start_s + 0.9 * took_s > schedule.ends_s):
                return
            self._harness.progress.begin(f"Confirming, heat {number}")
            if not self._heat(contenders, heat.seconds, schedule.ends_s, learns=heat.learns, is_final=True):
                return
            took_s, gain = time.monotonic() - start_s, gains.measured_gain(script, contenders[0])
            if (
                number == _FEWEST_HEATS
                and gain
                and (gain.reach or math.inf) < _PRECISE
                and not gains.settling_factor(script, contenders[0])
            ):
                return
