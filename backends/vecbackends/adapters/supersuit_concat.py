"""SuperSuit's vector env for PettingZoo, which has one row for each agent of each env."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from vecbackends.joint_env import JointEnv
from vecbackends.process.children import default_start_method
from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers


def _make(env_fn: Callable[[], Any], own_seed: int) -> Any:
    """SuperSuit gives env j of process i the seed `seed + i + j`, so several share one. Here each has its own."""
    from supersuit import pettingzoo_env_to_vec_env_v1

    env = pettingzoo_env_to_vec_env_v1(env_fn().parallel_env)
    reset = env.reset
    env.reset = lambda seed=None, options=None: reset(None if seed is None else own_seed, options)
    return env


class AgentRows(Vector):
    """Groups the agents' rows by env, in views that cost no copy."""

    def __init__(self, raw: Any, job: Job, sample: JointEnv) -> None:
        super().__init__(raw, job, sample.observation_space, sample.action_space)
        self._agents, self._seed = len(sample.possible_agents), job.seed
        self._is_seeded, self.step = False, self._step

    def _by_env(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self.num_envs, self._agents, *rows.shape[1:])

    def _step(self, actions: np.ndarray) -> Result:
        observations, rewards, terminated, truncated, infos = self.raw.step(actions.reshape(-1, *actions.shape[2:]))
        return self._by_env(observations), self._by_env(rewards), terminated, truncated, infos

    def reset(self) -> Result:
        observations, infos = self.raw.reset(seed=None if self._is_seeded else self._seed)
        self._is_seeded, nothing = True, np.zeros(len(observations), bool)
        return self._by_env(observations), np.zeros(self.num_envs), nothing, nothing, infos

    def end_flags(self, result: Result) -> bytes:
        """SuperSuit needs all of an env's agents to end together, so the first stands for them."""
        flags: bytes = result[2][:: self._agents].tobytes() + result[3][:: self._agents].tobytes()
        return flags

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        return [{"agents": result[4][row : row + self._agents]} for row in range(0, len(result[4]), self._agents)]


def build(job: Job) -> Vector:
    from supersuit.vector import MakeCPUAsyncConstructor

    with closing(job.env_fn()) as sample:
        if not isinstance(sample, JointEnv):
            raise UnsupportedError("it runs only PettingZoo's parallel envs.")
        env, agent = sample.parallel_env, sample.possible_agents[0]
        spaces = env.observation_space(agent), env.action_space(agent)
    if any(space.shape is None for space in spaces):
        raise UnsupportedError("it is measured only where observations and actions are arrays.")
    makers = [partial(_make, env_fn, job.seed + index) for index, env_fn in enumerate(job.env_fns)]
    # This is what concat_vec_envs_v1 calls, with copies of one env where we have a factory for each.
    with default_start_method(job.start_method):
        return AgentRows(MakeCPUAsyncConstructor(job.workers)(makers, *spaces), job, sample)


BACKEND = Backend(
    summary="SuperSuit's concat_vec_envs_v1, for PettingZoo's parallel envs",
    build=build,
    workers=Workers.ANY,
    imports=("supersuit",),
    install="pip install supersuit pettingzoo",
    has_start_method=True,
    equal_shares=True,
)
