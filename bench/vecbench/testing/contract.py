"""What the harness relies on in a backend, as a check that its authors can run in their own tests."""

import copy
from contextlib import closing
from typing import Any

import numpy as np

from vecbackends import registry
from vecbackends.protocol import Job, NativeTask, Vector
from vecbench.envs.actions import ended, make_chooser
from vecbench.envs.factory import EnvFactory
from vecbench.errors import unknown
from vecbench.host.systems import host
from vecbench.model import EnvDefinition

_NUM_ENVS, _LIMIT = 5, {"max_episode_steps": 2}
# ALE has no CartPole. Its Pong starts the same from every seed, and gives no reward at first.
_PONG = NativeTask("pong", {"max_num_frames_per_episode": 8, "noop_max": 0, "use_fire_reset": False})


def build_small(name: str, seed: int = 0, **options: Any) -> Vector:
    """Five envs whose episodes last two steps."""
    backend = registry.get(name)
    job = Job(
        env_fn=EnvFactory(EnvDefinition("CartPole-v1", "CartPole-v1", _LIMIT)),
        num_envs=_NUM_ENVS,
        workers=backend.fitted_workers(2, _NUM_ENVS),
        seed=seed,
        start_method=host.quickest_start_method if backend.has_start_method else None,
        native=_PONG if backend.native == "ale" else NativeTask("CartPole-v1", _LIMIT),
        options=options,
    )
    return backend.build(job)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(f"The backend breaks this rule: {rule}.")


def _check_steps(vector: Vector, is_cartpole: bool) -> np.ndarray:
    result, choose, ends = vector.reset(), make_chooser("random", vector, 0), []
    starts = np.array(vector.observations(result))
    _require(not ended(vector, result).any(), "nothing has ended after a reset")
    _require(len(np.unique(starts, axis=0)) == _NUM_ENVS or not is_cartpole, "each env has a seed of its own")
    for _ in range(3):
        before, kept = result, copy.deepcopy(result[0])
        result = vector.step(choose(result))
        observations = vector.observations(result)
        _require(vector.reuses_buffers or np.array_equal(before[0], kept), "a reused buffer is declared")
        _require(
            len(observations) == len(result[1]) == len(vector.infos(result)) == _NUM_ENVS, "each env gives a result"
        )
        _require(all(seen in vector.observation_space for seen in observations), "observations lie in their space")
        ends.append(set(ended(vector, result).tolist()))
    _require(ends == [{False}, {True}, {False}], "end_flags marks the step that ends an episode, and no other")
    _require(set(result[1]) == {int(is_cartpole and not vector.resets_next_step)}, "resets_next_step is true to fact")
    again = vector.reset()
    _require(
        not is_cartpole or not np.array_equal(vector.observations(again), starts), "only the first reset is seeded"
    )
    return starts


def check_backend(name: str) -> None:
    """Raise `AssertionError`, naming the rule, unless the registered backend keeps the harness's contract."""
    if name not in registry.locations():
        raise unknown("backend", name, registry.locations())
    _require(registry.get(name).missing() is None, f"it is installed ({registry.get(name).missing()})")
    is_cartpole = registry.get(name).native != "ale"
    with closing(build_small(name)) as vector:
        starts = _check_steps(vector, is_cartpole)
    for seed in (0, 9) if is_cartpole else ():
        with closing(build_small(name, seed)) as vector:
            same = np.array_equal(vector.observations(vector.reset()), starts)
        _require(same == (seed == 0), "the job's seed decides the start states")
