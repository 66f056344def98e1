"""What lies around an env."""

from typing import Any

import gymnasium as gym


def wrappers_of(env: Any) -> list[Any]:
    """Those of a Gymnasium env or vector env, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        found.append(env)
        env = env.env
    return found
