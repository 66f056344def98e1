from collections.abc import Mapping, Sequence
from typing import Any

from vecbackends.protocol import Backend, Job, Result, Vector, Workers


class PlainLoop:
    """Steps envs one after another with same-step reset, and neither copies nor stacks what they return."""

    def __init__(self, job: Job) -> None:
        self.envs = [make() for make in job.env_fns]

    def step(self, actions: Any) -> Result:
        observations, rewards, ended, infos = [], [], [], []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[index])
            if terminated or truncated:
                observation, info = env.reset()
                ended.append(1)
            else:
                ended.append(0)
            observations.append(observation)
            rewards.append(reward)
            infos.append(info)
        return observations, rewards, ended, infos

    def close(self) -> None:
        for env in self.envs:
            env.close()


class BareVector(Vector):
    reuses_buffers = True  # Whenever the env itself does.

    def __init__(self, job: Job) -> None:
        loop = PlainLoop(job)
        super().__init__(loop, job, loop.envs[0].observation_space, loop.envs[0].action_space)
        self._seeds: list[int | None] = [job.seed + index for index in range(job.num_envs)]

    def reset(self) -> Result:
        starts = [env.reset(seed=seed) for env, seed in zip(self.raw.envs, self._seeds, strict=True)]
        self._seeds = [None] * self.num_envs
        zeros = [0] * self.num_envs
        return [observation for observation, _ in starts], zeros, zeros, [info for _, info in starts]

    def end_flags(self, result: Result) -> bytes:
        return bytes(result[2])

    def observations(self, result: Result) -> Sequence[Any]:
        return list(result[0])

    def infos(self, result: Result) -> Sequence[Mapping[str, Any]]:
        return list(result[3])

    def call(self, method: str) -> Sequence[Any]:
        return [env.get_wrapper_attr(method)() for env in self.raw.envs]


BACKEND = Backend(
    summary="The ceiling for Python envs: plain loops in independent processes",
    build=BareVector,
    workers=Workers.ANY,
    ceiling=True,
)
