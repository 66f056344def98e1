"""ALE's C++ vector env in place of Gymnasium's envs with the usual Atari preprocessing."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import AtariEnv
from ale_py.vector_env import AtariVectorEnv
from gymnasium import wrappers

from vecbackends.envpool import edits
from vecbackends.wrapping import wrappers_of

_INERT = (wrappers.PassiveEnvChecker, wrappers.OrderEnforcing, wrappers.RecordEpisodeStatistics)
_USUAL = {"frame_skip": 4, "screen_size": (84, 84), "grayscale_obs": True}
_USUAL |= dict.fromkeys(("terminal_on_life_loss", "grayscale_newaxis", "scale_obs"), False)
"""With these, the two were shown to give the same frames and rewards."""
_PASSED_ON = ("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode")


def _refuse(what: str) -> ValueError:
    return ValueError(f"ALE's vector env can't stand in for this env: {what}.")


def _options(env: Any) -> tuple[dict[str, Any], bool]:
    """Those of `AtariVectorEnv`, and whether the env records its episodes."""
    layers = [*wrappers_of(env), env.unwrapped]
    kinds = [type(layer) for layer in layers if type(layer) not in _INERT]
    if kinds != [wrappers.FrameStackObservation, wrappers.AtariPreprocessing, AtariEnv] or env.unwrapped.spec is None:
        raise _refuse("it must be from gym.make, with AtariPreprocessing, FrameStackObservation and nothing else")
    stack, preprocessing, core = (layer for layer in layers if type(layer) not in _INERT)
    given = dict(core.spec.kwargs)
    others = [name for name, usual in _USUAL.items() if getattr(preprocessing, name) != usual]
    others += [name for name in given.keys() - {*_PASSED_ON, "frameskip", "obs_type"} if given[name] is not None]
    others += [name for layer in layers for name in (*edits.replaced_methods(layer), *edits.in_class(type(layer)))]
    with closing(AtariEnv(**given)) as stock:
        for own in (core, stock):  # A seed would make the emulator forget its settings.
            own.np_random = np.random.default_rng(0)
            own.reset()
        others += edits.in_env(core, stock)
    if others:
        raise _refuse(f"it differs from the usual one in {', '.join(others[:3])}")
    options = {"repeat_action_probability": 0.25} | {name: given[name] for name in _PASSED_ON if name in given}
    options |= {"stack_num": stack.stack_size, "noop_max": preprocessing.noop_max}
    return options, any(type(layer) is wrappers.RecordEpisodeStatistics for layer in layers)


def ale_vector_env(env_fns: Sequence[Callable[[], gym.Env[Any, Any]]], **options: Any) -> gym.vector.VectorEnv:
    """An `AtariVectorEnv` with the settings of the envs that `env_fns` make, and with any further `options`.

    It has other random numbers and infos, and pads an episode's first stack with zeros. Whatever else it can't
    honour raises a `ValueError`.
    """
    found = []
    for env_fn in env_fns:
        with closing(env_fn()) as env:
            found.append(_options(env))
    if not found or any(own != found[0] for own in found):
        raise _refuse("it needs one or more envs, all alike")
    settings, records_episodes = found[0]
    vector = AtariVectorEnv(num_envs=len(found), reward_clipping=False, use_fire_reset=False, **settings | options)
    vector.metadata = dict(vector.metadata)  # The class shares one among its instances.
    return wrappers.vector.RecordEpisodeStatistics(vector) if records_episodes else vector
