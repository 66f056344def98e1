"""PufferLib's `Multiprocessing` over its emulation of Gymnasium envs, in lockstep and asynchronously."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from vecbackends.asynchronous import AsyncVector, batch_size
from vecbackends.process import system
from vecbackends.process.children import default_start_method
from vecbackends.process.limits import cpu_budget
from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers

_STARVED = (
    "its caller spins as well as its workers, so it needs a spare CPU. It had none, and this figure says nothing "
    "of a larger machine"
)
_SUMMED = "infos are summed over each episode, as in PufferLib's own envs, while other backends deliver every step's"


def _make(env_fn: Callable[[], gym.Env[Any, Any]], episode_stats: bool) -> Any:
    from pufferlib.emulation import GymnasiumPufferEnv
    from pufferlib.postprocess import EpisodeStats

    return GymnasiumPufferEnv(env=EpisodeStats(env_fn()) if episode_stats else env_fn())


def _gives_infos(job: Job) -> bool:
    """It also refuses the spaces that PufferLib would flatten."""
    with closing(job.env_fn()) as env:
        space = env.action_space
        are_flat = isinstance(space, gym.spaces.Discrete) or len(space.shape or ()) == 1
        if not (isinstance(env.observation_space, gym.spaces.Box) and are_flat):
            raise UnsupportedError("it flattens other spaces, so it is measured on Box observations and flat actions.")
        return bool(env.reset()[1] or env.step(space.sample())[4])


def _pool(job: Job, episode_stats: bool) -> Any:
    from pufferlib import vector

    size, share = batch_size(job), job.num_envs // job.workers
    if size % share:
        raise UnsupportedError(f"a batch must be whole workers' envs, here {share} each. Use more workers.")
    sizes = {"num_envs": job.num_envs, "num_workers": job.workers, "batch_size": size}
    # Without zero_copy it takes the first workers to finish. With it, it waits for neighbours and copies nothing.
    options = {"overwork": True, "zero_copy": job.options.get("zero_copy", False)}
    with default_start_method(job.start_method):
        makers = [partial(_make, env_fn, episode_stats) for env_fn in job.env_fns]
        return vector.make(
            makers, [[]] * job.num_envs, [{}] * job.num_envs, backend=vector.Multiprocessing, **sizes, **options
        )


class _Puffer(Vector):
    """What both ways to step it share. Its infos leave out the empty ones, so they can't be matched with envs."""

    resets_next_step = reuses_buffers = True

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        raise UnsupportedError("PufferLib doesn't say which env an info is from. Use random actions or a function.")

    def _seeds(self, seed: int | None) -> Any:
        return [None] * self.all_envs if seed is None else seed


class LockstepVector(_Puffer):
    def __init__(self, raw: Any, job: Job) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)
        self._seed: int | None = job.seed

    def reset(self) -> Result:
        self.raw.async_reset(self._seeds(self._seed))
        self._seed = None
        return tuple(self.raw.recv())


class FirstReadyVector(_Puffer, AsyncVector):
    def __init__(self, raw: Any, job: Job) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)

    def _start(self, seed: int | None) -> None:
        self.raw.async_reset(self._seeds(seed))

    def _send(self, actions: Any, latest: Result) -> None:
        self.raw.send(actions)

    def _receive(self) -> Result:
        result: Result = self.raw.recv()
        return result

    def env_ids(self, result: Result) -> np.ndarray:
        ids: np.ndarray = result[5]
        return ids

    def finish(self) -> None:
        """It allows no second `recv` before a `send`, so this watches the workers' flags."""
        from pufferlib.vector import MAIN

        while self.raw.buf.semaphores.min() < MAIN:
            system.yield_cpu()


def _build(kind: Callable[[Any, Job], Vector], job: Job) -> Vector:
    # Any info that is not empty goes through a pipe, which is why PufferLib's own envs give one only for each episode.
    episode_stats = job.options.get("episode_stats", _gives_infos(job))
    vector = kind(_pool(job, episode_stats), job)
    vector.notes = (_STARVED,) if job.workers >= cpu_budget()[0] else ()
    vector.notes += (_SUMMED,) if episode_stats else ()
    return vector


BACKEND = Backend(
    summary="PufferLib's Multiprocessing: several envs a process, which spin on shared flags",
    build=partial(_build, LockstepVector),
    workers=Workers.ANY,
    imports=("pufferlib.vector", "pufferlib.postprocess"),
    install="make rivals, and use --backend pufferlib@puffer --python puffer=.venv/rivals/puffer",
    has_start_method=True,
    options=frozenset({"episode_stats"}),
    equal_shares=True,
    spins=True,
)
ASYNC_BACKEND = replace(
    BACKEND,
    summary="PufferLib's Multiprocessing with a batch size: the first workers to finish form a batch",
    build=partial(_build, FirstReadyVector),
    install=BACKEND.install.replace("pufferlib@", "pufferlib-async@"),
    options=BACKEND.options | {"zero_copy"},
    lockstep=False,
    tells_env_ids=True,
)
