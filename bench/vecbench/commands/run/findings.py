"""What a run found, with advice for each kind of trainer."""

from collections.abc import Sequence
from pathlib import Path

from vecbench.model import Case, Run
from vecbench.report import ppo
from vecbench.report.answer import answer, speedup_text
from vecbench.report.document import Document
from vecbench.report.ppo import Trained
from vecbench.report.ranking_report import publish_rankings
from vecbench.report.sections import Section
from vecbench.report.style import Output
from vecbench.report.wording import listed, setting, times
from vecbench.stats import intervals, selection
from vecbench.stats.ranking import Ranking

_TRAINERS = {"sb3": "Stable-Baselines3", "gymnasium": "Gymnasium"}
_NATIVE = "can't run your own Python envs or wrappers."


def _class_name(run: Run, case: Case) -> str:
    return (run.record(case).measured_class or "").rpartition(".")[2]


def _named(run: Run, case: Case) -> str:
    return f"{case.entry} ({name})" if (name := _class_name(run, case)) else case.entry


def _for_trainer(run: Run, ranking: Ranking, api: str) -> str:
    """By stepping alone."""
    rows = [standing.row for standing in ranking.standings if standing.row.case.backend in run.interfaces]
    usable = [row for row in rows if run.interfaces[row.case.backend].api == api]
    if not usable:
        return f"No backend for {_TRAINERS[api]} was measured."
    case = usable[0].case
    text = f"With {_TRAINERS[api]}, use {_named(run, case)}"
    if usable[0] is not ranking.standings[0].row:
        text += f", {setting(case)}"
    if len(usable) == 1:
        text += ", the only one measured for it"
    elif (reference := run.api_reference(case)).entry != case.entry and (
        speedup := selection.share(run, case, reference)
    ):
        text += f", which steps {times(speedup, _class_name(run, reference) or reference.entry)}"
    ahead = [row.case for row in rows[: rows.index(usable[0])]]
    fronts = [(own, run.interfaces[own.backend]) for own in ahead]
    unmeasured = [own for own, front in fronts if front.has_sb3_front and front.sb3_backend not in run.interfaces]
    if api == "sb3" and unmeasured:
        text += f"; {unmeasured[0].entry} has a class for it too, which the tune command measures"
    return f"{text}."


def _choice_for_ppo(run: Run, contenders: list[Trained]) -> str:
    """The fastest in training that is worth the change, or else the reference."""
    winners = [each for each in contenders if intervals.is_faster(each.best_training)]
    if not winners:
        unsure = [each.case.entry for each in contenders if ppo.is_open(each.best_training)]
        until = f" until a longer run shows a gain from {listed(unsure)}" if unsure else ""
        return f"keep {_named(run, contenders[0].figures.reference)}{until}"
    best = max(winners, key=lambda each: each.rate(each.best_training))
    name = _named(run, best.case)
    if run.interfaces[best.case.backend].has_sb3_front:
        name = f"{best.case.entry}, through its VecEnv class"
    return f"use {name}, {setting(best.case)}{', with that line' if best.line_pays else ''}"


def _for_python_envs(ranking: Ranking) -> str:
    first = ranking.standings[0].row.case
    python = [standing.row for standing in ranking.standings if not standing.row.case.native]
    if not (first.native and python):
        return ""
    row = python[0]
    return f"{first.entry} {_NATIVE} For those, use {row.case.entry}, {setting(row.case)}{speedup_text(row)}."


def _for_stable_baselines3(run: Run, contenders: list[Trained]) -> str:
    choice = _choice_for_ppo(run, contenders)
    python = [each for each in contenders if not each.case.native]
    if python and choice.startswith("use") and (other := _choice_for_ppo(run, python)) != choice:
        return f"With Stable-Baselines3, {choice}. It {_NATIVE} For those, {other}."
    return f"With Stable-Baselines3, {choice}."


def conclusion(run: Run, section: Section) -> list[str]:
    ranking, contenders = section.ranking, ppo.trained(run, section)
    lines = answer(run, section, " at stepping" if contenders else "")
    if ranking and contenders:
        lines = [ppo.headline(contenders), *lines, ppo.the_line(contenders)]
        lines += [_for_stable_baselines3(run, contenders), _for_trainer(run, ranking, "gymnasium")]
    elif ranking and len(ranking.standings) > 1:
        lines += [" ".join(_for_trainer(run, ranking, api) for api in _TRAINERS), _for_python_envs(ranking)]
    return list(filter(None, lines))


def publish_selection(folder: Path, backends: Sequence[str] | None, out: Output) -> Document:
    return publish_rankings(folder, backends, out, conclusion, if_unfinished="Finish it with --resume.")


def publish(folder: Path) -> Document:
    return publish_selection(folder, None, Output(folder))
