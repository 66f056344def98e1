"""Any Gymnasium `VectorEnv` behind Stable-Baselines3's `VecEnv` interface.

A `VecEnv` begins an env's next episode in the step that ends the last. A vector env that resets in the same step does
that itself. Any other gets a `reset` of only the envs that have ended, through the option `reset_mask`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from vecbackends.sharded.vector_env import ShardedVectorEnv
from vecbackends.vectors import batch_actions, info_of
from vecbackends.wrapping import wrappers_of

_HOLD_PYTHON_ENVS = (SyncVectorEnv, AsyncVectorEnv, ShardedVectorEnv)
_RESETS_WITHOUT_STATE = {"VectorWrapper.reset", "VectorObservationWrapper.reset", "ArrayConversion.reset"}
"""Another may forget what it knows of every env, as those of NormalizeReward and RecordEpisodeStatistics do."""
_SHARED_ATTRIBUTES = {
    "render_mode": "render_mode",
    "observation_space": "single_observation_space",
    "action_space": "single_action_space",
}
_SEED_LIMIT = 2**31
"""Of native envs, such as ALE's."""


class AutoresetError(ValueError):
    def __init__(self, env: Any, fault: str) -> None:
        super().__init__(
            f"{type(env).__name__} {fault}, so it can't give Stable-Baselines3 an episode's last observation and the "
            "next one's first. Use a vector env that resets in the same step, such as SyncVectorEnv with "
            "autoreset_mode='SameStep', and Stable-Baselines3's own wrappers, such as VecNormalize and VecMonitor."
        )


def _row(batch: Any, index: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _row(part, index) for key, part in batch.items()}
    return tuple(_row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]


