"""What an `EnvPoolVecEnv` does besides, to stand in for given Gymnasium envs, wrappers and all."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from vecbackends.envpool import same_work
from vecbackends.envpool.link import PublicLink
from vecbackends.envpool.translation import Env, translate
from vecbackends.wrapping import wrappers_of

_NOOP, _OPENING = 0, (1, 2)
"""What Stable-Baselines3's wrappers play after a lost life, and then to get the game going."""


class _Episodes:
    """Keeps count for the envs' own Monitors, and writes to their files."""

    def __init__(self, monitors: list[Any]) -> None:
        self._monitors = monitors
        self.returns, self.lengths = np.zeros(len(monitors)), np.zeros(len(monitors), int)

    def add(self, ids: Any, rewards: np.ndarray, length: int) -> None:
        self.returns[ids] += rewards
        self.lengths[ids] += length

    def end(self, index: int) -> dict[str, Any]:
        """What the env's Monitor would add to the info."""
        total, length, monitor = float(self.returns[index]), int(self.lengths[index]), self._monitors[index]
        self.returns[index] = self.lengths[index] = 0
        if monitor is None:
            return {}
        episode = {"r": round(total, 6), "l": length, "t": round(time.time() - monitor.t_start, 6)}
        if monitor.results_writer:
            monitor.results_writer.write_row(episode)
        return {"episode": episode}


class StandIn:
    """See `EnvPoolVecEnv.from_env_fns`. The pool is to be built with `task_id` and `options`."""

    def __init__(self, env_fns: Sequence[Callable[[], Env]], **envpool_options: Any) -> None:
        if not env_fns:
            raise ValueError("env_fns must hold at least one function that makes an env.")
        with ExitStack() as files:
            envs, translations, monitors = [], [], []
            for make in env_fns:
                envs.append(env := make())
                files.callback(env.unwrapped.close)
                monitors.append(next((layer for layer in wrappers_of(env) if type(layer) is Monitor), None))
                if monitors[-1] and monitors[-1].results_writer:
                    files.callback(monitors[-1].results_writer.close)
                translations.append(translate(env))
            self._translation = translation = translations[0]
            if any(other != translation for other in translations):
                raise ValueError("The envs of one pool must be alike, and these differ in id, kwargs or wrappers.")
            if clashes := sorted(
                set(envpool_options) & {*translation.options, "episodic_life", "reward_clip", "gray_scale"}
            ):
                raise ValueError(f"{', '.join(clashes)} comes from the env and its wrappers. Set it there.")
            options = {"render_mode": env.render_mode} if env.render_mode in ("human", "rgb_array") else {}
            same_work.require(envs, translation)
            self.task_id, self.options = translation.task_id, options | translation.options | envpool_options
            # The Python env's, so that a model trained here loads there.
            self.observation_space, self.action_space = env.observation_space, env.action_space
            self.metadata = dict(env.metadata)
            self.wrappers = [type(layer) for layer in wrappers_of(env)]
            self._episodes, self._lives = _Episodes(monitors), np.zeros(len(envs), int)
            self.close = files.pop_all().close

    def _shaped(self, observations: np.ndarray) -> np.ndarray:
        """Atari frames have their one channel last."""
        if self._translation.is_atari:
            return observations.reshape(*observations.shape[:-3], *observations.shape[-2:], 1)
        return observations.astype(self.observation_space.dtype, copy=False)

    def _count(self, ids: Any, rewards: np.ndarray) -> None:
        self._episodes.add(ids, rewards, self._translation.options["frame_skip"])

    def _play(self, link: PublicLink, ids: np.ndarray, moves: Sequence[int], observations: np.ndarray) -> None:
        """Moves that the wrappers make during a reset, which the agent doesn't see."""
        for move in moves if len(ids) else ():
            actions = np.full(len(ids), move)
            link.send(actions, ids)
            observations[ids], rewards, over, _, info = link.receive()
            self._lives[ids] = info["lives"]
            if self._translation.monitors_games:
                self._count(ids, rewards)
            if over.any():
                for index in ids[over].tolist() if self._translation.monitors_games else ():
                    self._episodes.end(index)
                link.send(actions[over], ids[over])
                observations[ids[over]], _, _, _, info = link.receive()
                self._lives[ids[over]] = info["lives"]

    def after_reset(self, link: PublicLink, observations: Any, reset_infos: list[dict[str, Any]]) -> np.ndarray:
        self._episodes.returns[:] = self._episodes.lengths[:] = 0
        if self._translation.is_atari:
            self._lives[:] = [info["lives"] for info in reset_infos]
            self._play(link, link.all_ids, _OPENING if self._translation.fires else (), observations)
        return self._shaped(observations)

    def after_step(self, link: PublicLink, result: Any, reset_infos: list[dict[str, Any]]) -> VecEnvStepReturn:
        (observations, real_rewards, over, infos), translation = result, self._translation
        rewards, dones = np.sign(real_rewards) if translation.clips_rewards else real_rewards, over
        if translation.episodic_life:
            lives = np.array([info["lives"] for info in infos])
            lost = (lives > 0) & (lives < self._lives)
            dones, self._lives = over | lost, lives
            for index in lost.nonzero()[0].tolist():
                infos[index]["TimeLimit.truncated"] = False
        if translation.monitors_games:
            self._count(slice(None), real_rewards)
        else:
            self._episodes.add(slice(None), rewards, 1)
        ended = dones.nonzero()[0]
        for index in ended.tolist():
            info = infos[index]
            last = info["terminal_observation"] if over[index] else observations[index].copy()
            info["terminal_observation"] = self._shaped(np.asarray(last))
            if over[index] or not translation.monitors_games:
                info |= self._episodes.end(index)
            if over[index] and translation.is_atari:
                self._lives[index] = reset_infos[index]["lives"]
        if translation.is_atari and len(ended):
            self._play(link, ended[~over[ended]], [_NOOP], observations)
            self._play(link, ended, _OPENING if translation.fires else (), observations)
        return self._shaped(observations), rewards, dones, infos
