"""Finds the training env and its cycles among a script's steps, and shares the time among phases."""

import linecache
import re
from bisect import bisect_left
from pathlib import Path

import numpy as np

from vecbench.envs.redirect import is_installed
from vecbench.measure.profiling.stacks import Frame
from vecbench.model import grouped
from vecbench.training.journals import Stepped
from vecbench.training.records import Phase, Role, SeenEnv, Watch
from vecbench.training.tally import Tally
from vecbench.training.watch.messages import Build, Site

_FEWEST_CALLS, _MOST_KEPT_STEPS = 3, 200_000
_NAMED_FOR_EVALUATION = re.compile(
    r"\s*[\w.]*?(?<![a-z])(eval|test)\w*\s*(:[^=]*)?=|.*(?<![a-z])(eval|test)\w*\.reset\(", re.IGNORECASE
)


def place(file: str, line: int) -> str:
    path = Path(file)
    if Path.cwd() in Path.home().parents and path.is_relative_to(Path.home()):  # The way there names the user.
        return f"~/{path.relative_to(Path.home()).as_posix()}:{line}"
    is_near = path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    return f"{path.relative_to(Path.cwd()).as_posix() if is_near else Frame('', file, 0).short_file}:{line}"


def is_users(file: str) -> bool:
    """A console script, such as the RL Zoo's, lies outside the packages but is none of the user's."""
    return file.endswith(".py") and not is_installed(Path(file))


def _users_site(build: Build) -> Site:
    return next((site for site in build.stack if is_users(site.file)), build.site)


def place_of(build: Build) -> str:
    """The user's own line, if one led to it."""
    site = _users_site(build)
    return place(site.file, site.span[0])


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


def _cycles(env: Stepped) -> int:
    return env.earlier_cycles + len(cycle_starts(env))


def _is_named_for_evaluation(env: Stepped) -> bool:
    """By the function that steps it, or by the variable that takes it."""
    line = linecache.getline(env.build.site.file, env.build.site.span[0])
    return 2 * env.evaluating_looks > env.looks or bool(_NAMED_FOR_EVALUATION.match(line))


def training_env(envs: list[Stepped]) -> Stepped | None:
    """None until there is one that has made a few steps. A script may evaluate before it trains."""

    def claim(env: Stepped) -> tuple[bool, int, int]:
        return not _is_named_for_evaluation(env), _cycles(env), env.steps * env.build.num_envs

    return max((env for env in envs if env.steps >= _FEWEST_CALLS), key=claim, default=None)


def _role(env: Stepped, main_cycles: int) -> Role:
    """Of an env other than the main one."""
    if not env.steps:
        return Role.IDLE
    keeps_up = not _is_named_for_evaluation(env) and _cycles(env) > 0.8 * main_cycles
    return Role.TRAINING if keeps_up else Role.EVALUATION


def _seen(envs: list[Stepped], role: Role) -> SeenEnv:
    build, calls = envs[0].build, sum(env.steps for env in envs)
    wrappers_s = [
        (name, round(sum(env.calls.wrappers_s.get(name, 0) for env in envs) / calls, 9))
        for name in envs[0].calls.wrappers_s
    ]
    spent_s = round(sum(env.earlier_spent_s + sum(env.calls.spent_s) for env in envs), 6)
    return SeenEnv(build.kind, place_of(build), build.num_envs, role, calls, spent_s, wrappers_s)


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
    take(Phase.WRAPPERS, sum(main.calls.wrappers_s.values()) / main.steps)
    take(Phase.LEARNING, np.where(np.isin(np.arange(1, len(ends_s)), marks), np.inf, 0))
    take(Phase.COLLECTING, np.inf)
    return phases_s


def roles_of(envs: list[Stepped], main: Stepped) -> list[tuple[Stepped, Role]]:
    main_cycles = _cycles(main)
    return [(main, Role.TRAINING), *((env, _role(env, main_cycles)) for env in envs if env is not main)]


def tally(envs: list[Stepped], main: Stepped) -> Tally:
    _, *others = roles_of(envs, main)
    marks = cycle_starts(main)
    return main.tally.plus(_phases_s(main, [pair for pair in others if pair[0].calls.ends_s], marks), marks)


def condense(envs: list[Stepped]) -> None:
    """Once there are many steps, keep only their totals, so that memory doesn't grow with the calls."""
    if sum(len(env.calls.ends_s) for env in envs) <= _MOST_KEPT_STEPS or not (main := training_env(envs)):
        return
    main.tally, until_s = tally(envs, main), main.calls.ends_s[-1]
    for env in envs:
        count = bisect_left(env.calls.ends_s, until_s)
        if len(env.calls.ends_s) - count > _MOST_KEPT_STEPS // 2:  # One long evaluation, which counts as one step.
            began_s, count = env.calls.ends_s[count] - env.calls.spent_s[count], len(env.calls.ends_s) - 1
            env.earlier_spent_s += env.calls.spent_s[-1] - (whole_s := env.calls.ends_s[-1] - began_s)
            env.calls.spent_s[-1] = whole_s
        env.earlier_cycles += int((cycle_starts(env) <= count).sum())
        env.drop(count)


def _updates_per_call(env: Stepped) -> float:
    marks, updates = cycle_starts(env), env.calls.updates
    if len(marks) > 1:
        return float((updates[marks[-1]] - updates[marks[0]]) / (marks[-1] - marks[0]))
    last = int(marks[0]) if len(marks) else len(updates) - 1
    return updates[last] / max(1, env.earlier_steps + last)


def summarise(envs: list[Stepped], main: Stepped) -> Watch:
    roles = roles_of(envs, main)
    found = tally(envs, main)
    coverage, cycles, stretches = found.best()
    roles = [pair for pair in roles if pair[1] is not Role.IDLE]
    alike = grouped(roles, lambda pair: (pair[0].build.site, pair[0].build.kind, pair[0].build.num_envs, pair[1]))
    return Watch(
        envs=[_seen([env for env, _ in pairs], pairs[0][1]) for pairs in alike.values()],
        coverage=coverage,
        cycles=cycles,
        stretches=stretches,
        steps_per_call=main.build.steps_per_call,
        between_calls_s=round(found.between_calls_s, 9),
        updates_per_step=_updates_per_call(main) / main.build.steps_per_call,
    )
