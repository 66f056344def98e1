"""A PettingZoo parallel env as one Gymnasium env, so that any vector env can step it."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate


class JointEnv(gym.Env[Any, Any]):
    """One step moves all the agents of `parallel_env`. Observations and actions have one row for each possible agent.

    The reward is the agents' sum. `info["rewards"]` has each one's, `info["alive"]` says which are to act next, and
    `info["agents"]` holds the agents' own infos, if they give any. An agent that has left observes zeros, and its
    action is ignored. The episode ends when no agent is left.
    """

    def __init__(self, parallel_env: Any) -> None:
        self.parallel_env, self.possible_agents = parallel_env, list(parallel_env.possible_agents)
        self._observed = self._common_space("observation", "pad_observations_v0")
        self.observation_space = batch_space(self._observed, len(self.possible_agents))
        self.action_space = batch_space(self._common_space("action", "pad_action_space_v0"), len(self.possible_agents))
        self.render_mode = getattr(parallel_env.unwrapped, "render_mode", None)
        self.metadata = {"render_modes": [], **getattr(parallel_env, "metadata", {})}
        self._nothing = next(iterate(batch_space(self._observed), create_empty_array(self._observed)))

    def _common_space(self, kind: str, remedy: str) -> gym.Space[Any]:
        spaces: list[gym.Space[Any]] = list(map(getattr(self.parallel_env, f"{kind}_space"), self.possible_agents))
        if any(space != spaces[0] for space in spaces):
            raise ValueError(f"The agents' {kind} spaces differ. Wrap the env in supersuit:{remedy}.")
        return spaces[0]

    def _stacked(self, observations: Mapping[Any, Any]) -> Any:
        rows = [observations.get(agent, self._nothing) for agent in self.possible_agents]
        empty: Any = create_empty_array(self._observed, len(rows))
        return concatenate(self._observed, rows, empty)

    def _info(self, rewards: Mapping[Any, float], infos: Mapping[Any, Any]) -> dict[str, Any]:
        agents, alive = self.possible_agents, set(self.parallel_env.agents)
        info: dict[str, Any] = {
            "rewards": np.array([rewards.get(agent, 0) for agent in agents], np.float32),
            "alive": np.array([agent in alive for agent in agents]),
        }
        if any(infos.values()):
            info["agents"] = tuple(infos.get(agent, {}) for agent in agents)
        return info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.parallel_env.reset(seed=seed, options=options)
        return self._stacked(observations), self._info({}, infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env, rows = self.parallel_env, dict(zip(self.possible_agents, iterate(self.action_space, action), strict=True))
        observations, rewards, _, truncations, infos = env.step({agent: rows[agent] for agent in env.agents})
        is_over = not env.agents
        truncated = is_over and any(truncations.values())
        reward, info = float(sum(rewards.values())), self._info(rewards, infos)
        return self._stacked(observations), reward, is_over and not truncated, truncated, info

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()
