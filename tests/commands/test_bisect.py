"""`vecbench gate --bisect`."""

import pytest

from repositories import BRIEFLY, FAST, SLOW, commit, git, run_gate, snapshot
from vecbench.commands.gate.bisecting import search
from vecbench.commands.gate.checkout import Repository
from vecbench.stats.verdicts import BAD, GOOD, Bisection

pytestmark = pytest.mark.usefixtures("in_a_repository")


@pytest.mark.slow
@pytest.mark.usefixtures("unprofiled")
def test_it_finds_the_slow_commit_among_16_and_steps_over_one_that_does_not_run():
    base = commit({"mine.py": FAST})
    ids = [
        commit({"mine.py": source}) for source in [FAST] * 7 + ["raise ValueError('boom')"] + [FAST] * 3 + [SLOW] * 5
    ]
    before = snapshot()
    done, result = run_gate("--base", base, "--env", "mine:Env", "--bisect", *BRIEFLY)
    assert (done.exit_code, result["bisection"]["first_bad"]) == (1, ids[11]), done.output
    assert all(text in done.output for text in (f"first bad commit is {ids[11][:12]}", f"Stepped over {ids[7][:12]}"))
    assert snapshot() == before


def searched(base, bad, broken=()):
    """The suspects, and whether changes that are not committed are among them."""

    def judge(commit):
        return "boom" if commit in broken else BAD if commit in bad else GOOD

    search(Repository.here(), base, found := Bisection("case"), judge)
    return [own.id for own in found.suspects], found.may_be_uncommitted


def test_each_place_of_the_bad_commit_is_found_and_a_broken_neighbour_stays_a_suspect():
    base, *ids = (commit({}) for _ in range(7))
    for place, own in enumerate(ids):
        assert searched(base, ids[place:]) == ([own], False)
    assert searched(base, []) == ([], True)
    assert searched(base, ids[3:], broken=[ids[2]]) == ([ids[3], ids[2]], False)


def test_a_bad_commit_inside_a_merged_branch_is_found():
    base = commit({})
    git("checkout", "-qb", "side")
    side = [commit({"side": str(number)}) for number in range(3)]
    git("checkout", "-q", "-")
    commit({"main": ""})
    git("merge", "-q", "--no-edit", "side")
    assert searched(base, [*side[1:], git("rev-parse", "HEAD").strip()]) == ([side[1]], False)
