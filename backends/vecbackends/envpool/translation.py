"""Reads from a built Gymnasium env what EnvPool must do to stand in for it."""

from dataclasses import dataclass
from typing import Any

import envpool
import gymnasium as gym
from stable_baselines3.common import atari_wrappers as atari
from stable_baselines3.common.monitor import Monitor

from vecbackends.envpool import equal_work
from vecbackends.wrapping import wrappers_of

Env = gym.Env[Any, Any]
_INERT = (gym.wrappers.PassiveEnvChecker, gym.wrappers.OrderEnforcing, atari.AtariWrapper)
_ATARI_ORDER = (
    atari.StickyActionEnv,
    atari.NoopResetEnv,
    atari.MaxAndSkipEnv,
    atari.EpisodicLifeEnv,
    atari.FireResetEnv,
    atari.WarpFrame,
    atari.ClipRewardEnv,
)
_STOCK_KWARGS: dict[str, dict[str, Any]] = {
    "BipedalWalkerHardcore-v3": {"hardcore": True},
    "CliffWalkingSlippery-v1": {"is_slippery": True},
    "FrozenLake-v1": {"map_name": "4x4"},
    "FrozenLake8x8-v1": {"map_name": "8x8"},
    "LunarLanderContinuous-v3": {"continuous": True},
}
"""What these ids stand for. Gymnasium's registry won't do, since a program can register an id again."""


@dataclass(frozen=True)
class Translation:
    task_id: str
    options: dict[str, Any]
    is_atari: bool = False
    episodic_life: bool = False
    fires: bool = False
    clips_rewards: bool = False
    monitors_games: bool = False
    """The Monitor lies under the Atari wrappers, so it sees whole games, real scores and single frames."""


def refuse(what: str) -> ValueError:
    return ValueError(f"EnvPool can't stand in for this env: {what}. Use ShardedVecEnv, which runs any env.")


def _plain(spec: Any, wrappers: list[Any]) -> Translation:
    if wrappers:
        raise refuse(f"it can't run the wrapper {type(wrappers[0]).__name__}")
    options = equal_work.options(spec)
    if options is None or spec.id not in envpool.list_all_envs():
        raise refuse(f"it has no env that matches {spec.id}")
    if difference := equal_work.difference(spec):
        raise refuse(difference)
    usual = _STOCK_KWARGS.get(spec.id, {})
    given = {key: spec.kwargs.get(key) for key in {*spec.kwargs, *usual} - {"render_mode"}}
    given = {key: value for key, value in given.items() if key not in usual or value != usual[key]}
    if unknown := sorted(set(given) - set(envpool.make_spec(spec.id).config._fields)):
        raise refuse(f"its {spec.id} has no option {', '.join(unknown)}")
    return Translation(spec.id, given | options)


def _atari(spec: Any, wrappers: list[Any], limit: int | None, monitors_games: bool) -> Translation:
    kinds = list(map(type, wrappers))
    if strangers := [kind for kind in kinds if kind not in _ATARI_ORDER]:
        raise refuse(f"it can't run the wrapper {strangers[0].__name__}")
    if kinds != [kind for kind in _ATARI_ORDER if kind in kinds] or atari.WarpFrame not in kinds:
        raise refuse("its Atari envs are always preprocessed, so they need AtariWrapper, or its parts in its order")
    by_kind, given = dict(zip(kinds, wrappers, strict=True)), dict(spec.kwargs)
    if given.pop("frameskip", 4) != 1:
        raise refuse("the env skips frames under the wrappers. Use a NoFrameskip-v4 id, or pass frameskip=1")
    if getattr(by_kind.get(atari.NoopResetEnv), "override_num_noops", None) is not None:
        raise refuse("it has no override_num_noops")
    skip = getattr(by_kind.get(atari.MaxAndSkipEnv), "_skip", 1)
    # Sticking in either layer is sticking.
    sticky = getattr(by_kind.get(atari.StickyActionEnv), "action_repeat_probability", 0)
    limits = list(filter(None, [limit, given.pop("max_num_frames_per_episode", None)]))
    options = {
        "frame_skip": skip,
        "stack_num": 1,
        "img_height": by_kind[atari.WarpFrame].height,
        "img_width": by_kind[atari.WarpFrame].width,
        "noop_max": getattr(by_kind.get(atari.NoopResetEnv), "noop_max", 1),
        "repeat_action_probability": 1 - (1 - given.pop("repeat_action_probability", 0.25)) * (1 - sticky),
        "full_action_space": given.pop("full_action_space", False),
        "max_episode_steps": max(1, min(limits) // skip) if limits else 2**31 - 2,
        **(equal_work.options(spec) or {}),
    }
    task_id = given.pop("game").title().replace("_", "") + "-v5"
    options |= {key: value for key in ("mode", "difficulty") if (value := given.pop(key, None)) is not None}
    if others := sorted(
        key for key, value in given.items() if key != "render_mode" and (key, value) != ("obs_type", "rgb")
    ):
        raise refuse(f"its Atari envs have no option {', '.join(others)}")
    if (installed := equal_work.installed_task(task_id)) is None:
        raise refuse(f"it has no game {task_id}")
    if difference := equal_work.difference(spec):
        raise refuse(difference)
    flags = [kind in kinds for kind in (atari.EpisodicLifeEnv, atari.FireResetEnv, atari.ClipRewardEnv)]
    return Translation(installed, options, True, flags[0], flags[1], flags[2], monitors_games)


def translate(env: Env) -> Translation:
    """Raises `ValueError`, naming what EnvPool can't honour."""
    spec = env.unwrapped.spec
    if spec is None:
        raise refuse(f"{type(env.unwrapped).__name__} is not a registered Gymnasium env")
    wrappers = [layer for layer in reversed(wrappers_of(env)) if type(layer) not in _INERT]
    limit = wrappers.pop(0)._max_episode_steps if wrappers and type(wrappers[0]) is gym.wrappers.TimeLimit else None
    places = [place for place, layer in enumerate(wrappers) if type(layer) is Monitor]
    if places not in ([], [0], [len(wrappers) - 1]):
        raise refuse("it keeps one Monitor, either under or over all other wrappers")
    if places and (wrappers[places[0]].info_keywords or wrappers[places[0]].reset_keywords):
        raise refuse("its infos lack the Monitor's keywords")
    wrappers = [layer for layer in wrappers if type(layer) is not Monitor]
    if str(spec.entry_point).startswith("ale_py"):
        return _atari(spec, wrappers, limit, places == [0])
    found = _plain(spec, wrappers)
    found.options["max_episode_steps"] = limit or 2**31 - 2
    return found
