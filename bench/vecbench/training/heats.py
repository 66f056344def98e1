"""One heat: new runs of the unchanged script and of some contenders do the same work in turns."""

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from vecbench.host import scratch
from vecbench.measure.progress import Progress
from vecbench.training import launching
from vecbench.training.launching import RunningScript, ScriptError
from vecbench.training.proof import Trace
from vecbench.training.records import UNCHANGED, Coverage, Lap, Phase, Role, Watch
from vecbench.training.runs import FirstRun
from vecbench.training.turn_taking import Turnstile
from vecbench.training.watch.messages import Orders

_BLOCKS, _LONGEST_TURN_S, _FEWEST_TURNS = 5, 0.25, 10
_SLOWEST, _HOPELESS = 3.0, 1.4
"""A turn may take the first times as long as the unchanged script's. At the second, a run may be dropped."""


@dataclass(frozen=True)
class Course:
    seconds: float
    """How long the unchanged script is timed, at least."""
    learning_s: float
    """How much of that must be learning."""
    skips_first_cycle: bool
    ends_s: float
    """On the monotonic clock."""
    patience_s: float
    """A turn that overruns by so much has hung."""
    transcribes: bool = True
    fewest_steps: int = 0


def _total(laps: list[Lap]) -> Lap:
    times_s = {str(phase): round(sum(lap.phases_s[phase] for lap in laps), 6) for phase in laps[0].phases_s}
    return Lap(sum(lap.steps for lap in laps), sum(lap.updates for lap in laps), times_s)


@dataclass
class Entrant:
    edited: dict[str, bytes]
    has_other_cycles: bool = False
    """Then it can't do the same work, so it gets the same time, until it has made a whole cycle."""
    may_be_dropped: bool = False
    """Once it is clearly slow."""
    laps: list[Lap] = field(default_factory=list)
    """Without the warm-up."""
    ticks: int = 0
    trace: Trace = field(default_factory=Trace)
    watch: Watch | None = None
    memory_mb: float = 0.0
    error: ScriptError | None = None
    is_warm: bool = False
    is_out: bool = False

    @property
    def timed_s(self) -> float:
        return sum(sum(lap.phases_s.values()) for lap in self.laps)

    @property
    def blocks(self) -> list[Lap]:
        """The laps are dealt out, so that each block has every phase."""
        return [_total(self.laps[first::_BLOCKS]) for first in range(min(_BLOCKS, len(self.laps)))]