def _autoreset_mode(core: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    """The attribute comes first, since all of ALE's vector envs share their metadata."""
    if (mode := getattr(core, "autoreset_mode", None) or core.metadata.get("autoreset_mode")) is None:
        raise AutoresetError(core, "has no 'autoreset_mode' in its metadata")
    return AutoresetMode(mode)


class GymnasiumVecEnv(VecEnv):
    """A `VecEnv` over `vector_env`, which it closes. Rewards are float32, as under `DummyVecEnv`.

    It raises a `ValueError` for a vector env that can't end and begin an episode in one step.
    """

    def __init__(self, vector_env: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(vector_env, VectorEnv):
            raise TypeError(f"Expected a gymnasium.vector.VectorEnv, not {type(vector_env).__name__}.")
        self.vector_env, self._core = vector_env, vector_env.unwrapped
        self._actions: Any = None
        super().__init__(vector_env.num_envs, vector_env.single_observation_space, vector_env.single_action_space)
        self.metadata = dict(vector_env.metadata)
        if vector_env.action_space.shape != batch_space(self.action_space, self.num_envs).shape:
            raise ValueError(f"Each step must take {self.num_envs} actions, one for each env. Leave out batch_size.")
        if any(isinstance(own, gym.wrappers.vector.DictInfoToList) for own in wrappers_of(vector_env)):
            raise ValueError("Leave out DictInfoToList. GymnasiumVecEnv makes the list itself.")
        self._resets_itself = _autoreset_mode(self._core) is AutoresetMode.SAME_STEP
        if not self._resets_itself:
            self._require_partial_resets()

    def _require_partial_resets(self) -> None:
        for wrapper in wrappers_of(self.vector_env):
            if type(wrapper).reset.__qualname__ not in _RESETS_WITHOUT_STATE:
                raise AutoresetError(wrapper, "may lose its state when only some envs are reset")
        if not isinstance(self._core, _HOLD_PYTHON_ENVS):  # Those would notice a reset, and are known to pass.
            self._reset_some(np.arange(self.num_envs) == 0, deepcopy(self.vector_env.reset()[0]))

    def _reset_some(self, mask: np.ndarray, before: Any) -> tuple[Any, dict[str, Any]]:
        after, info = self.vector_env.reset(options={"reset_mask": mask.copy()})
        if not isinstance(self.vector_env, _HOLD_PYTHON_ENVS):
            try:
                np.testing.assert_equal(_row(after, ~mask), _row(before, ~mask))
            except AssertionError:
                raise AutoresetError(self.vector_env, "changes the envs that a reset_mask leaves out") from None
        return after, info

    def reset(self) -> Any:
        seed, options = self._seeds[0], self._options[0]
        if any(own is not options and not data_equivalence(own, options, exact=True) for own in self._options):
            raise ValueError("A Gymnasium vector env gives all its envs the same reset options.")
        if seed is not None and not isinstance(self._core, _HOLD_PYTHON_ENVS):
            seed %= _SEED_LIMIT - self.num_envs
        observations, info = self.vector_env.reset(seed=None if seed is None else int(seed), options=options or None)
        self._reset_seeds()
        self._reset_options()
        self._actions, self.reset_infos = None, [info_of(info, index) for index in range(self.num_envs)]
        return deepcopy(observations)

    def step_async(self, actions: Any) -> None:
        if len(actions) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} actions, one for each env, not {len(actions)}.")
        self._actions = batch_actions(self.action_space, actions)

    def step_wait(self) -> VecEnvStepReturn:
        if self._actions is None:
            raise RuntimeError("Call step_async() before step_wait().")
        actions, self._actions = self._actions, None
        observations, rewards, terminated, truncated, info = self.vector_env.step(actions)
        # The vector env may write to its arrays again, even in the reset below.
        observations, rewards = deepcopy(observations), np.array(rewards, np.float32)
        dones, is_cut = np.logical_or(terminated, truncated), np.logical_and(truncated, np.logical_not(terminated))
        lasts = info.get("final_obs")
        told = {key: value for key, value in info.items() if key not in ("final_obs", "_final_obs")}
        infos = [info_of(told, index) for index in range(self.num_envs)]
        if ended := dones.nonzero()[0].tolist():
            if self._resets_itself:
                self._part_infos(ended, infos)
            else:
                lasts, (firsts, info) = observations, self._reset_some(dones, observations)
                observations = deepcopy(firsts)
                for index in ended:
                    self.reset_infos[index] = info_of(info, index)
            if lasts is None:
                raise AutoresetError(self._core, "gives no 'final_obs' in its info")
            for index in ended:
                infos[index]["terminal_observation"] = deepcopy(_row(lasts, index))
        for own, flag in zip(infos, is_cut.tolist(), strict=True):
            own["TimeLimit.truncated"] = flag
        return observations, rewards, dones, infos

    def _part_infos(self, ended: list[int], infos: list[dict[str, Any]]) -> None:
        """After a reset in the same step, the step's own info lies inside that of the reset."""
        for index in ended:
            own = infos[index]
            of_episode = {"episode": own.pop("episode")} if "episode" in own else {}  # From RecordEpisodeStatistics.
            infos[index] = dict(own.pop("final_info", own)) | of_episode
            self.reset_infos[index] = own

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return list(self.vector_env.render() or [None] * self.num_envs)  # type: ignore[arg-type]

    def _chosen(self, indices: VecEnvIndices) -> list[int]:
        given = [int(indices)] if isinstance(indices, np.integer) else self._get_indices(indices)
        return [range(self.num_envs)[index] for index in given]

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        core, chosen = self._core, self._chosen(indices)
        if isinstance(core, SyncVectorEnv):
            return [core.envs[index].get_wrapper_attr(method_name)(*method_args, **method_kwargs) for index in chosen]
        if not hasattr(core, "call"):
            raise NotImplementedError(f"{type(core).__name__} can't call its envs one by one. Use `vector_env` itself.")
        if sorted(chosen) != list(range(self.num_envs)):
            raise NotImplementedError(f"{type(core).__name__} calls all its envs or none. Leave out indices.")
        results = core.call(method_name, *method_args, **method_kwargs)
        return [results[index] for index in chosen]

    def has_attr(self, attr_name: str) -> bool:
        if isinstance(self._core, _HOLD_PYTHON_ENVS):
            return all(self.env_method("has_wrapper_attr", attr_name))
        return hasattr(self._core, attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """A vector env without Python envs has one value for all."""
        if not self.has_attr(attr_name):  # An error in a worker of AsyncVectorEnv would end it.
            raise AttributeError(f"The envs of {type(self._core).__name__} have no attribute {attr_name!r}.")
        if attr_name in _SHARED_ATTRIBUTES:
            values = [getattr(self.vector_env, _SHARED_ATTRIBUTES[attr_name])] * self.num_envs
        elif isinstance(self._core, _HOLD_PYTHON_ENVS):
            values = self.env_method("get_wrapper_attr", attr_name)
        else:
            values = [getattr(self._core, attr_name)] * self.num_envs
        return [values[index] for index in self._chosen(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if not isinstance(self._core, _HOLD_PYTHON_ENVS):
            raise NotImplementedError(f"Set {attr_name!r} on `vector_env` itself, which has no Python env for each.")
        self.env_method("set_wrapper_attr", attr_name, value, indices=indices)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Only `SyncVectorEnv` shows its envs' wrappers."""
        envs = self._core.envs if isinstance(self._core, SyncVectorEnv) else [None] * self.num_envs
        return [is_wrapped(envs[index], wrapper_class) for index in self._chosen(indices)]  # type: ignore[arg-type]
