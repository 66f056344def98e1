"""A program that follows the latest release's user docs keeps working. interface.json lists what 9641fda's show."""

import inspect
import json
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from support import nothing_left
from vecbackends import registry
from vecbench.model.settings import SETTINGS
from vecbench.plan.builtin import SUITES

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text())
KINDS = {"POSITIONAL_OR_KEYWORD": "positional", "KEYWORD_ONLY": "keyword", "VAR_KEYWORD": "any keywords"}


@pytest.mark.parametrize("name", RELEASED["names"])
def test_each_public_name_keeps_its_parameters_and_members(name):
    value, then = resolve_name(name), RELEASED["names"][name]
    assert [member for member in then.get("members", []) if not hasattr(value, member)] == []
    if "parameters" in then:
        now = list(inspect.signature(value).parameters.values())
        kept = [[each.name, KINDS[each.kind.name]] for each in now]
        positional = [parameter for parameter in then["parameters"] if parameter[1] == "positional"]
        assert kept[: len(positional)] == positional
        kept += [[own, "keyword"] for own, kind in kept if kind == "positional"]
        assert [parameter for parameter in then["parameters"] if parameter not in kept] == []
        added = [each for each in now if each.name not in dict(then["parameters"])]
        assert [each.name for each in added if each.default is each.empty] == []


def test_each_setting_backend_and_suite_is_still_there():
    for kind, now in (("settings", SETTINGS), ("backends", registry.locations()), ("suites", SUITES)):
        assert set(RELEASED[kind]) <= set(now)


@pytest.mark.slow
def test_a_program_that_uses_every_name_flag_exit_code_and_column():
    with nothing_left(within_s=30):
        subprocess.run([sys.executable, HERE / "program.py"], check=True)
