"""All the changes that suit a script, and the contenders in which the survey tries them."""

from collections.abc import Iterable
from dataclasses import dataclass

from vecbench.training.changes import (
    device,
    foreach,
    library_backends,
    more_envs,
    native_envs,
    threads,
    validation,
    vector_env,
)
from vecbench.training.changes.change import Change, Seen
from vecbench.training.changes.edits import Edits, NoEditError

_KINDS = (validation, foreach, threads, vector_env, library_backends, native_envs, device, more_envs)
Combination = tuple[Change, ...]


def applied(changes: Combination) -> Edits:
    """A later change may edit an argument of a call that an earlier one rewrites, so it goes first."""
    edits = Edits()
    for change in reversed(changes):
        change.edit(edits)
    return edits


@dataclass(frozen=True)
class Proposals:
    changes: list[Change]
    refusals: list[str]
    """Of those that could not be written into the script."""


def propose(seen: Seen) -> Proposals:
    changes, refusals = [], dict[object, str]()
    for kind in _KINDS:
        for change in kind.propose(seen):
            try:
                applied((change,)).contents()
                changes.append(change)
            except NoEditError as error:
                refusals.setdefault((kind, str(error)), f"{change.described.title}: {error}")
    return Proposals(changes, list(refusals.values()))


def ladder(changes: Iterable[Change]) -> list[Combination]:
    """One contender for each change, which adds it to an earlier contender. The most promising come first.

    A backend that loses beside torch's idle threads may win without them, so it gets the first change that ends them.
    """
    rungs: list[Combination] = []
    switches: Combination = ()
    with_threads: Combination | None = None
    later: list[Combination] = []
    groups = set()
    for change in changes:
        if not change.group:
            rung = switches = (*switches, change)
        elif change.group == vector_env.GROUP:
            rung = (*(with_threads or switches), change)
        else:
            rung = (*switches, change)
            with_threads = with_threads or (rung if change.frees_cpus else None)
        (later if change.group and change.group in groups else rungs).append(rung)
        groups.add(change.group)
    return rungs + later
