"""An example plug-in: envs stepped by a thread pool. It gains only where an env's step releases the GIL."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from vecbackends.protocol import Api, Backend, Job, Vector, Workers
from vecbackends.vectors import GymnasiumVector


class ThreadVectorEnv(SyncVectorEnv[Any, Any]):
    def __init__(self, job: Job) -> None:
        super().__init__(job.env_fns, autoreset_mode="SameStep")
        self._threads = ThreadPoolExecutor(job.workers)

    @staticmethod
    def _step_one(env: Any, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, first_info = env.reset()
            info = {**first_info, "final_info": info}
        return observation, reward, terminated, truncated, info

    def step(self, actions: Any) -> Any:
        results = self._threads.map(self._step_one, self.envs, iterate(self.action_space, actions))
        observations, rewards, terminated, truncated, each_info = zip(*results, strict=True)
        infos: dict[str, Any] = {}
        for index, info in enumerate(each_info):
            infos = self._add_info(infos, info, index)
        empty: Any = create_empty_array(self.single_observation_space, self.num_envs)
        batch = concatenate(self.single_observation_space, observations, empty)
        return batch, np.array(rewards, float), np.array(terminated, bool), np.array(truncated, bool), infos

    def close_extras(self, **kwargs: Any) -> None:
        self._threads.shutdown()
        super().close_extras()


def build(job: Job) -> Vector:
    return GymnasiumVector(ThreadVectorEnv(job), job, resets_next_step=False)


BACKEND = Backend(summary="Envs on a thread pool", build=build, workers=Workers.ANY, api=Api.GYMNASIUM)
