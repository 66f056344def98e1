"""Tells a termination on an episode's last allowed step from a truncation. EnvPool reports both as truncations."""

from typing import Any

import numpy as np
from envpool.registration import registry

from vecbackends.envpool.link import Batch

_NO_LIMIT = 2**31 - 1
_ONLY_ENDS_EPISODES = tuple(
    f"envpool.{name}"
    for name in ("box2d", "classic_control", "mujoco.gym", "mujoco.myosuite", "mujoco.robotics", "toy_text", "vizdoom")
)
"""The families whose limit has no part in their rewards or observations."""


class TimeLimit:
    """Where it can, it gives the pool one more step than the limit, and ends the episodes itself."""

    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        self._family, self._steps = registry.specs[task_id][0], config["max_episode_steps"]
        self.ends_episodes = self._family in _ONLY_ENDS_EPISODES and self._steps < _NO_LIMIT
        self.pool_options = {"max_episode_steps": self._steps + 1} if self.ends_episodes else {}
        self._counts_lives = config.get("episodic_life", False)
        self._lives = np.zeros(config["num_envs"], int)

    def note_starts(self, ids: np.ndarray, info: dict[str, Any]) -> None:
        if self._counts_lives:
            self._lives[ids] = info["lives"]

    def ends(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Which episodes have ended, and which of them have only run out of time."""
        if self.ends_episodes:
            truncated = (batch.info["elapsed_step"] >= self._steps) > batch.dones
            return batch.dones | truncated, truncated
        truncated = batch.truncated
        if "terminated" in batch.info:  # Atari and MuJoCo Playground.
            truncated = truncated & (batch.info["terminated"] == 0)
        if self._counts_lives:
            truncated &= batch.info["lives"] >= self._lives
            self._lives[:] = batch.info["lives"]
        if self._family == "envpool.minigrid":  # It gives a reward only when an episode terminates.
            truncated = truncated & (batch.rewards == 0)
        return batch.dones, truncated
