"""Finds the training env and its cycles among a script's steps, and shares the time among phases."""

import linecache
import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from vecbench.measure.profiling.stacks import Frame
from vecbench.measure.scripts.journals import Stepped
from vecbench.model import grouped
from vecbench.model.scripts import Coverage, Phase, Role, SeenEnv, Stretch, Watch
from vecbench.watch.messages import Site

_MOST_STRETCHES, _FEWEST_CALLS = 10, 3
_NAMED_FOR_EVALUATION = re.compile(r"\s*[\w.]*?(?<![a-z])(eval|test)\w*\s*(:[^=]*)?=", re.IGNORECASE)


def place(site: Site) -> str:
    path = Path(site.file)
    is_near = path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    file = path.relative_to(Path.cwd()).as_posix() if is_near else Frame("", site.file, 0).short_file
    return f"{file}:{site.span[0]}"


def _times_s(env: Stepped) -> tuple[np.ndarray, np.ndarray]:
    """When each step began and ended."""
    ends_s = np.array(env.calls.ends_s)
    return ends_s - np.array(env.calls.spent_s), ends_s


def cycle_starts(env: Stepped) -> np.ndarray:
    """The steps that follow learning. Without torch's optimizers, that is a long pause at a regular distance."""
    after_updates = 1 + np.flatnonzero(np.diff(np.array(env.calls.updates)))
    if len(after_updates) or len(env.calls.ends_s) < _FEWEST_CALLS:
        return after_updates
    starts_s, ends_s = _times_s(env)
    gaps_s = starts_s[1:] - ends_s[:-1]
    after_pauses = 1 + np.flatnonzero(gaps_s > max(10 * np.median(gaps_s), 0.4 * np.sort(gaps_s)[-2]))
    distances = np.diff(after_pauses)
    if len(distances) >= 2 and (usual := np.bincount(distances).argmax()) > 1 and (distances == usual).mean() > 0.6:
        return np.extract(after_pauses % usual == after_pauses[np.argmax(distances == usual)] % usual, after_pauses)
    return after_updates


def _is_named_for_evaluation(env: Stepped) -> bool:
    """By the function that steps it, or by the variable that takes it."""
    line = linecache.getline(env.build.site.file, env.build.site.span[0])
    return 2 * env.evaluating_looks > env.looks or bool(_NAMED_FOR_EVALUATION.match(line))


def training_env(envs: list[Stepped]) -> Stepped | None:
    """None until there is one that has made a few steps. A script may evaluate before it trains."""

    def claim(env: Stepped) -> tuple[bool, int, int]:
        return not _is_named_for_evaluation(env), len(cycle_starts(env)), len(env.calls.ends_s) * env.build.num_envs

    return max((env for env in envs if len(env.calls.ends_s) >= _FEWEST_CALLS), key=claim, default=None)


def _role(env: Stepped, main_cycles: int) -> Role:
    """Of an env other than the main one."""
    if not env.calls.ends_s:
        return Role.IDLE
    keeps_up = not _is_named_for_evaluation(env) and len(cycle_starts(env)) > 0.8 * main_cycles
    return Role.TRAINING if keeps_up else Role.EVALUATION


def _seen(envs: list[Stepped], role: Role) -> SeenEnv:
    build, calls = envs[0].build, sum(len(env.calls.ends_s) for env in envs)
    wrappers_s = [
        (name, round(sum(env.calls.wrappers_s.get(name, 0) for env in envs) / calls, 9))
        for name in envs[0].calls.wrappers_s
    ]
    spent_s = round(sum(sum(env.calls.spent_s) for env in envs), 6)
    return SeenEnv(build.kind, place(build.site), build.num_envs, role, calls, spent_s, wrappers_s)


def _within_gaps(other: Stepped, main_ends_s: np.ndarray, *, with_its_gaps: bool) -> np.ndarray:
    """The time that another env takes after each step of the main one."""
    starts_s, ends_s = _times_s(other)
    gaps = np.searchsorted(main_ends_s, ends_s)
    spent_s = ends_s - starts_s
    if with_its_gaps:  # The policy's time is part of an evaluation.
        spent_s[1:] += np.where(gaps[1:] == gaps[:-1], starts_s[1:] - ends_s[:-1], 0)
    return np.bincount(gaps, spent_s, len(main_ends_s) + 1)[1:-1]


def _phases_s(main: Stepped, others: list[tuple[Stepped, Role]], marks: np.ndarray) -> dict[Phase, np.ndarray]:
    """For each step but the last: the time of each phase from its start until the next step's."""
    starts_s, ends_s = _times_s(main)
    left_s = np.maximum(0, starts_s[1:] - ends_s[:-1])
    phases_s = {phase: np.zeros(len(left_s)) for phase in Phase}
    phases_s[Phase.ENV] += (ends_s - starts_s)[:-1]

    def take(phase: Phase, wanted_s: np.ndarray | float) -> None:
        taken_s = np.minimum(left_s, wanted_s)
        phases_s[phase] += taken_s
        left_s[:] -= taken_s

    for env, role in others:
        evaluates = role is Role.EVALUATION
        take(Phase.EVALUATION if evaluates else Phase.ENV, _within_gaps(env, ends_s, with_its_gaps=evaluates))
    take(Phase.WRAPPERS, sum(main.calls.wrappers_s.values()) / len(ends_s))
    take(Phase.LEARNING, np.where(np.isin(np.arange(1, len(ends_s)), marks), np.inf, 0))
    take(Phase.COLLECTING, np.inf)
    return phases_s


def summarise(envs: list[Stepped], main: Stepped, *, is_changed: bool = False) -> Watch:
    """The first cycle is left out if there are more, since it holds warm-up, and often steps with no policy."""
    marks, steps = cycle_starts(main), len(main.calls.ends_s)
    roles = [(main, Role.TRAINING), *((env, _role(env, len(marks))) for env in envs if env is not main)]
    if len(marks) > 1:
        coverage, edges = Coverage.CYCLES, marks
    elif len(marks):
        coverage, edges = Coverage.FIRST_CYCLE, np.array([min(1, marks[0] - 1), marks[0]])
    else:
        coverage, edges = Coverage.NO_CYCLE, np.arange(1, steps)  # The first step's time holds the first reset's.
    count = min(_MOST_STRETCHES, len(edges) - 1)
    cuts = [int(edges[(len(edges) - 1) * index // count]) for index in range(count + 1)]
    phases_s = _phases_s(main, [pair for pair in roles[1:] if pair[1] is not Role.IDLE], marks)
    stretches = [
        Stretch(end - start, {str(phase): round(float(own[start:end].sum()), 7) for phase, own in phases_s.items()})
        for start, end in pairwise(cuts)
    ]
    between_s = sum(own for phase, own in phases_s.items() if phase is not Phase.ENV)
    alike = grouped(roles, lambda pair: (pair[0].build.site, pair[0].build.kind, pair[0].build.num_envs, pair[1]))
    return Watch(
        envs=[_seen([env for env, _ in pairs], pairs[0][1]) for pairs in alike.values()],
        coverage=coverage,
        cycles=0 if coverage is Coverage.NO_CYCLE else len(edges) - 1,
        stretches=stretches,
        steps_per_call=main.build.steps_per_call,
        between_calls_s=round(float(np.median(np.asarray(between_s)[cuts[0] : cuts[-1]])), 9),
        is_changed=is_changed,
    )
