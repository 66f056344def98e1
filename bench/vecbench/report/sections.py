"""Splits a run into what is compared: the cases of one env at one policy cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vecbench.errors import unknown
from vecbench.model import Run, digest, grouped, slug
from vecbench.stats.figures import Measured, Row, measured
from vecbench.stats.ranking import Ranking, rank


@dataclass(frozen=True)
class Section:
    env: str
    title: str
    stem: str
    """The start of its charts' file names: safe, and unique in the run."""
    frame_skip: int
    rows: list[Row]
    measured: list[Measured]
    ranking: Ranking | None


def make_sections(run: Run, rows: list[Row]) -> list[Section]:
    groups = grouped(rows, lambda row: (row.case.env, row.case.policy_ms))
    titles = {(env, ms): f"{env}, {ms:g} ms policy" if ms else env for env, ms in groups}
    uses = Counter(slug(title).lower() for title in titles.values())
    sections = []
    for key, own in groups.items():
        stem, facts, done = slug(titles[key]), run.facts.get(key[0]), measured(own)
        stem += f"-{digest(key)}" if uses[stem.lower()] > 1 else ""
        sections.append(
            Section(key[0], titles[key], stem, facts.frame_skip if facts else 1, own, done, rank(run, done))
        )
    return sections


def only_backends(run: Run, backends: Sequence[str] | None) -> Run:
    """The run as if it had measured only these."""
    if not backends:
        return run
    wanted = [
        name.strip() for given in ([backends] if isinstance(backends, str) else backends) for name in given.split(",")
    ]
    known = list(dict.fromkeys(case.backend for case in run.plan.cases))
    for name in wanted:
        if name not in known:
            raise unknown("backend in this run", name, known)
    return replace(run, plan=replace(run.plan, cases=[case for case in run.plan.cases if case.backend in wanted]))
