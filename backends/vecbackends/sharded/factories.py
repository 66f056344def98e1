"""How env factories reach a worker. Each env gets its own copy of what its factory holds, as its own process would."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from vecbackends.process.pickling import Kept, ship_factory, unship
from vecbackends.sharded.copies import Snapshot, module_globals
from vecbackends.sharded.shard import Env, EnvFn


@dataclass(frozen=True)
class Factories:
    """Those of one worker."""

    packed: Sequence[Snapshot | bytes]
    """Snapshots for a fork, and pickles for any other worker."""
    kept: Kept = field(default_factory=dict)

    def _make(self, packed: Snapshot | bytes) -> Env:
        env_fn: EnvFn = unship(packed, self.kept) if isinstance(packed, bytes) else packed.copy()
        return env_fn()

    def env_fns(self) -> list[EnvFn]:
        return [partial(self._make, packed) for packed in self.packed]


def pack(env_fns: Sequence[EnvFn], shards: Sequence[range], start_method: str) -> list[Factories]:
    if start_method == "fork":
        process_wide = module_globals()
        distinct = {id(env_fn): env_fn for env_fn in env_fns}
        snapshots = {key: Snapshot(env_fn, process_wide) for key, env_fn in distinct.items()}
        return [Factories([snapshots[id(env_fns[index])] for index in envs]) for envs in shards]
    packs = []
    for envs in shards:
        kept: Kept = {}
        packs.append(Factories([ship_factory(env_fns[index], kept) for index in envs], kept))
    return packs
