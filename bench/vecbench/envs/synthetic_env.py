"""An env whose costs are known."""

import math
import time
from typing import Any

import gymnasium as gym
import numpy as np

from vecbench.envs.burn import burn, work_clock
from vecbench.errors import InputError

MAX_OBS_BYTES = 2**28


class SyntheticEnv(gym.Env[np.ndarray, int]):
    """Burns `step_ms` of CPU a step and `reset_ms` a reset, or waits that long if `sleep` is set.

    `jitter` is the standard deviation of a step's cost as a share of `step_ms`; the mean stays `step_ms`.
    Episodes end after `episode_steps`, or after about that many if `episode_jitter` spreads them in the same way.
    Observations are `obs_bytes` bytes, and depend on seed and actions.
    """

    def __init__(
        self,
        step_ms: float = 0.0,
        jitter: float = 0.0,
        reset_ms: float = 0.0,
        episode_steps: int = 200,
        obs_bytes: int = 16,
        sleep: bool = False,
        episode_jitter: float = 0.0,
    ) -> None:
        amounts = {"step_ms": step_ms, "jitter": jitter, "reset_ms": reset_ms, "episode_jitter": episode_jitter}
        for name, value in amounts.items():
            if type(value) is bool or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
        for name, value, most in (("episode_steps", episode_steps, 2**62), ("obs_bytes", obs_bytes, MAX_OBS_BYTES)):
            if type(value) is not int or not 1 <= value <= most:
                raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
        if not isinstance(sleep, bool):
            raise InputError(f"sleep must be true or false, not {sleep!r}.")
        self.observation_space = gym.spaces.Box(0, 255, (obs_bytes,), np.uint8)
        self.action_space = gym.spaces.Discrete(2)  # type: ignore[assignment]
        self._step_s, self._reset_s, self._jitter = step_ms / 1000, reset_ms / 1000, jitter
        self._episode_steps, self._episode_jitter, self._obs_bytes = episode_steps, episode_jitter, obs_bytes
        self._spend = time.sleep if sleep else burn
        self._steps = self._state = 0
        self._length = episode_steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self._reset_s:
            self._spend(self._reset_s)
        self._steps, self._state = 0, int(self.np_random.integers(256))
        if self._episode_jitter:
            self._length = round(self._episode_steps * self._factor(self._episode_jitter))
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        start_s = work_clock() if self._step_s else 0
        reward = float(action == self._state % 2)
        self._steps += 1
        self._state = (self._state * 5 + 1 + int(action)) % 256
        observation = self._observe()
        if self._step_s:
            cost_s = self._step_s * self._factor(self._jitter)
            self._spend(max(0, cost_s - (work_clock() - start_s)))  # The work above is part of the cost.
        return observation, reward, False, self._steps >= self._length, {}

    def _factor(self, jitter: float) -> float:
        """A draw whose mean is 1, and whose standard deviation is `jitter`."""
        variance = jitter**2
        return float(self.np_random.gamma(1 / variance, variance)) if variance else 1.0

    def _observe(self) -> np.ndarray:
        observation = np.empty(self._obs_bytes, np.uint8)
        observation.fill(self._state)
        return observation
