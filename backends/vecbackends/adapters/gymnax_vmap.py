"""gymnax's envs, batched by `vmap` and compiled, with every call's results fetched from the device."""

from time import perf_counter
from typing import Any

import numpy as np

from vecbackends.protocol import Backend, Job, Result, Vector, Workers


class CompiledEnvs:
    def __init__(self, job: Job) -> None:
        from vecbackends.gymnax_functions import Functions, jax  # type: ignore[attr-defined]

        assert job.native is not None
        self.functions, self._fetch = Functions(job.native.task_id, **job.native.options), jax.device_get
        self._carry = (jax.vmap(jax.random.PRNGKey)(job.seed + np.arange(job.num_envs)), None)
        self.device = jax.devices()[0].device_kind
        start_s, space = perf_counter(), self.functions.action_space
        self._reset = jax.jit(jax.vmap(self.functions.reset)).lower(self._carry[0]).compile()
        actions = np.zeros((job.num_envs, *(space.shape or ())), space.dtype)
        self._step = jax.jit(jax.vmap(self.functions.step)).lower(self._reset(self._carry[0])[0], actions).compile()
        self.compile_s = perf_counter() - start_s

    def reset(self) -> Any:
        self._carry, observations = self._reset(self._carry[0])
        return self._fetch(observations)

    def step(self, actions: np.ndarray) -> Result:
        self._carry, results = self._step(self._carry, actions)
        fetched: Result = self._fetch(results)
        return fetched

    def close(self) -> None:
        pass


class GymnaxVector(Vector):
    def __init__(self, job: Job) -> None:
        raw = CompiledEnvs(job)
        super().__init__(raw, job, raw.functions.observation_space, raw.functions.action_space)
        self.compile_s = raw.compile_s
        self.notes = (
            f"it ran on JAX's device {raw.device}, with each step's results fetched. A learner that is compiled "
            "together with the env needs no fetching, and is faster",
        )

    def reset(self) -> Result:
        nothing = np.zeros(self.num_envs, bool)
        return (observations := self.raw.reset()), np.zeros(self.num_envs), nothing, nothing, observations


BACKEND = Backend(
    summary="gymnax's JAX envs under vmap and jit, on a GPU if JAX has one",
    build=GymnaxVector,
    workers=Workers.ONE,
    imports=("gymnax",),
    install="pip install gymnax",
    native="gymnax",
    forkable=False,
)
