"""A gymnax env as pure functions that carry their own key, so that env i draws the same numbers alone or batched."""

import os
from typing import Any

# Several trials are alive together, and JAX would give most of a GPU to the first.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import gymnasium as gym
import gymnax
import jax
from gymnax.environments.spaces import gymnax_space_to_gym_space

Carry = tuple[Any, Any]
"""An env's key and state."""


class Functions:
    def __init__(self, name: str, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        self._env, self._params = gymnax.make(name, **kwargs)
        if max_episode_steps is not None:
            self._params = self._params.replace(max_steps_in_episode=max_episode_steps)
        self.observation_space: gym.Space[Any] = gymnax_space_to_gym_space(self._env.observation_space(self._params))
        self.action_space: gym.Space[Any] = gymnax_space_to_gym_space(self._env.action_space(self._params))

    def reset(self, key: Any) -> tuple[Carry, Any]:
        key, own = jax.random.split(key)
        observation, state = self._env.reset(own, self._params)
        return (key, _strongly_typed(state)), observation

    def step(self, carry: Carry, action: Any) -> tuple[Carry, tuple[Any, ...]]:
        """It resets in the same step. Its results are those of a Gymnasium step, with the last observation for info."""
        key, own = jax.random.split(carry[0])
        observation, state, reward, terminated, truncated, info = self._env.step(own, carry[1], action, self._params)
        return (key, _strongly_typed(state)), (observation, reward, terminated, truncated, info["final_observation"])


def _strongly_typed(state: Any) -> Any:
    """A state whose types changed with its first step would have that step compiled a second time."""
    return jax.tree.map(lambda leaf: jax.numpy.array(leaf, jax.numpy.result_type(leaf)), state)
