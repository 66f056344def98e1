"""The step loop under pytest-benchmark: `make microbench`.

One process, no interleaving: good for a quick look while editing an adapter, not for ranking backends.
"""

from contextlib import closing

import pytest

from vecbackends import registry
from vecbackends.protocol import Job, NativeTask, Workers
from vecbench.envs.actions import make_chooser
from vecbench.envs.definition import EnvDefinition
from vecbench.envs.factory import EnvFactory, resolve
from vecbench.measure.loop import StepLoop

NUM_ENVS, CALLS = 4, 20


@pytest.mark.parametrize("name", [name for name in registry.locations() if not registry.get(name).ceiling])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "ALE/Pong-v5", "HalfCheetah-v5"])
def test_throughput(benchmark, env_id, name):
    backend, target = registry.get(name), resolve(env_id)
    match = target.family.matches(target.spec, {}).get(backend.native)
    job = Job(
        env_fn=EnvFactory(EnvDefinition(env_id, env_id)),
        num_envs=NUM_ENVS,
        workers={Workers.ONE: 1, Workers.PER_ENV: NUM_ENVS, Workers.ANY: 2}[backend.workers],
        start_method="forkserver" if backend.has_start_method else None,
        native=NativeTask(match.task_id, match.options) if match else None,
    )
    with closing(backend.build(job)) as vector:
        loop = StepLoop(vector, make_chooser("random", vector, 0).for_timing(), vector.reset(), 0)
        benchmark.group = f"{env_id}, {CALLS} calls of {NUM_ENVS} envs"
        assert len(benchmark(loop.run, CALLS).latencies_s) == CALLS
