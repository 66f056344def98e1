"""The built-in suites, and the axes that follow the machine."""

import itertools
from collections.abc import Callable
from typing import Any

from vecbench.envs.families import text

_MAIN_BACKENDS = ["dummy", "subproc", "envpool"]
MAIN_ENVS = ["CartPole-v1", "ALE/Pong-v5", "HalfCheetah-v5"]

RIVALS_FOLDER = ".venv/rivals"
"""Where `make rivals` builds its interpreters."""
_RESETS = {"step_ms": 0.6, "reset_ms": 12, "episode_steps": 40, "episode_jitter": 0.5}
"""Resets take a third of this env's time, and come at random moments."""
UNEVEN = {"id": "synthetic", "name": "uneven", "kwargs": _RESETS | {"jitter": 1}}
SLOW_RESETS = {"id": "synthetic", "name": "slow resets", "kwargs": _RESETS}

TRAINING_BACKENDS = [*_MAIN_BACKENDS, "sharded"]


def default_sizes(cpus: int) -> list[int]:
    return [max(2, cpus // 8), max(8, cpus // 2), max(16, 2 * cpus)]


def doublings(first: int, last: int) -> list[int]:
    return [first << power for power in range(last.bit_length()) if first << power < last] + [last]


def default_workers(cpus: int) -> list[int]:
    """Up to the CPU budget, and past it once."""
    return [*doublings(1, cpus), 2 * cpus]


def swept_workers(cpus: int) -> list[int]:
    """The few counts among which the best usually lies."""
    return sorted({max(1, cpus // 4), max(1, cpus // 2), max(2, cpus)})


def _quick(cpus: int) -> dict[str, Any]:
    """A first look in under a minute: CartPole at two sizes."""
    return {
        "envs": ["CartPole-v1"],
        "backends": [*TRAINING_BACKENDS, "gym-sync"],
        "workers": cpus,
        "num_envs": default_sizes(cpus)[:2],
        "cold_num_envs": [],
        "rounds": 3,
        "seconds": 0.4,
    }


def _default(cpus: int) -> dict[str, Any]:
    """dummy, subproc, envpool, gym-sync and both sharded classes on CartPole, Pong and HalfCheetah, and inside PPO."""
    # The sizes stop growing with the machine, since dummy builds its envs one after another.
    small, middle, large = map(min, default_sizes(cpus), (8, 64, 256))
    near_eight = min(small, middle, key=lambda size: abs(size - 8))
    # Each Atari env takes a third of a second to build.
    pong = {"id": "ALE/Pong-v5", "num_envs": [middle // 2, middle]}
    # On so cheap an env, few workers are often the fastest, so they are tried at every size.
    cartpole = {"id": "CartPole-v1", "workers": sorted({1, *swept_workers(cpus)})}
    # Started cold, each of subproc's workers imports torch, which takes seconds.
    cheetah = {"id": "HalfCheetah-v5", "cold_num_envs": small, "profile": near_eight}
    return {
        "envs": [cartpole, pong, cheetah],
        "backends": [*_MAIN_BACKENDS, "sharded-sb3", "gym-sync", "sharded", "bare"],
        "train": "ppo",
        "num_envs": [small, middle, large],
        "cold_num_envs": [],
        "full_grid": False,
        "budget": 465,
    }


def _full(cpus: int) -> dict[str, Any]:
    """Gymnasium's families on the backends that need no other interpreter, and each start method on CartPole."""
    _, middle, large = default_sizes(cpus)
    python = ["dummy", "subproc", "gym-sync", "gym-async", "sharded", "sharded-sb3", "sharded-pipe", "torchrl", "ray"]
    python += ["threads", "sharded-async", "sharded-background", "torchrl-async"]
    native = ["envpool", "envpool-native", "envpool-async", "ale", "ale-sb3", "gym-native"]
    few = {"backends": ["dummy", "gym-async", "sharded", "envpool", "bare"]}
    others = ["LunarLander-v3", "FrozenLake-v1", "Blackjack-v1", "MiniGrid-Empty-8x8-v0"]
    starts = {
        "name": "CartPole-v1 by start method",
        "id": "CartPole-v1",
        "backends": ["gym-sync", "gym-async", "sharded"],
        "start_method": ["fork", "forkserver", "spawn"],
    }
    games = [{**game, "backends": ["gym-sync", "gym-async", "sharded", "bare"]} for game in _text(cpus)["envs"]]
    return {
        "envs": [
            {"id": "CartPole-v1", "num_envs": [middle, large]},
            *MAIN_ENVS[1:],
            *({"id": name, **few, "cold_num_envs": []} for name in others),
            *({**game, "cold_num_envs": []} for game in games),
            starts,
        ],
        "backends": [*python, *native, "bare"],
        "num_envs": middle,
        "cold_num_envs": middle,
        "workers": cpus,
        "seconds": 0.5,
    }


def _envpool_paper(cpus: int) -> dict[str, Any]:
    """EnvPool's published benchmark under equal work: for-loop, subprocess, sync and async on Pong and Ant."""
    entries = []
    for env, workers in itertools.product(["ALE/Pong-v5", "Ant-v5"], doublings(1, cpus)):
        # There, each worker has one env, and the asynchronous pool has about three envs for each in a batch.
        shared = {"id": env, "workers": workers, "name": f"{env}, {workers} at a time"}
        entries.append({**shared, "num_envs": [workers, 3 * workers], "batch_size": workers})
    return {
        "envs": entries,
        "backends": ["gym-sync", "gym-async", "envpool-native", "envpool-async"],
        "cold_num_envs": [],
        "seconds": 0.5,
    }


def _crossover(cpus: int) -> dict[str, Any]:
    """Where processes start to pay: a map over the synthetic env's step cost and observation size."""
    grid = [
        {"name": f"{step_ms:g} ms, {label}", "id": "synthetic", "kwargs": {"step_ms": step_ms, "obs_bytes": size}}
        for label, size in (("16 B", 16), ("32 KiB", 2**15), ("1 MiB", 2**20))
        for step_ms in (0, 0.03, 0.1, 0.3, 1, 3)
    ]
    return {
        "envs": grid,
        "backends": ["dummy", "subproc", "gym-sync", "gym-async"],
        "num_envs": max(4, cpus),
        "cold_num_envs": [],
        "seconds": 0.4,
    }


def _text(cpus: int) -> dict[str, Any]:
    """A text game with ragged data, without and with a Redis cache that the workers share."""
    return {
        "envs": [
            {"id": text.ALIAS, "actions": text.ACTIONS},
            {"id": text.ALIAS, "actions": text.ACTIONS, "name": "text with a cache", "kwargs": {"cache": True}},
        ],
        "backends": ["gym-sync", "gym-async", "sharded", "sharded-pipe", "bare"],
        "num_envs": default_sizes(cpus)[1],
        "workers": cpus,
        "seconds": 2,
    }


def _rivals(cpus: int) -> dict[str, Any]:
    """sharded against the stock envs, PufferLib, Tianshou, TorchRL and threads. Run `make rivals` first."""
    stock = ["dummy", "subproc", "gym-sync", "gym-async", "torchrl", "torchrl-serial", "tianshou@pandas2"]
    stock += ["pufferlib@puffer", "pufferlib-serial@puffer"]
    ours = ["threads", "threads@3.14", "threads@3.14t", "sharded", "sharded-sb3"]
    asynchronous = ["pufferlib-async@puffer", "torchrl-async", "sharded-async"]
    size = min(max(8, 2 * cpus), 64)
    with_a_spare = [
        max(count for count in range(1, max(2, most + 1)) if size % count == 0) for most in (cpus // 2, cpus - 1)
    ]
    return {
        # Each trial must meet enough of the uneven env's resets.
        "envs": [*MAIN_ENVS, {**UNEVEN, "num_envs": 2 * size, "seconds": 1.5}],
        "python": {name: f"{RIVALS_FOLDER}/{name}" for name in ("puffer", "pandas2", "3.14", "3.14t")},
        "backends": [*stock, *ours, *asynchronous, "bare"],
        "num_envs": size,
        "workers": cpus,
        "backend_workers": {
            # PufferLib's caller spins too, so it needs a CPU to spare. Ours is set against it with as many workers.
            "pufferlib": with_a_spare,
            "sharded": [*with_a_spare, cpus],
            "pufferlib-async": [max(2, cpus // 2), max(2, cpus), 2 * cpus],
            "torchrl-async": [cpus, 2 * size],
        },
        "cold_num_envs": [],
        "seconds": 0.5,
    }


def _uneven(cpus: int) -> dict[str, Any]:
    """What waiting for the slowest env costs, and what background_reset and asynchronous stepping win back."""
    waiting = {"id": "synthetic", "name": "slow resets that wait", "kwargs": _RESETS | {"sleep": True}}
    return {
        "envs": [{**UNEVEN, "num_envs": [8 * cpus, 16 * cpus]}, SLOW_RESETS, waiting],
        "backends": ["sharded", "sharded-background", "sharded-async", "gym-async", "bare"],
        "num_envs": 8 * cpus,
        "workers": cpus,
        "cold_num_envs": [],
        "seconds": 2.5,
    }


def _multi_agent(cpus: int) -> dict[str, Any]:
    """A PettingZoo env through SuperSuit's vector env and through ours."""
    return {
        "envs": [{"id": "mpe2.simple_spread_v4:parallel_env", "name": "simple_spread"}],
        "backends": ["supersuit", "gym-sync", "gym-async", "sharded", "bare"],
        "num_envs": default_sizes(cpus)[1],
        "workers": sorted({1, cpus}),
        "cold_num_envs": [],
    }


def _jax(cpus: int) -> dict[str, Any]:
    """gymnax against the other CartPoles, and on MinAtar. Run `make rivals` first."""
    return {
        "envs": [
            {"id": "CartPole-v1", "backends": ["gym-sync", "gym-native", "envpool-native", "gymnax@jax"]},
            {"id": "gymnax/Breakout-MinAtar", "backends": ["gymnax@jax"]},
        ],
        "python": {"jax": f"{RIVALS_FOLDER}/jax"},
        "num_envs": [8, 128, 2048],
        "workers": cpus,
        "cold_num_envs": [],
    }


SUITES: dict[str, Callable[[int], dict[str, Any]]] = {
    "quick": _quick,
    "default": _default,
    "full": _full,
    "crossover": _crossover,
    "text": _text,
    "rivals": _rivals,
    "uneven": _uneven,
    "multi-agent": _multi_agent,
    "jax": _jax,
    "envpool-paper": _envpool_paper,
}
