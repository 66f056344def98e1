"""EnvPool in place of Stable-Baselines3's Python envs. `from_env_fns` refuses what it can't show to be equal work."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from vecbackends.protocol import Constructor
from vecbench.training.changes import vector_env
from vecbench.training.changes.change import ROLLOUT, Change, Seen
from vecbench.training.records import Backend, Described, Outcome

_PACKAGES = ("gymnasium.envs.", "ale_py.")


def propose(seen: Seen) -> Iterator[Change]:
    is_stock = seen.layers and seen.layers[-1].module.startswith(_PACKAGES)
    is_wanted = "envpool" in (seen.asked.backends or ["envpool"]) and find_spec("envpool")
    if seen.build.kind in ("DummyVecEnv", "SubprocVecEnv") and is_stock and is_wanted and not vector_env.obstacle(seen):
        new = Constructor("vecbackends", "EnvPoolVecEnv.from_env_fns")
        backend = Backend("envpool", min(seen.cpus, seen.build.num_envs), None)
        described = Described(
            "EnvPool's C++ envs", ROLLOUT, vector_env.instruction(seen, new, "envpool"), backend=backend
        )
        yield Change("envpool", described, partial(vector_env.edit, seen, new), vector_env.GROUP, Outcome.SAME_TASK)
