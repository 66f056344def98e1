"""Checks that EnvPool leaves out. Without them, bad input aborts the process or reads out of bounds."""

import difflib
import math
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral
from typing import Any

import envpool
import gymnasium as gym
import numpy as np

from vecbackends.process.limits import cpu_budget

# `envpool.make` takes these besides the task's own configuration.
_MAKE_OPTIONS = {"from_pixels", "render_camera_id", "render_env_id", "render_height", "render_mode", "render_width"}
_AT_LEAST_ONE = (
    "num_envs",
    "num_threads",
    "noop_max",
    "frame_skip",
    "stack_num",
    "img_height",
    "img_width",
    "max_episode_steps",
)


def _nearest(name: str, known: Any) -> str:
    matches = difflib.get_close_matches(name, known, n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def checked_options(task_id: str, num_envs: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `envpool.make`, or an error that names what is wrong with them."""
    if not isinstance(task_id, str):
        raise TypeError(
            "EnvPoolVecEnv takes an EnvPool task id such as 'CartPole-v1'. It can't run env factories or "
            "Gymnasium wrappers as they are: EnvPoolVecEnv.from_env_fns translates those that it can."
        )
    tasks = envpool.list_all_envs()
    if task_id not in tasks:
        raise ValueError(f"EnvPool has no task {task_id!r}.{_nearest(task_id, tasks)}")
    defaults = envpool.make_spec(task_id).config._asdict()
    known = _MAKE_OPTIONS | set(defaults)
    for name in given:
        if "wrapper" in name:
            raise ValueError(f"{name}: EnvPool can't run Gymnasium wrappers. Use a VecEnvWrapper instead.")
        if name not in known:
            raise ValueError(f"EnvPool's {task_id} has no option {name!r}.{_nearest(name, known)}")
    options = {**given, "num_envs": num_envs}
    if not options.get("num_threads"):
        options.pop("num_threads", None)  # EnvPool reads 0 as "choose for me".
    for name in _AT_LEAST_ONE:
        if name in options and not (isinstance(options[name], Integral) and options[name] >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, not {options[name]!r}.")
    if options.get("batch_size", 0) not in (0, num_envs):
        raise ValueError("A VecEnv steps all its envs together, so batch_size must equal num_envs.")
    if (defaults | options)["max_num_players"] != 1:
        raise ValueError(f"{task_id} is set up for several players, which a VecEnv can't represent.")
    for name in ("seed", "env_seed"):
        if np.ndim(options.get(name, 0)) and len(options[name]) != num_envs:
            raise ValueError(f"{name} must be one number, or one for each of the {num_envs} envs.")
    # EnvPool's own default counts every CPU of the machine, whatever the affinity.
    options.setdefault("num_threads", min(num_envs, math.ceil(cpu_budget()[0])))
    return options


def action_checker(space: gym.Space[Any], num_envs: int) -> Callable[[Any], np.ndarray]:
    """A function that returns a batch of actions as an array, or raises `ValueError`."""
    if space.shape is None:
        raise ValueError(f"Stable-Baselines3 does not support the action space {space}.")
    shape = (num_envs, *space.shape)
    legal: frozenset[int] | None = None
    if isinstance(space, gym.spaces.Discrete) and space.n <= 2**16:
        legal = frozenset(range(int(space.start), int(space.start + space.n)))

    def check(given: Any) -> np.ndarray:
        actions = np.asarray(given)
        if actions.shape != shape:
            if actions.shape != (*shape, 1):
                raise ValueError(f"Expected actions of shape {shape}, one for each env, not {actions.shape}.")
            actions = actions.reshape(shape)
        if actions.dtype.kind not in "biuf":
            raise ValueError(f"Actions must be numbers, not {actions.dtype}.")
        if legal is not None:
            valid = legal.issuperset(actions.tolist())  # Several times faster than numpy on a small batch.
        elif np.issubdtype(space.dtype, np.floating):
            valid = True  # As in Gymnasium, the env decides what to do with a value out of bounds.
        else:
            whole = actions.astype(space.dtype)
            valid = bool((whole == actions).all()) and all(space.contains(action) for action in whole)
        if not valid:
            raise ValueError(f"Actions must lie in {space}, not {actions.tolist()}.")
        return actions

    return check


def require_renderer(task_id: str, pool: Any) -> None:
    """MuJoCo ends the process when it finds no OpenGL, so the first frame is tried in another one."""
    if any("mujoco" in base.__module__ for base in type(pool).__mro__) and (error := _render_error(task_id)):
        raise RuntimeError(f"EnvPool can't render {task_id} here; it needs EGL or OSMesa. {error}")


@cache
def _render_error(task_id: str) -> str | None:
    script = (
        "import envpool, os, sys, tempfile\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        "    os.chdir(folder)  # Gone by the time MuJoCo wants to leave a log file in it.\n"
        "pool = envpool.make_gymnasium(sys.argv[1], render_mode='rgb_array'); pool.reset(); pool.render()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, task_id], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return None if done.returncode == 0 else (done.stderr + done.stdout).strip()[-300:] or "It crashed."
