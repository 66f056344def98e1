"""PufferLib 3's `Serial` and `Multiprocessing` over its emulation of Gymnasium envs, and the latter asynchronously."""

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
from vecbackends.protocol import Backend, Job, Result, UnsupportedError, Vector, Workers

_SUMMED = "infos are summed over each episode, as in PufferLib's own envs, while other backends deliver every step's"


def _make(env_fn: Callable[[], gym.Env[Any, Any]], first_seed: int, episode_stats: bool, **given: Any) -> Any:
    """PufferLib's own seeds overlap between workers, and it resets with none but those, so they are overruled."""
    from pufferlib import EpisodeStats
    from pufferlib.emulation import GymnasiumPufferEnv

    env = GymnasiumPufferEnv(env=EpisodeStats(env_fn()) if episode_stats else env_fn(), **given)
    plain_reset, seeds = env.reset, iter([first_seed])
    env.reset = lambda seed=None: plain_reset(next(seeds, None))
    return env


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
    makers = [partial(_make, env_fn, job.seed + index, episode_stats) for index, env_fn in enumerate(job.env_fns)]
    make = partial(vector.make, makers, [[]] * job.num_envs, [{}] * job.num_envs, num_envs=job.num_envs)
    if job.start_method is None:
        return make(backend=vector.Serial)
    # With zero_copy, its default, it waits for neighbouring workers. Without, it takes the first to finish.
    options = {"overwork": True, "zero_copy": job.options.get("zero_copy", True)}
    with default_start_method(job.start_method):
        return make(backend=vector.Multiprocessing, num_workers=job.workers, batch_size=size, **options)


class _Puffer(Vector):
    """What both ways to step it share. Its infos leave out the empty ones, so they can't be matched with envs."""

    resets_next_step = reuses_buffers = True

    def info_values(self, result: Result, key: str) -> Sequence[Any]:
        raise UnsupportedError("PufferLib doesn't say which env an info is from. Use random actions or a function.")

    def _async_reset(self) -> None:
        from pufferlib.vector import MAIN

        if hasattr(self.raw, "w_slice"):  # Or it would wait for ever for the latest batch's infos, which it has read.
            self.raw.buf["semaphores"][self.raw.w_slice] = MAIN
        self.raw.async_reset()


class LockstepVector(_Puffer):
    def __init__(self, raw: Any, job: Job) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)

    def reset(self) -> Result:
        self._async_reset()
        return tuple(self.raw.recv())


class FirstReadyVector(_Puffer, AsyncVector):
    def __init__(self, raw: Any, job: Job) -> None:
        super().__init__(raw, job, raw.single_observation_space, raw.single_action_space)

    def _start(self, seed: int | None) -> None:
        self._async_reset()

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

        while self.raw.buf["semaphores"].min() < MAIN:
            system.yield_cpu()


def _build(kind: Callable[[Any, Job], Vector], job: Job) -> Vector:
    # Any info that is not empty goes through a pipe, which is why PufferLib's own envs give one only for each episode.
    episode_stats = job.options.get("episode_stats", _gives_infos(job))
    vector = kind(_pool(job, episode_stats), job)
    vector.notes = (_SUMMED,) if episode_stats else ()
    return vector


BACKEND = Backend(
    summary="PufferLib's Multiprocessing: several envs a process, which spin on shared flags",
    build=partial(_build, LockstepVector),
    workers=Workers.ANY,
    imports=("pufferlib.vector",),
    install="make rivals, and use --backend pufferlib@puffer --python puffer=.venv/rivals/puffer",
    has_start_method=True,
    options=frozenset({"episode_stats"}),
    equal_shares=True,
    spins=True,
    caller_spins=True,
)
SERIAL_BACKEND = replace(
    BACKEND,
    summary="PufferLib's Serial: a loop in the caller",
    workers=Workers.ONE,
    install=BACKEND.install.replace("pufferlib@", "pufferlib-serial@"),
    has_start_method=False,
    spins=False,
    caller_spins=False,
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
