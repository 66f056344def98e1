"""The check of what timed trials return."""

import pytest

from support import made_up_run, measure, odd, one
from vecbench.measure import replaying
from vecbench.measure.harness import Harness
from vecbench.model import NOT_REPEATABLE, Status
from vecbench.storage import store
from vecbench.trial.trace import History


def test_a_backend_that_is_wrong_in_some_builds_or_only_late_is_invalid(plugins, tmp_path):
    wrong = {"moody": "another observation", "late": "another observation", "generous": "got reward"}
    backends = ["gym-sync", "sharded", *wrong]
    summary = measure(tmp_path, envs=[odd("Plain")], backends=backends, workers=2, seconds=0.4).summary
    assert summary.status.tolist() == ["ok", "ok", "invalid", "invalid", "invalid"]
    for name, flaw in wrong.items():
        assert ["timed trial" in (reason := one(summary, backend=name).reason), flaw in reason] == [True, True]


def test_no_backend_is_blamed_for_an_env_that_stops_repeating_itself(tmp_path):
    envs = [odd("LaterUnseeded"), odd("LaterShared")]
    results = measure(tmp_path, envs=envs, backends=["gym-sync"], num_envs=[1, 2], seconds=0.2)
    assert set(results.summary.status) == {"ok"}
    assert {record.check for record in store.read(results.folder).records.values()} == {NOT_REPEATABLE}


@pytest.mark.parametrize(
    ("others", "status"),
    [("abcd", Status.INVALID), ("abbc", None), ("aaaa", None)],
    ids=["keep changing", "stand still at times", "stand still too"],
)
def test_a_native_backend_that_freezes_is_invalid_if_the_env_never_does(others, status):
    run = made_up_run(backends=["envpool-native", "envpool"], workers=2)
    harness, timed = Harness(run), []
    for case, digests in zip(run.plan.cases, (others, "xxxx"), strict=True):
        marks = {calls: [{"digest": digest}] * case.num_envs for calls, digest in enumerate(digests)}
        timed.append(replaying.Timed(case, harness.trial_spec(case, 0), History(marks=marks)))
    replaying.check(harness, timed, 0.5)
    assert [record.failure and record.failure.status for record in run.records.values()] == [None, status]
