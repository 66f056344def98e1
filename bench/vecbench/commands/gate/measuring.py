"""Measures pairs of each case until it has a verdict."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vecbench.commands.gate import pairing
from vecbench.commands.gate.evidence import Evidence
from vecbench.commands.gate.records import GateRun
from vecbench.commands.gate.sides import Sides
from vecbench.measure.harness import Harness
from vecbench.measure.pair import Pair
from vecbench.measure.progress import Progress
from vecbench.stats import sequential


@contextmanager
def paired(run: GateRun, sides: Sides, progress: Progress, deadline_s: float) -> Iterator[Harness]:
    """A harness for both sides, once it is settled which cases can be compared."""
    pairer = pairing.Pairer(run, sides)
    with Harness(run, progress, pairer.runtime_of) as harness:
        harness.deadline = deadline_s
        pairer.settle(harness)
        yield harness


def measure_pairs(
    harness: Harness,
    run: GateRun,
    most_s: float,
    *,
    most_pairs: int | None = None,
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    """`most_s` is the longest that one pair may take."""
    for number in range(most_pairs or max(sequential.LOOKS)):
        due = [(*own, evidence) for own in run.live_pairs() if not (evidence := Evidence(run, *own)).is_over]
        if not due:
            return
        label = f"Pairs up to {min(size for size in sequential.LOOKS if size > number)}" if number else "A long pair"
        for case, twin, own, evidence in due:
            harness.progress.begin(f"{label}: {case.env}")
            if notes := Pair(harness, [twin, case], number).measure(evidence.next_length(most_s)):
                own.notes.append(notes)
            checkpoint()
        harness.launchers.close()  # Forks share their launcher's memory layout and hash seed.
