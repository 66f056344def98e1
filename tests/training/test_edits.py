"""The diff that `tune` prints for a script."""

import ast
import subprocess
from pathlib import Path

import pytest

from vecbackends.protocol import Constructor
from vecbench.training.changes import constructors
from vecbench.training.changes.edits import Edits, NoEditError
from vecbench.training.watch.messages import Site

SB3 = Constructor("vecbackends", "ShardedVecEnv", {"workers": 2})
GYMNASIUM = Constructor("vecbackends", "ShardedVectorEnv", {"workers": 2})
CLASS = "vec_env_cls=ShardedVecEnv, vec_env_kwargs=dict(workers=2)"


def site(path, helper):
    statement = ast.parse(path.read_bytes()).body[-1].value
    span = (statement.lineno, statement.col_offset, statement.end_lineno, statement.end_col_offset)
    return Site(str(path.absolute()), span, helper)


def applied(content, helper, new, name="train.py"):
    (path := Path(name)).write_bytes(content)
    edits, where = Edits(), site(path, helper)
    constructors.swap(edits.source(where), where, new)
    subprocess.run(["git", "apply"], input=edits.diff(), check=True)
    assert [path.read_bytes()] == list(edits.contents().values())
    return path.read_bytes()


@pytest.mark.parametrize(
    ("before", "helper", "new", "after"),
    [
        ("DummyVecEnv(fns)", None, SB3, "ShardedVecEnv(fns, workers=2)"),
        ("SubprocVecEnv(fns, 'spawn')", None, SB3, "ShardedVecEnv(fns, workers=2)"),
        ("DummyVecEnv(\n    fns,  # All.\n)", None, SB3, "ShardedVecEnv(\n    fns,  # All.\n    workers=2,\n)"),
        (
            "v.AsyncVectorEnv(fns, copy=False, daemon=False)",
            None,
            GYMNASIUM,
            "ShardedVectorEnv(fns, copy=False, workers=2)",
        ),
        ("make_vec_env('é', 4, vec_env_cls=Subproc)", "make_vec_env", SB3, f"make_vec_env('é', 4, {CLASS})"),
        (
            "gym.make_vec(a, num_envs=n + 1, wrappers=[W], g=2)",
            "make_vec",
            GYMNASIUM,
            "ShardedVectorEnv([lambda: W(gym.make(a, g=2))] * (n + 1), workers=2)",
        ),
    ],
)
def test_the_call_is_replaced_and_its_class_imported(before, helper, new, after):
    found = applied(f"import gym\n\nenv = {before}\n".encode(), helper, new).decode()
    assert found == f"import gym\nfrom vecbackends import {new.name}\n\nenv = {after}\n"


def test_a_file_as_notepad_saves_it_stays_so():
    before = b"\xef\xbb\xbfimport gym\r\nenv = DummyVecEnv(fns)"
    after = b"\xef\xbb\xbfimport gym\r\nfrom vecbackends import ShardedVecEnv\r\nenv = ShardedVecEnv(fns, workers=2)"
    assert applied(before, None, SB3, "my train.py") == after


@pytest.mark.parametrize("call", ["gym.make_vec(a, 2, wrappers=given)", "gym.make_vec(a, **options)"])
def test_a_call_whose_arguments_are_not_written_out_gets_no_diff(call):
    with pytest.raises(NoEditError):
        applied(f"import gym\nenv = {call}\n".encode(), "make_vec", GYMNASIUM)
