"""C++ envs in place of Python's. Each constructor refuses an env for which it can't show that the work is the same."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from vecbackends.protocol import Constructor
from vecbench.training import runs
from vecbench.training.changes import vector_env
from vecbench.training.changes.change import ROLLOUT, Change, Seen
from vecbench.training.records import Backend, Described, Outcome

_CAVEATS = {
    "envpool": "EnvPool has other infos, and no Python envs for `get_attr` or `env_method`.",
    "ale": "ALE's vector env has other infos, and pads an episode's first stack of frames with zeros.",
}


def propose(seen: Seen) -> Iterator[Change]:
    module, build = seen.layers[-1].module if seen.layers else "", seen.build
    if build.api == "sb3" and module.startswith(("gymnasium.envs.", "ale_py.")) and find_spec("envpool"):
        name, title, new = "envpool", "EnvPool's C++ envs", Constructor("vecbackends", "EnvPoolVecEnv.from_env_fns")
    elif build.api == "gymnasium" and module.startswith("ale_py."):
        name, title, new = "ale", "ALE's C++ vector env", Constructor("vecbackends", "ale_vector_env")
    else:
        return
    if build.kind in runs.BACKENDS and name in (seen.asked.backends or [name]) and not vector_env.obstacle(seen):
        backend = Backend(name, min(seen.cpus, build.num_envs), None)
        described = Described(title, ROLLOUT, vector_env.instruction(seen, new, name), _CAVEATS[name], backend)
        yield Change(name, described, partial(vector_env.edit, seen, new), vector_env.GROUP, Outcome.SAME_TASK)
