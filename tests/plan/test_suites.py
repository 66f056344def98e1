import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vecbackends import registry
from vecbench import InputError
from vecbench.plan.builtin import SUITES, default_workers
from vecbench.plan.expansion import make_plan
from vecbench.plan.sources import assemble

CLEAN = """\
backends = ["dummy", "envpool"]
num_envs = [4]
workers = [1, 2]
rounds = 5

[backend_kwargs.gym-async]
shared_memory = false

[[envs]]
id = "ALE/Pong-v5"

[[envs]]
name = "café"
id = "warehouse.py:make"
kwargs = { size = 64 }
wrappers = ["gymnasium.wrappers:FlattenObservation"]
actions = "mask:action_mask"
backends = ["gym-async"]
num_envs = [8]
rounds = 2
tolerance = 0.05
"""


def plan(source=None, cpus=2, **flags):
    return make_plan(assemble(source, flags, cpus), cpus)


def from_file(tmp_path, content, **flags):
    (tmp_path / "suite.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return plan("suite.toml", **flags)


def axes(planned):
    return [(case.env, case.backend, case.num_envs, case.workers) for case in planned.cases]


def test_an_env_overrides_the_suite_and_a_flag_overrides_both(tmp_path):
    planned = from_file(tmp_path, CLEAN)
    pong = [("ALE/Pong-v5", *rest) for rest in [("dummy", 4, 1), ("envpool", 4, 1), ("envpool", 4, 2)]]
    assert axes(planned) == [*pong, ("café", "gym-async", 8, 8)]
    assert planned.cases[-1].backend_options == {"shared_memory": False}
    assert [workload.rounds for workload in planned.workloads.values()] == [5, 2]
    planned = from_file(tmp_path, CLEAN, num_envs="5", envs_per_worker=2, backends="envpool")
    assert axes(planned) == [("ALE/Pong-v5", "envpool", 5, 3), ("café", "envpool", 5, 3)]
    assert {case.env for case in from_file(tmp_path, CLEAN, envs="CartPole-v1").cases} == {"CartPole-v1"}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("num_envs = [4]", "num_envs = 4"),
        CLEAN.replace("num_envs = [4]", 'num-envs = "4"'),
        CLEAN.replace("[1, 2]", '"2, 1, 2"'),
        CLEAN.replace('backends = ["gym-async"]', 'backend = "gym-async"'),
    ],
)
def test_files_as_people_save_them_give_the_same_plan(tmp_path, content):
    assert from_file(tmp_path, content) == from_file(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_envs = [4]", "num_env = [4]", "Did you mean 'num_envs'"),
        ("kwargs = { size", "kwarg = { size", "env 2: Unknown key 'kwarg'. Did you mean 'kwargs'"),
        ('"dummy"', '"subprocess"', "Did you mean 'subproc'"),
        ("shared_memory", "share_memory", "Did you mean 'shared_memory'"),
        ("rounds = 5", "rounds = true", "rounds: Expected a number"),
        ("rounds = 5", "rounds = 2.5", "rounds: .*integer"),
        ("rounds = 5", "rounds = 100000", "limit is 1,000"),
        ("rounds = 5", "seconds = nan", "seconds: .*finite"),
        ("rounds = 5", 'start_method = "spwan"', "Did you mean 'spawn'"),
        ("rounds = 5", "envs_per_worker = 2", "not both"),
        ("rounds = 5", "num-envs = 2", "twice"),
        ("rounds = 5", "rounds 5", "not valid TOML.*line 4"),
        ("rounds = 5", "rounds =\xa05", "no-break spaces"),
        ("[4]", "[]", "num_envs: This is empty"),
        ("[4]", "[0]", "num_envs: .*greater than or equal to 1"),
        ("[4]", "[1000000]", "limit is 16,384"),
        ('id = "ALE/Pong-v5"', "", "env 1, id: This key is required"),
        ('"café"', '"ALE/Pong-v5"', "Two envs go by"),
        ('"café"', '"a\\tb"', "control character"),
        ('"mask:action_mask"', '"mask"', "mask:INFO_KEY"),
        ("size = 64", "size = 2020-01-01", "kwargs"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, CLEAN.replace(old, new))


def test_unreadable_and_missing_suites(tmp_path):
    for content, message in [(CLEAN.encode("cp1252"), "not UTF-8"), ("#" * 2**21, "1 MiB"), ("", "names no env")]:
        with pytest.raises(InputError, match=message):
            from_file(tmp_path, content)
    with pytest.raises(InputError, match="Did you mean 'quick'"):
        plan("quik")
    with pytest.raises(InputError, match="--env-kwargs applies"):
        plan("quick", kwargs={"a": 1})


def test_a_million_cases_are_refused_without_listing_them():
    with pytest.raises(InputError, match="limit of 5,000 cases"):
        plan(envs="CartPole-v1", num_envs=range(1, 10_001), policy_ms=range(10_000))


@pytest.mark.parametrize("cpus", [1, 2, 6, 64])
def test_built_in_suites_follow_the_cpu_budget(cpus):
    assert [workers for workers in default_workers(cpus) if workers >= cpus] == [cpus, 2 * cpus]
    assert all(plan(name, cpus).cases for name in SUITES)
    default = plan("default", cpus)
    assert [len({case.num_envs for case in default.cases if case.env == env}) for env in default.workloads] == [3, 2, 3]
    assert all(workload.trains for workload in default.workloads.values())
    for env, backend in itertools.product(default.workloads, ("envpool", "sharded")):
        assert len({case.workers for case in default.cases if (case.env, case.backend) == (env, backend)}) > 1
    assert (default.adapts, default.budget_s < 480) == (True, True)


@pytest.mark.parametrize("flags", [{"rounds": 10}, {"seconds": 2}, {"interleave": False}])
def test_given_rounds_or_seconds_are_not_cut_short_by_a_built_in_budget(flags):
    found = make_plan(assemble("default", flags, 2), 2)
    assert (found.adapts, found.budget_s) == (False, None)
    assert make_plan(assemble("default", flags | {"budget": "900"}, 2), 2).budget_s == 900


@pytest.mark.parametrize("axis", ["workers", "envs_per_worker", "batch_size"])
def test_long_axes_are_refused_without_being_multiplied_out(axis):
    flags = {"envs": "synthetic", "backends": "envpool-async", "num_envs": range(1, 4001), axis: range(4001, 16_001)}
    suite, calls = assemble(None, flags | {"policy_ms": [0, 1]}, 2), itertools.count()
    sys.setprofile(lambda *_: next(calls))
    try:
        with pytest.raises(InputError, match="limit of 5,000 cases"):
            make_plan(suite, 2)
    finally:
        sys.setprofile(None)
    assert next(calls) < 2_000_000  # Every size with every count would be 48 million.


@given(st.integers(1, 200), st.lists(st.integers(1, 250), min_size=1, max_size=30))
def test_envs_per_worker_gives_each_distinct_worker_count(num_envs, shares):
    flags = {"envs": "synthetic", "backends": "sharded", "num_envs": num_envs, "envs_per_worker": shares}
    cases = make_plan(assemble(None, flags, 2), 2).cases
    assert [case.workers for case in cases] == sorted({-(-num_envs // share) for share in shares})


counts = st.lists(st.integers(1, 40), min_size=1, max_size=4)


@given(st.lists(st.sampled_from(list(registry.locations())), min_size=1, max_size=4), counts, counts)
def test_cases_are_distinct_complete_and_keep_their_ids(backends, sizes, workers):
    cases = plan(envs="CartPole-v1", backends=backends, num_envs=sizes, workers=workers).cases
    assert len({case.case_id for case in cases}) == len(cases)
    assert all(1 <= case.workers <= case.num_envs for case in cases)
    assert len({(case.entry, case.num_envs) for case in cases}) == len(backends) * len(set(sizes))
    wider = plan(
        envs="Pendulum-v1,CartPole-v1", backends=backends[::-1], num_envs=[*sizes, 41], workers=workers, seed=3
    )
    assert all(case in wider.cases for case in cases)


def test_a_case_id_is_the_same_in_every_release():
    assert (
        plan(envs="ALE/Pong-v5", backends="subproc", num_envs=8).cases[0].case_id
        == "ALE-Pong-v5_subproc_n8_w8_68de73ae"
    )
