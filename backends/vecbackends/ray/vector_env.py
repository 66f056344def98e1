"""The sharded engine with Ray actors for workers."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import ray

from vecbackends.process import system
from vecbackends.ray.session import session
from vecbackends.sharded.errors import WorkerError
from vecbackends.sharded.shard import EnvFn
from vecbackends.sharded.vector_env import ShardedVectorEnv
from vecbackends.sharded.worker import Commands, WorkerConfig, greet
from vecbackends.sharded.workers import Reply, WorkerSet

_CLOSE_S = 5


class Actor:
    def build(self, config: WorkerConfig) -> bytes:
        self._shard, greeting = greet(config)
        if self._shard:
            self._commands = Commands(self._shard, config.envs, None)
        return greeting

    def answer(self, request: bytes) -> bytes:
        return self._commands.answer(request)

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def close(self) -> None:
        if self._shard:
            self._shard.close()


class WorkerActors(WorkerSet):
    def __init__(self) -> None:
        super().__init__()
        self.actors: list[Any] = []
        self._pending: list[Any] = []

    def start(self, method: str, configs: list[WorkerConfig], memory: system.Memory) -> None:
        if len(configs) > (cpus := ray.cluster_resources().get("CPU", 0)):
            raise ValueError(f"{len(configs)} workers need as many CPUs, and the Ray cluster has {cpus:g}.")
        kind: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Actor)
        self.envs = [config.envs for config in configs]
        self.actors = [kind.remote() for _ in configs]
        self._pending = [actor.build.remote(own) for actor, own in zip(self.actors, configs, strict=True)]

    def send(self, number: int, request: bytes) -> None:
        self._pending[number] = self.actors[number].answer.remote(request)

    def receive(self, number: int, deadline_s: float) -> Reply:
        try:
            return self._unpickled(number, ray.get(self._pending[number]))
        except ray.exceptions.RayActorError as error:
            raise WorkerError(f"The actor of envs {self.envs[number][0]} to {self.envs[number][-1]} died.") from error

    def ask_to_stop(self) -> None:
        self._pending = [actor.close.remote() for actor in self.actors]

    def close(self, deadline_s: float, *, drops_calls: bool, quietly: bool = False) -> None:
        with suppress(ray.exceptions.RayError):
            if self.actors and ray.is_initialized():
                ray.wait(self._pending, num_returns=len(self._pending), timeout=_CLOSE_S)
        self.actors, self._pending = [], []


class RayVectorEnv(ShardedVectorEnv):
    """With same-step reset. Without an `address` it starts a Ray of its own, and stops it when it is closed."""

    def __init__(self, env_fns: Sequence[EnvFn], workers: int, address: str | None = None) -> None:
        with ExitStack() as stack:
            package = type(env_fns[0]).__module__.partition(".")[0]
            stack.enter_context(session(address, workers, package))
            self._workers = WorkerActors()
            super().__init__(env_fns, context="spawn", autoreset_mode="SameStep", workers=workers, transport="pipe")
            self._session = stack.pop_all()

    def _make_workers(self) -> WorkerActors:
        return self._workers

    def placement(self) -> str:
        """How the actors are spread, without naming any host."""
        nodes = Counter(ray.get([actor.node.remote() for actor in self._workers.actors]))
        alive = sum(node["Alive"] for node in ray.nodes())
        return f"{len(nodes)} of {alive} nodes ({' + '.join(map(str, sorted(nodes.values())))} actors)"

    def close_extras(self, timeout: float | None = None, terminate: bool = False, **_: Any) -> None:
        with getattr(self, "_session", ExitStack()):
            super().close_extras(timeout, terminate)