class Heat:
    """`entrants` are by their keys, and hold what each has done afterwards."""

    def __init__(self, first: FirstRun, progress: Progress, course: Course, entrants: Mapping[str, Entrant]) -> None:
        self._first, self._progress, self._course, self._entrants = first, progress, course, entrants
        self._leader, self._scripts = entrants[UNCHANGED], dict[int, RunningScript]()
        self._turn_s = min(_LONGEST_TURN_S, course.seconds / _FEWEST_TURNS)
        self._marks: list[tuple[int, float]] = []
        """The leader's ticks after each turn, and how long that took."""

    @contextmanager
    def _alive(self, entrants: list[Entrant]) -> Iterator[None]:
        first = self._first
        whole = Trace.of(first.script.envs).exchanges
        seeds = {number: own[:1] for number, own in whole.items()}
        with ExitStack() as running:
            for entrant in entrants:
                turnstile = running.enter_context(
                    closing(Turnstile(first.numbers(Role.TRAINING), first.build.process.is_child))
                )
                orders, folder = (
                    Orders(transcribes=True, edited=entrant.edited),
                    running.enter_context(scratch.folder()),
                )
                transcripts = {} if entrant.has_other_cycles else whole if self._course.transcribes else seeds
                start = first.request.running(orders, folder, self._progress, transcripts, turnstile)
                self._scripts[id(entrant)] = running.enter_context(start)
            for entrant in entrants:
                running.callback(self._scripts[id(entrant)].interrupt)  # So that they all end at the same time.
            for entrant in entrants:
                self._turn(entrant, None, 0, (len(entrants) + 1) * first.took_s + self._course.patience_s)
            yield
            for entrant in entrants:
                script = self._scripts[id(entrant)]
                entrant.trace, entrant.memory_mb = Trace.of(script.envs), script.memory_mb()

    def _turn(self, entrant: Entrant, last_tick: int | None, seconds: float, patience_s: float) -> None:
        script, left_s = self._scripts[id(entrant)], self._course.ends_s - time.monotonic()
        if entrant.is_out or (last_tick or entrant.ticks + 1) <= entrant.ticks:
            return
        lap = None
        try:
            lap = script.take_turn(min(left_s, patience_s), last_tick, seconds) if left_s > 0 else None
        except TimeoutError:
            entrant.error = script.error(f"hung for {patience_s:.0f} s.") if patience_s < left_s else None
        except launching.ScriptError as error:
            entrant.error = error
        if script.exit_code == 0 and not entrant.ticks and self._leader.ticks > 1:
            entrant.error = script.error("ended before it had trained.")
        entrant.is_out = lap is None
        if lap and seconds:
            entrant.ticks += lap.steps + lap.updates
            if entrant.has_other_cycles:
                entrant.watch = script.so_far()
            if entrant.is_warm:
                per_call = (entrant.watch or self._first.watch).steps_per_call
                entrant.laps.append(replace(lap, steps=lap.steps * per_call))
            entrant.is_warm |= bool(lap.updates) or not self._course.skips_first_cycle

    def _lead(self) -> None:
        start_s = time.monotonic()
        self._turn(self._leader, None, self._turn_s, self._course.ends_s - start_s + 1)
        self._marks.append((self._leader.ticks, time.monotonic() - start_s))

    def _follow(self, entrant: Entrant, mark: tuple[int, float]) -> None:
        tick, took_s = mark
        if entrant.has_other_cycles:
            self._turn(entrant, None, self._turn_s, self._course.ends_s)
            return
        self._turn(entrant, tick, _SLOWEST * max(took_s, self._turn_s), 10 * took_s + self._course.patience_s)
        if entrant.may_be_dropped and len(entrant.laps) == _BLOCKS - 1:
            theirs_s = sum(sum(lap.phases_s.values()) for lap in self._leader.laps[: _BLOCKS - 1])
            entrant.is_out |= entrant.timed_s > _HOPELESS * theirs_s

    def _needs_more(self, entrant: Entrant) -> bool:
        course = self._course
        if entrant.is_out:
            return False
        if entrant.has_other_cycles:
            has_cycle = entrant.watch and entrant.watch.coverage is not Coverage.NO_CYCLE
            return not has_cycle or entrant.timed_s < course.seconds
        learning_s = sum(lap.phases_s[Phase.LEARNING] for lap in entrant.laps)
        is_short = entrant.timed_s < course.seconds or sum(lap.steps for lap in entrant.laps) < course.fewest_steps
        return entrant is self._leader and (is_short or learning_s < course.learning_s)

    def run(self, *, together: bool) -> None:
        """Otherwise each runs alone, after the one before has ended."""
        followers = [entrant for entrant in self._entrants.values() if entrant is not self._leader]
        beside, generator = followers if together else [], random.Random(0)
        with self._alive([self._leader, *beside]):
            while not self._leader.is_out and any(map(self._needs_more, [self._leader, *beside])):
                if beside and all(entrant.is_out for entrant in beside):
                    break
                self._lead()
                for entrant in generator.sample(beside, len(beside)):
                    self._follow(entrant, self._marks[-1])
        for entrant in [] if together or self._leader.error else followers:
            if time.monotonic() < self._course.ends_s:
                with self._alive([entrant]):
                    for mark in self._marks:
                        self._follow(entrant, mark)
                    while self._needs_more(entrant):
                        self._follow(entrant, self._marks[-1])
