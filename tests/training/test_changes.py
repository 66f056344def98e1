"""The class and arguments from which `tune` makes both its trial of a script and the diff."""

from types import SimpleNamespace

import pytest

from vecbackends.protocol import Code, Constructor
from vecbench.training.changes import vector_env
from vecbench.training.watch.messages import Replacement

OURS = Constructor("mine", "MyVectorEnv", {"lanes": 2, "autoreset_mode": "SameStep"})


@pytest.mark.parametrize("code", [OURS, Code(OURS.import_line, OURS.expression)], ids=["as data", "as source"])
def test_a_plug_in_may_give_its_constructor(code):
    harness = SimpleNamespace(
        backend=lambda _: SimpleNamespace(code=lambda job: code), trial_spec=lambda *_: SimpleNamespace(job=dict)
    )
    found = vector_env.replacement(harness, None, SimpleNamespace(api="gymnasium", casts=False))
    assert found == Replacement("mine", "MyVectorEnv", {"lanes": 2})
