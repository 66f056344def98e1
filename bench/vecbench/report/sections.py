"""Splits a run into what is compared: the cases of one env at one policy cost."""

from collections import Counter
from dataclasses import dataclass

from vecbench.measure.records import Run
from vecbench.plan.cases import digest, grouped, slug
from vecbench.results.figures import Measured, Row, measured
from vecbench.results.ranking import Ranking, rank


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
