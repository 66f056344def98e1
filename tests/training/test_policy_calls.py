"""Saving a script's policy calls, and repeating them in a trial."""

import pickle
from types import SimpleNamespace

import cloudpickle
import pytest
import torch

from vecbench.training.watch import policy_calls
from vecbench.training.watch.policy_calls import PolicyRecorder
from vecbench.trial import policies

PLAIN_CALL = torch.nn.Module.__call__


class Agent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls = torch.nn.Linear(3, 2), 0

    def forward(self, observations, *, scale):
        self.calls += 1
        return torch.distributions.Normal(self.layer(observations), scale).sample()


def record(between_steps, steps=12):
    saved = []
    recorder = PolicyRecorder(lambda calls: saved.append(cloudpickle.dumps(calls)))
    for _ in range(steps):
        recorder.step_ends()
        between_steps()
        recorder.step_begins()
    assert torch.nn.Module.__call__ is PLAIN_CALL
    return list(map(pickle.loads, saved))


def test_the_outermost_calls_are_saved_once_and_the_script_draws_as_before(monkeypatch):
    agent, actions = Agent(), []
    for run in (record, lambda act: [act() for _ in range(12)]):
        torch.manual_seed(0)
        found = run(lambda: actions.append(agent(torch.ones(4, 3), scale=1.0).tolist()))
        if run is record:
            (saved,) = found
    assert actions[:12] == actions[12:]
    ((copy, _, keywords),) = saved.calls
    assert (type(copy), keywords, saved.threads, 0 < saved.share < 1) == (Agent, {"scale": 1.0}, None, True)

    burnt_s, before = [], copy.calls
    monkeypatch.setattr(policies, "burn", burnt_s.append)
    policies.between_calls(0.002, saved._replace(share=0.75))()
    assert (copy.calls - before, burnt_s) == (1, [pytest.approx(0.0005)])


@pytest.mark.parametrize(
    ("calls", "device"), [(0, "cpu"), (40, "cpu"), (1, "meta")], ids=["none", "learning", "no CPU"]
)
def test_what_is_no_policy_for_a_trial_is_not_saved(calls, device):
    layer = torch.nn.Linear(3, 2, device=device)
    assert record(lambda: [layer(torch.ones(3, device=device)) for _ in range(calls)]) == []


def test_a_compiled_policy_is_left_alone(monkeypatch):
    monkeypatch.setattr(policy_calls, "_USED", set())
    policy_calls.watch_settings(fake := SimpleNamespace(compile=lambda module, **_: module))
    layer = fake.compile(torch.nn.Linear(3, 2), fullgraph=True)
    seen = []
    assert record(lambda: seen.append((layer(torch.ones(3)), torch.nn.Module.__call__)[1])) == []
    assert set(seen) == {PLAIN_CALL}


def test_threads_are_saved_only_if_the_script_has_set_them(monkeypatch):
    monkeypatch.setattr(policy_calls, "_USED", set())
    policy_calls.watch_settings(fake := SimpleNamespace(set_num_threads=lambda _: None))
    fake.set_num_threads(1)
    layer = torch.nn.Linear(3, 2)
    assert [saved.threads for saved in record(lambda: layer(torch.ones(3)))] == [torch.get_num_threads()]
