"""Splits a run into what is compared: the cases of one env at one policy cost."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from vecbench.errors import unknown
from vecbench.model import Case, Run, digest, grouped, slug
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
    async_ranking: Ranking | None

    @property
    def ceilings(self) -> list[Measured]:
        """Those that charts draw, which are in one interpreter."""
        rows = [row for row in self.measured if row.case.ceiling]
        return [row for row in rows if row.case.python == rows[0].case.python]


def make_sections(run: Run, rows: list[Row]) -> list[Section]:
    groups = grouped(rows, lambda row: (row.case.env, row.case.policy_ms))
    titles = {(env, ms): f"{env}, {ms:g} ms policy" if ms else env for env, ms in groups}
    uses = Counter(slug(title).lower() for title in titles.values())
    sections = []
    for key, own in groups.items():
        stem, facts, done = slug(titles[key]), run.facts.get(key[0]), measured(own)
        stem += f"-{digest(key)}" if uses[stem.lower()] > 1 else ""
        rankings = rank(run, done), rank(run, done, asynchronous=True)
        sections.append(Section(key[0], titles[key], stem, facts.frame_skip if facts else 1, own, done, *rankings))
    return sections


def case_filter(runs: Collection[Run], backends: Sequence[str] | None) -> Callable[[Case], bool]:
    """Whether `--backend` asks for a case. It may name a backend, or a backend in one interpreter."""
    if not backends:
        return lambda _: True
    wanted = [
        name.strip() for given in ([backends] if isinstance(backends, str) else backends) for name in given.split(",")
    ]
    cases = [case for run in runs for case in run.plan.cases]
    known = list(dict.fromkeys(name for case in cases for name in (case.backend, case.installation)))
    for name in wanted:
        if name not in known:
            raise unknown("backend in this run" if len(runs) == 1 else "backend in these runs", name, known)
    return lambda case: case.backend in wanted or case.installation in wanted


def only_backends(run: Run, backends: Sequence[str] | None) -> Run:
    """The run as if it had measured only these."""
    cases = list(filter(case_filter([run], backends), run.plan.cases))
    return replace(run, plan=replace(run.plan, cases=cases))
