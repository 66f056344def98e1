"""The step loop under pytest-benchmark: `make microbench`.

One process, no interleaving: good for a quick look while editing an adapter, not for ranking backends.
"""

import pytest

import vecbench


@pytest.mark.parametrize("backend", ["dummy", "subproc", "envpool", "gym-sync", "gym-async", "sharded"])
@pytest.mark.parametrize("env", ["CartPole-v1", "ALE/Pong-v5", "HalfCheetah-v5"])
def test_throughput(benchmark, env, backend):
    benchmark.group = env
    assert vecbench.microbench(benchmark, env, backend) > 0
