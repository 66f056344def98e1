"""What each env in a fork gets of its factory, and of the generators that modules hold."""

import logging
import multiprocessing
import random
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

from sharded_envs import INFOS
from vecbackends.process import generators
from vecbackends.sharded import copies
from vecbackends.sharded.copies import Snapshot, module_globals, own_copy

NESTED = st.recursive(
    st.integers() | st.text(max_size=3) | st.none(),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.text(max_size=2), parts, max_size=3),
)


@given(NESTED)
def test_a_closures_copy_is_equal_and_its_own_and_keeps_what_was_one_object_one(value):
    held = [value]
    alias = SimpleNamespace(held=held)
    first, second = own_copy(lambda: (held, alias))()
    assert (first, first is held, second.held is first) == (held, False, True)


def test_what_a_fork_would_share_or_what_cannot_be_copied_stays_shared():
    memory = multiprocessing.RawArray("d", 2)
    shared = [threading.Lock(), memory, np.frombuffer(memory), torch.zeros(2).share_memory_(), sys.stdout, INFOS]
    private = [np.zeros(2), torch.zeros(2), np.random.default_rng(0), SimpleNamespace(lock=shared[0])]
    found = Snapshot([*shared, *private], module_globals()).copy()
    assert [a is b for a, b in zip(found, [*shared, *private], strict=True)] == [True] * 6 + [False] * 4


def test_an_object_keeps_what_its_own_pickling_would_drop():
    class Opponent:
        __slots__ = ("__dict__", "name")

        def __getstate__(self):
            return {}

    opponent = Opponent()
    opponent.name, opponent.net = "first", torch.nn.Linear(1, 1)
    copy = own_copy(opponent)
    assert (copy.name, copy.net is opponent.net, copy.net.weight.item()) == ("first", False, opponent.net.weight.item())


def test_an_object_that_there_is_only_one_of_stays_that_one():
    only = [logging.getLogger("env"), AutoresetMode.SAME_STEP, object(), len]
    assert all(a is b for a, b in zip(own_copy(only), only, strict=True))


def test_a_large_data_set_is_not_copied_for_each_env():
    large, small = np.empty(copies.MOST_BYTES + 1, np.uint8), np.zeros(2)
    assert [a is b for a, b in zip(own_copy([large, small]), [large, small], strict=True)] == [True, False]


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.default_rng, lambda own: own.random()),
        (np.random.RandomState, lambda own: own.random()),
        (random.Random, lambda own: own.random()),
        (lambda seed: torch.Generator().manual_seed(seed), lambda own: torch.rand(1, generator=own).item()),
    ],
)
def test_a_branch_depends_on_the_generators_state_and_on_the_forks_number(make, draw):
    def branched(seed, number):
        generators.branch([generator := make(seed)], number)
        return draw(generator)

    assert branched(0, 0) == branched(0, 0)
    assert len({draw(make(0)), branched(0, 0), branched(0, 1), branched(1, 0)}) == 4


def test_generators_are_found_in_a_modules_globals_classes_objects_and_defaults(monkeypatch):
    monkeypatch.setitem(sys.modules, "own", own := ModuleType("own"))
    source = (
        "from numpy.random import default_rng as new\nplain, table = new(), {'key': new()}\n"
        "class Env:\n    shared = new()\n    def step(self, default=new()): pass\n"
    )
    exec(source, vars(own))
    held = [own.plain, own.table["key"], own.Env.shared, own.Env.step.__defaults__[0]]
    assert set(map(id, held)) <= set(map(id, generators.held_by_modules()))
