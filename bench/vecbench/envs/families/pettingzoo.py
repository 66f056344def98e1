"""PettingZoo's parallel envs, which have no Gymnasium ids. Every backend steps one as a `JointEnv`."""

import sys
from typing import Any

from gymnasium.envs.registration import EnvSpec

from vecbackends.joint_env import JointEnv
from vecbench.envs.families.family import Env, Family
from vecbench.errors import InputError

JOINING_SOURCE = ["from vecbackends import JointEnv", "env = JointEnv(env)"]


class PettingZoo(Family):
    name = "pettingzoo"
    examples = "mpe2.simple_spread_v4:parallel_env, or any callable that gives a ParallelEnv"
    imports = ("pettingzoo",)
    install = "pip install pettingzoo"

    def has(self, spec: EnvSpec) -> bool:
        return False


def as_one_env(made: Any) -> Any:
    """Anything but a PettingZoo env is returned as it is."""
    if "pettingzoo" not in sys.modules:
        return made
    if isinstance(made, sys.modules["pettingzoo"].AECEnv):
        raise InputError("its agents take turns. Only PettingZoo's parallel envs can be measured: name parallel_env.")
    try:
        return JointEnv(made) if isinstance(made, sys.modules["pettingzoo"].ParallelEnv) else made
    except ValueError as error:
        raise InputError(str(error)) from error


def count_agents(env: Env) -> int | None:
    return len(env.possible_agents) if isinstance(env, JointEnv) else None
