"""One gymnax env as a Gymnasium env. Importing this registers each as `gymnax/NAME`."""

from typing import Any

import gymnasium as gym
import gymnax
import jax
import numpy as np

from vecbackends.gymnax_functions import Functions


class GymnaxEnv(gym.Env[Any, Any]):
    def __init__(self, name: str, **kwargs: Any) -> None:
        functions = Functions(name, **kwargs)
        self.observation_space, self.action_space = functions.observation_space, functions.action_space
        self._reset, self._step = jax.jit(functions.reset), jax.jit(functions.step)
        self._carry, self._next_start = self._reset(jax.random.PRNGKey(self.np_random.integers(2**31)))
        self._step(self._carry, np.zeros(self.action_space.shape or (), self.action_space.dtype))  # Compiles it.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """The step that ended an episode has begun the next one already."""
        super().reset(seed=seed)
        if seed is not None or self._next_start is None:
            self._carry, self._next_start = self._reset(self._carry[0] if seed is None else jax.random.PRNGKey(seed))
        start, self._next_start = self._next_start, None
        return jax.device_get(start), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._carry, results = self._step(self._carry, np.asarray(action, self.action_space.dtype))
        following, reward, terminated, truncated, observation = jax.device_get(results)
        self._next_start = following if terminated or truncated else None
        return observation, float(reward), bool(terminated), bool(truncated), {}


for _name in gymnax.registered_envs:
    gym.register(f"gymnax/{_name}", f"{__name__}:GymnaxEnv", kwargs={"name": _name}, disable_env_checker=True)
