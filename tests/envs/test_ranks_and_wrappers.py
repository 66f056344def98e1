"""Factories that take a rank or return a thunk, wrappers with arguments, and vector wrappers."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import BRIEF_FLAGS, in_process, invoke, measure, one
from vecbench import load
from vecbench.model.references import Call, parse_call, split_calls

RANKED = """
from odd_envs import Plain

def make_env(rank, base=1):
    def thunk():
        return Plain(length=base + rank)

    return thunk
"""
LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a,():' ", max_size=5), st.lists, max_leaves=4
)


@pytest.mark.parametrize("backend", ["dummy", "subproc", "gym-sync", "gym-async", "sharded"])
def test_each_env_gets_its_own_rank(backend, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("ranked.py").write_text(RANKED)
    with in_process(backend, {"id": "ranked:make_env", "name": "ranked", "kwargs": {"base": 5}}, 3) as vector:
        assert list(vector.raw.get_attr("length")) == [5, 6, 7]


def test_ranked_envs_pass_the_check_and_take_wrappers_with_arguments():
    Path("ranked.py").write_text(RANKED)
    wrappers = "gymnasium.wrappers:FrameStackObservation(4, padding_type='zero'),gymnasium.wrappers:TimeLimit(2)"
    flags = ["--env-kwargs", '{"base": 2}', "--wrapper", wrappers, "--backend", "gym-sync,sharded,bare", "--workers", 2]
    done = invoke("run", "--env", "ranked.py:make_env", *flags, *BRIEF_FLAGS, "--out", "run")
    assert done.exit_code == 0, done.output
    assert Path("run/run.json").read_text().count("identical to a plain loop") >= 2
    assert list(load("run").summary.episode_steps) == [2, 2, 2]


@given(
    st.lists(st.tuples(st.lists(LITERALS, max_size=2), st.dictionaries(st.sampled_from("ab"), LITERALS)), max_size=3)
)
def test_arguments_are_read_as_they_were_written(arguments):
    calls = [Call("my.py:Wrapper", *own) for own in arguments]
    text = ",".join(f"{call.reference}({call.source().removeprefix(', ')})" for call in calls)
    assert list(map(parse_call, split_calls(text))) == calls


def test_arguments_are_never_run():
    done = invoke("run", "--env", "synthetic", "--wrapper", "gymnasium.wrappers:TimeLimit(open('made', 'w'))")
    assert (done.exit_code, "Can't read the arguments" in done.output, Path("made").exists()) == (2, True, False)


def test_vector_wrappers_go_on_the_backends_of_their_library_and_have_their_cost_shown(tmp_path):
    envs = [
        {"id": "CartPole-v1", "name": "sb3", "vector_wrappers": ["VecNormalize(clip_obs=5.0)", "VecFrameStack(4)"]},
        {"id": "CartPole-v1", "name": "gymnasium", "vector_wrappers": "NormalizeObservation"},
    ]
    results = measure(tmp_path, envs=envs, backends=["dummy", "gym-sync"])
    for env, backend, other in (("sb3", "dummy", "gym-sync"), ("gymnasium", "gym-sync", "dummy")):
        row = one(results.summary, env=env, backend=backend)
        assert (row.status, row.vector_wrappers_ms > 0) == ("ok", True), row.reason
        assert one(results.summary, env=env, backend=other).status == "skipped"
    assert "VecFrameStack" in invoke("report", results.folder).output
