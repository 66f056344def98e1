"""Under the portable protection, a script sees what it would see on the real files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import weeks_work
from vecbench.host import scratch
from vecbench.training.launching import _SITE
from vecbench.training.protection import shell_commands
from vecbench.training.protection.sandbox import Means, Sandbox

PROGRAM = """
import json, os, shutil, sys
from pathlib import Path

def tree(top):
    paths = sorted(Path(parent, name) for parent, folders, files in os.walk(top) for name in folders + files)
    return [(str(own.relative_to(top)), own.is_file() and own.read_text()) for own in paths]

ACTIONS = {
    "write": lambda a, _: a.write_text("new"),
    "append": lambda a, _: print("more", file=open(a, "a"), flush=True),
    "create": lambda a, _: a.touch(exist_ok=False),
    "unlink": lambda a, _: a.unlink(),
    "mkdir": lambda a, _: a.mkdir(),
    "rmdir": lambda a, _: a.rmdir(),
    "rmtree": lambda a, _: shutil.rmtree(a),
    "replace": lambda a, b: a.replace(b),
    "copy": lambda a, b: shutil.copy2(a, b) and None,
}
for top, steps in json.loads(sys.argv[1]):
    for action, *names in steps:
        try:
            ACTIONS[action](*(Path(top, name) for name in names))
        except OSError:
            print("refused", end=" ")
        print(action, names, tree(top))
"""
NAMES = st.sampled_from(["a", "b", "new", "d", "d/c", "d/new", "d/e", "d/e/f", "empty", "new/x"])
ACTIONS = st.sampled_from(["write", "append", "create", "unlink", "mkdir", "rmdir", "rmtree", "replace", "copy"])


def fill(folder):
    for name in ("a", "b", "d/c", "d/e/f"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "empty").mkdir()
    return str(folder)


@settings(max_examples=3, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.tuples(ACTIONS, NAMES, NAMES), min_size=12, max_size=12), min_size=25, max_size=25))
def test_any_sequence_of_changes_looks_the_same_and_touches_nothing(tmp_path_factory, sequences):
    def output(top, **variables):
        work = [(fill(top / str(number)), steps) for number, steps in enumerate(sequences)]
        before = weeks_work.state(top)
        text = subprocess.check_output([sys.executable, "-c", PROGRAM, json.dumps(work)], env=os.environ | variables)
        return text.splitlines(), weeks_work.state(top) == before

    with scratch.folder() as folder:
        (folder / "gone").mkdir()
        diverted = output(
            tmp_path_factory.mktemp("a"), **Sandbox(Means.COPY, folder).variables(), PYTHONPATH=str(_SITE)
        )
    assert diverted[1]
    for seen, expected in zip(diverted[0], output(tmp_path_factory.mktemp("b"))[0], strict=True):
        assert seen == expected


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("mkdir -p a 'b c'; cat x 2>/dev/null >> log | tee y", ["a", "b c", "/dev/null", "log", "y"]),
        (["bash", "-c", "cp -r data copy && nvidia-smi"], ["copy"]),
        (["git", "rev-parse", "HEAD"], []),
        ("rm -rf ~/runs", [str(Path("~/runs").expanduser())]),
    ],
)
def test_what_a_command_line_plainly_writes(command, paths):
    assert list(shell_commands.written(command)) == paths
