"""What a run found, with advice for each kind of trainer."""

from collections.abc import Sequence
from pathlib import Path

from vecbench.model import Case, Run
from vecbench.report.answer import answer, speedup_text
from vecbench.report.document import Document
from vecbench.report.ranking_report import publish_rankings
from vecbench.report.sections import Section
from vecbench.report.style import Output
from vecbench.report.wording import setting
from vecbench.stats.ranking import Ranking

_TRAINERS = {"sb3": "Stable-Baselines3", "gymnasium": "Gymnasium"}


def _class_name(run: Run, case: Case) -> str:
    name = run.record(case).measured_class
    return f" ({name.rpartition('.')[2]})" if name else ""


def _for_trainer(run: Run, ranking: Ranking, api: str) -> str:
    rows = [standing.row for standing in ranking.standings if standing.row.case.backend in run.interfaces]
    usable = [row for row in rows if run.interfaces[row.case.backend].api == api]
    if not usable:
        return f"No backend for {_TRAINERS[api]} was measured."
    case = usable[0].case
    text = f"With {_TRAINERS[api]}, use {case.entry}{_class_name(run, case)}"
    if usable[0] is not ranking.standings[0].row:
        text += f", {setting(case)}"
    if len(usable) == 1:
        text += ", the only one measured for it"
    ahead = [row.case for row in rows[: rows.index(usable[0])] if run.interfaces[row.case.backend].has_sb3_front]
    if api == "sb3" and ahead:
        text += f"; {ahead[0].entry} has a class for it too, which the tune command measures"
    return f"{text}."


def _for_python_envs(ranking: Ranking) -> str:
    first = ranking.standings[0].row.case
    python = [standing.row for standing in ranking.standings if not standing.row.case.native]
    if not (first.native and python):
        return ""
    row = python[0]
    return (
        f"{first.entry} can't run your own Python envs or wrappers. For those, use {row.case.entry}, "
        f"{setting(row.case)}{speedup_text(row)}."
    )


def conclusion(run: Run, section: Section) -> list[str]:
    lines = answer(run, section)
    if (ranking := section.ranking) and len(ranking.standings) > 1:
        lines += [" ".join(_for_trainer(run, ranking, api) for api in _TRAINERS), _for_python_envs(ranking)]
    return list(filter(None, lines))


def publish_selection(folder: Path, backends: Sequence[str] | None, out: Output) -> Document:
    return publish_rankings(folder, backends, out, conclusion, if_unfinished="Finish it with --resume.")


def publish(folder: Path) -> Document:
    return publish_selection(folder, None, Output(folder))
