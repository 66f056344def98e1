"""Turns the buffers, and what the shards said, into each library's infos.

Both classes take one result for each of `shards`, which are rows of `buffers`.
"""

from collections.abc import Iterator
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
        if self._same_step and self._buffers.find_end() >= 0:
            return self._with_episode_ends(results)
        if results != self._usual and not self._learn(results):
            return self.one_by_one(results)
        batched = {}
        for key, source in self._sources:
            batched[key] = source.copy()
        return batched

    def _learn(self, results: list[ShardResult]) -> bool:
        """Take these for the usual results, if all their infos have one schema."""
        first = results[0][0]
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


class InfoLister:
    """Gives Stable-Baselines3's list of infos."""

    def __init__(self, buffers: Buffers, shards: list[range]) -> None:
        self._buffers, self._shards, self._rows = buffers, shards, range(len(buffers.rewards))
        self._learn(None)

    def _learn(self, signature: bytes | None) -> None:
        self._usual: list[ShardResult] = [(signature, [], {})] * len(self._shards)
        columns = packing.columns(signature, self._buffers.records)
        blank = dict.fromkeys([*(key for key, _, _ in columns), "TimeLimit.truncated"], False)
        self._blanks, self._columns = [blank] * len(self._rows), [c for c in columns if c.key != "TimeLimit.truncated"]

    def of_step(self, results: list[ShardResult], reset_infos: list[Info]) -> list[Info]:
        """It also puts the info of each reset in `reset_infos`."""
        buffers = self._buffers
        if results == self._usual:
            infos = [*map(dict.copy, self._blanks)]
            for column in self._columns:
                key, values = column.key, column.scalars()
                for row in self._rows:
                    infos[row][key] = values[row]
            if buffers.find_end() >= 0:
                for row in buffers.ended_rows():
                    self._mark_end(infos[row], row, buffers.lasts[row].copy())
                    reset_infos[row] = {}
            return infos
        infos = self._unusual(results)
        for row, last, reset_infos[row] in _episode_ends(buffers, self._shards, results):
            self._mark_end(infos[row], row, last)
        return infos

    def _mark_end(self, info: Info, row: int, last: Any) -> None:
        info["TimeLimit.truncated"], info["terminal_observation"] = not self._buffers.terminated[row], last

    def _unusual(self, results: list[ShardResult]) -> list[Info]:
        first = results[0][0]
        if not isinstance(first, list) and first != self._usual[0][0]:
            self._learn(first)
        infos = each_info(self._buffers, self._shards, results)
        for info in infos:
            info["TimeLimit.truncated"] = False
        return infos
