"""Turns the buffers, and what the shards said, into what each library gives.

Both classes take one result for each of `shards`, which are rows of `buffers`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from vecbackends.sharded import infos as packing
from vecbackends.sharded.buffers import Buffers
from vecbackends.sharded.infos import Info
from vecbackends.sharded.shard import ShardResult


def _episode_ends(buffers: Buffers, shards: list[range], results: list[ShardResult]) -> Iterator[tuple[int, Any, Info]]:
    """Of each env that was reset in the same step: its row, its last observation, and the info of the reset."""
    told = {}
    for shard, (_, episode_ends, _) in enumerate(results):
        for place, last, info in episode_ends:
            told[shards[shard].start + place] = last, info
    for row in buffers.ended_rows():
        last, info = told.get(row) or ([], {})
        yield row, last[0] if last else buffers.lasts[row].copy(), info


def each_info(buffers: Buffers, shards: list[range], results: list[ShardResult]) -> list[Info]:
    return packing.unpack([packed for packed, _, _ in results], shards, buffers.records)


class InfoBatcher(VectorEnv[Any, Any, Any]):
    """Gives Gymnasium's batched info. It is a `VectorEnv` only for the sake of `_add_info`."""

    def __init__(self, buffers: Buffers, shards: list[range], same_step: bool) -> None:
        self.num_envs, self._buffers, self._shards, self._same_step = len(buffers.rewards), buffers, shards, same_step
        self._everyone, self._no_lasts = np.ones(self.num_envs, bool), np.empty(self.num_envs, object)
        self._silent: list[ShardResult] = [(None, [], {})] * len(shards)
        self._usual = self._silent
        self._sources: list[tuple[str, np.ndarray]] = []
        """The arrays whose copies are the info, whenever the results are the usual ones."""

    def of_step(self, results: list[ShardResult]) -> Info:
        if self._same_step and 1 in self._buffers.ended_bytes():
            return self._with_episode_ends(results)
        if results is not self._usual and not self._learn(results):
            return self.one_by_one(results)
        batched = {}
        for key, source in self._sources:
            batched[key] = source.copy()
        return batched

    def _learn(self, results: list[ShardResult]) -> bool:
        """Take these for the usual results, if all their infos have one schema."""
        first = results[0][0]
        if results == self._usual:
            self._usual = results  # They may be the same list from now on.
            return True
        if isinstance(first, list) or any(packed != first for packed, _, _ in results):
            return False
        self._usual, self._sources = [(first, [], {})] * len(results), []
        for key, _, values in packing.columns(first, self._buffers.records):
            self._sources += (key, values), (f"_{key}", self._everyone)
        return True

    def one_by_one(self, results: list[ShardResult]) -> Info:
        batched: Info = {}
        for row, info in enumerate(each_info(self._buffers, self._shards, results)):
            batched = self._add_info(batched, info, row)
        return batched

    def _with_episode_ends(self, results: list[ShardResult]) -> Info:
        buffers, lasts = self._buffers, self._no_lasts.copy()
        batched = {"final_obs": lasts, "_final_obs": buffers.ended.copy(), "final_info": {}}
        batched["_final_info"] = buffers.ended.copy()
        if results == self._silent:
            for row in buffers.ended_rows():
                lasts[row] = buffers.lasts[row].copy()
            return batched
        infos = each_info(buffers, self._shards, results)
        for row, last, after_reset in _episode_ends(buffers, self._shards, results):
            lasts[row], infos[row] = last, {"final_info": infos[row], **after_reset}
        for row, info in enumerate(infos):
            batched = self._add_info(batched, info, row)
        return batched


class Sb3Steps:
    """Gives Stable-Baselines3's observations, rewards, dones and list of infos."""

    def __init__(self, buffers: Buffers, shards: list[range], reward_type: type | None) -> None:
        """Without a `reward_type`, rewards get the type that stacking the envs' own would give."""
        self._buffers, self._shards, self._rows = buffers, shards, range(len(buffers.rewards))
        self._given_types, self._known_types = buffers.reward_types.data.tobytes, b""
        self._fixed_type = self._reward_type = reward_type
        self._terminated = buffers.terminated.data
        self._usual: list[ShardResult] = []

    def _learn(self, results: list[ShardResult]) -> bool:
        """Take these for the usual results, if everything is in the buffers and all infos have one schema."""
        if results != self._usual:
            signature, buffers = results[0][0], self._buffers
            if isinstance(signature, list) or results != [(signature, [], {})] * len(results):
                return False
            columns = packing.columns(signature, buffers.records)
            self._blank = dict.fromkeys([*(key for key, _, _ in columns), "TimeLimit.truncated"], False)
            self._columns = [column for column in columns if column.key != "TimeLimit.truncated"]
            self._observations = partial(buffers.observations, []) if buffers.plain is None else buffers.plain.copy
        self._usual = results
        return True

    def of_step(self, results: list[ShardResult], reset_infos: list[Info]) -> tuple[Any, Any, Any, list[Info]]:
        """It also puts the info of each reset in `reset_infos`. On a cheap env every line here shows."""
        buffers, rows = self._buffers, self._rows
        if self._given_types() != self._known_types:
            self._known_types = self._given_types()
            self._reward_type = self._fixed_type or np.result_type(*set(self._known_types.decode())).type
        rewards = (
            buffers.rewards.copy() if self._reward_type is np.float64 else buffers.rewards.astype(self._reward_type)
        )
        if results is not self._usual and not self._learn(results):
            return buffers.observations(results), rewards, buffers.ended.copy(), self._one_by_one(results, reset_infos)
        infos, blank = [], self._blank
        for _ in rows:
            infos.append(blank.copy())
        for column in self._columns:
            key, values = column.key, column.scalars()
            for row in rows:
                infos[row][key] = values[row]
        if 1 in (ended := buffers.ended_bytes()):
            for row in rows:
                if ended[row]:
                    info, reset_infos[row] = infos[row], {}
                    info["TimeLimit.truncated"] = not self._terminated[row]
                    info["terminal_observation"] = buffers.lasts[row].copy()
        return self._observations(), rewards, buffers.ended.copy(), infos

    def _one_by_one(self, results: list[ShardResult], reset_infos: list[Info]) -> list[Info]:
        infos = each_info(self._buffers, self._shards, results)
        for info in infos:
            info["TimeLimit.truncated"] = False
        for row, last, reset_infos[row] in _episode_ends(self._buffers, self._shards, results):
            infos[row]["TimeLimit.truncated"], infos[row]["terminal_observation"] = not self._terminated[row], last
        return infos
